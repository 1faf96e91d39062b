"""A program written against the released names, arguments and flags keeps working."""

import importlib
import inspect

import pydantic
import pytest

from pipelines.cli import parsers
from tests.compatibility.released import differences, recorded

MODULES = (
    *("shardwright", "shardwright.weights", "transforms"),
    *("pipelines.images", "pipelines.table", "pipelines.weights", "pipelines.rebuild"),
)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def arguments(public):
    """Each argument's default and, unless it must be named, its position."""
    if isinstance(public, type) and issubclass(public, pydantic.BaseModel):
        return {
            name: {"default": "required" if field.is_required() else repr(field.default)}
            for name, field in public.model_fields.items()
        }
    if isinstance(public, type) and issubclass(public, BaseException):
        return {}
    return {
        name: {
            "default": "required" if each.default is each.empty else repr(each.default),
            **({"position": position} if each.kind in _POSITIONAL else {}),
        }
        for position, (name, each) in enumerate(inspect.signature(public).parameters.items())
    }


def names(module):
    module = importlib.import_module(module)
    return {name: arguments(getattr(module, name)) for name in module.__all__}


def flags():
    """For each command: whether each flag takes a value."""
    return {command: parser.flags() for command, parser in parsers()[1].items()}


@pytest.mark.parametrize("module", MODULES)
def test_public_names_keep_their_arguments(module):
    old, new = recorded("names")[module], names(module)
    assert not list(differences(old, new))
    for name, known in old.items():
        added = [each for argument, each in new[name].items() if argument not in known]
        assert all(each["default"] != "required" for each in added), name


def test_commands_keep_their_flags():
    assert not list(differences(recorded("flags"), flags()))
