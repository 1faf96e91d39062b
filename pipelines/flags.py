"""Makes flags from a settings model, and tells them from Beam's."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar, get_origin

from shardwright.core.errors import UsageError
from shardwright.core.options import Settings
from shardwright.storage import s3_options

_Settings = TypeVar("_Settings", bound=Settings)
_SHORT = {"output": ["-o"]}


class Parser(argparse.ArgumentParser):
    """Raises `UsageError`, which is one line, and knows which of its flags take a value."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")

    def format_usage(self) -> str:
        # parse_intermixed_args keeps this text, and uses it later as a format string.
        return super().format_usage().replace("%", "%%")

    def flags(self) -> dict[str, bool]:
        return {flag: a.nargs != 0 for a in self._actions for flag in a.option_strings}


def add_settings(parser: Parser, model: type[Settings]) -> None:
    """One flag for each field. Values stay text, for the model to parse."""
    for name, field in model.model_fields.items():
        extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
        metavar, text = str(extra.get("metavar")), field.description or ""
        if not field.is_required() and field.default:
            text += f" (default: {field.default})"
        text = text.replace("%", "%%")
        flags = [*_SHORT.get(name, []), f"--{name.replace('_', '-')}"]
        if name == "inputs":
            parser.add_argument(name, nargs="+", metavar=metavar, help=text)
        elif name == "dataset":
            parser.add_argument(name, metavar=metavar, help=text)
        elif field.annotation is bool:
            parser.add_argument(*flags, action="store_true", default=None, help=text)
        elif get_origin(field.annotation) is tuple:
            parser.add_argument(*flags, action="append", metavar=metavar, help=text)
        else:
            parser.add_argument(*flags, metavar=metavar, required=field.is_required(), help=text)


def add_plan(parser: Parser) -> None:
    """``--plan``, with which ``--output`` need not be given."""
    [output] = (action for action in parser._actions if action.dest == "output")

    class Plan(argparse.Action):
        def __call__(self, _: Any, arguments: argparse.Namespace, *__: Any) -> None:
            output.required = False
            arguments.plan, arguments.output = True, arguments.output or os.devnull

    text = "write nothing, and show the files, the schema, the first records and an estimate"
    parser.add_argument("--plan", action=Plan, nargs=0, default=False, help=text)


def add_s3_flags(parser: Parser) -> None:
    """Beam's, for a command that runs no pipeline."""
    group = parser.add_argument_group("another S3 store or login, as for a build")
    for name in s3_options.ARGUMENTS:
        group.add_argument(f"--{name}", metavar=name.rpartition("_")[2].upper())
    group.add_argument(f"--{s3_options.DISABLE_SSL}", action="store_true")


def to_settings(model: type[_Settings], arguments: argparse.Namespace) -> _Settings:
    given = {name: getattr(arguments, name) for name in model.model_fields}
    return model(**{name: value for name, value in given.items() if value is not None})


def separate(parser: Parser, argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our arguments, and Beam's. Beam is imported only if some flag is not ours."""
    ours, mine, theirs, rest = parser.flags(), [], [], list(argv)
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        flag, equals, value = argument.partition("=")
        if not re.match(r"--\w", flag):
            mine.append(argument)
        elif (dashed := flag.replace("_", "-")) in ours:
            mine.append(dashed + equals + value)
        else:
            from pipelines import beam_flags

            beams = beam_flags.known()
            if flag not in beams:
                raise beam_flags.unknown(flag, [*ours, *beams])
            theirs.append(argument)
            if beams[flag] and not equals and rest and not rest[0].startswith("--"):
                theirs.append(rest.pop(0))
    return mine + rest, theirs
