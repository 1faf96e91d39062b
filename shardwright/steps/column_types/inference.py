"""Works out a table's schema from its survey, or takes another dataset's."""

import dataclasses
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import pydantic

from shardwright.core import field_values, fields
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.fields import MAX_COLUMNS, Selector
from shardwright.core.schema import NOT_IN_SCHEMA, Column, Schema
from shardwright.dataset.manifest import Manifest
from shardwright.sources import keys
from shardwright.sources.rows import check_width
from shardwright.sources.source import explaining
from shardwright.steps.column_types import schema_warnings
from shardwright.steps.column_types.profiles import Profile
from shardwright.steps.column_types.selection import Selection
from shardwright.steps.column_types.survey import Survey, merge


def of_dataset(dataset: Manifest, location: str, selection: Selection) -> Schema:
    """The schema of an existing dataset, without the dropped columns, for ``--schema-from``."""
    try:
        columns = pydantic.TypeAdapter(list[Column]).validate_python(dataset.columns_read)
    except pydantic.ValidationError:
        raise UsageError(f"--schema-from {location}: that dataset is not a table's.") from None
    return Schema([column for column in columns if not selection.drops(column.path)])


@dataclasses.dataclass(frozen=True)
class Earlier:
    """A schema that ``rebuild`` would keep, had it not been found by older readers.

    It gains the columns that those could not see, and loses the types that they got wrong.
    """

    columns: Mapping[str, Column]
    warnings: Collection[str]

    @classmethod
    def of(cls, dataset: Manifest) -> Self:
        return cls({c["name"]: Column(**c) for c in dataset.columns_read or ()}, dataset.warnings)

    def kept(self, name: str, found: Profile, survey: Survey) -> Column | None:
        """The column as it was, unless it was rounded, or rejected rows may have widened it."""
        if not (column := self.columns.get(name)):
            return None
        was_rounded = (column.type, found.kind) == ("float", "int") and found.count("rounded")
        is_narrower = found.kinds and column.type in ("text", "float") and found.kind != "text"
        was_widened = is_narrower and (survey.sure_rejects or survey.if_text)
        return None if was_rounded or was_widened else column

    def has_left_out(self, path: str) -> bool:
        return NOT_IN_SCHEMA.format(path) in self.warnings


NO_EARLIER = Earlier({}, ())


def with_id(schema: Schema, id: str | None) -> Schema:
    """Another dataset's schema may lack the column of ``--id``. Text can hold any id."""
    if not (id and schema.given) or any(column.name == id for column in schema.columns):
        return schema
    columns = sorted([*schema.columns, Column(id, id, "text", False)], key=lambda c: c.name)
    return dataclasses.replace(schema, columns=columns)


def check_target(schema: Schema, target: str | None) -> None:
    if target and target not in (names := [column.name for column in schema.columns]):
        raise fields.unknown("--target", target, names)


def infer(
    survey: Survey,
    selection: Selection,
    target: str | None,
    key: str | None,
    earlier: Earlier = NO_EARLIER,
) -> Schema:
    """Chooses the columns to write, and their types, from the survey of the whole input.

    Raises `ShardwrightError` if an option names no column, or if the input is ambiguous.
    """
    with explaining("the input"):
        check_width(len(survey.profiles))
    survey.of_steps.check_options()
    if not survey.rows:
        return Schema([], (), survey.chunks)  # The audit will report why there are no rows.
    named = [("--drop", path) for path in selection.drop]
    named += [("--split-key", key)] if key and key != keys.DEFAULT_KEY else []
    for flag, path in named if 0 < len(survey.seen) <= MAX_COLUMNS else []:
        if not any(fields.is_below(seen, _without_indexes(path, survey)) for seen in survey.seen):
            raise fields.unknown(flag, path, survey.seen)

    profiles = _without_empty_parents(_of_all_records(survey))
    selectors = [found for s in selection.selectors for found in _expand(s, profiles, survey)]
    if target and target not in (selector.name for selector in selectors):
        if target not in profiles or selection.drops(target):
            raise fields.unknown(
                "--target", target, [*(s.name for s in selectors), *profiles, *survey.seen]
            )
        selectors.append(Selector(target, target, None))
    taken = {selector.name for selector in selectors}
    selectors += [Selector(p, p, None) for p in selection.also if p in profiles and p not in taken]
    used = {selector.path for selector in selectors}
    others = [path for path in profiles if path not in used and selection.takes(path)]
    binary = sorted(
        path for path in others if profiles[path].kind == "binary" and not profiles[path].is_feature
    )
    if not selectors and len(binary) == len(others):
        binary = []  # They are all that there is, and so what is wanted.
    selectors += [Selector(path, path, None) for path in others if path not in binary]

    columns = [
        _column(s, profiles[s.path], earlier.kept(s.name, profiles[s.path], survey))
        for s in selectors
        if not earlier.has_left_out(s.path)
    ]
    names = {column.name for column in columns}
    columns += [column for name, column in earlier.columns.items() if name not in names]
    columns.sort(key=lambda column: column.name)
    if profiles or not survey.sure_rejects:  # Otherwise the audit will show a reject.
        _check_names([column.name for column in columns])
    stated = {selector.name for selector in selectors if selector.kind}
    warnings = list(schema_warnings.of(columns, profiles, stated, binary))
    return Schema(columns, warnings, survey.chunks, binary)


def _of_all_records(survey: Survey) -> dict[str, Profile]:
    """With the rows whose huge numbers turn out to stand in a column of text."""
    total = merge([survey])
    for path, part in sorted(survey.if_text.items()):
        found = total.profile(path)
        if not found.kinds:
            found.kinds.add("float")
        elif found.kind == "text":
            total.add(part)
    return total.profiles


def _without_indexes(path: str, survey: Survey) -> str:
    return path if path in survey.seen else re.sub(r"\.\d+(?=\.|$)", "", path)


def _without_empty_parents(profiles: Mapping[str, Profile]) -> dict[str, Profile]:
    """Drops a path that is only ever null or ``[]``, if other rows have fields below it."""
    parents = {path[: dot.start()] for path in profiles for dot in re.finditer(r"\.", path)}
    return {
        path: found
        for path, found in profiles.items()
        if found.kinds or found.is_feature or path not in parents
    }


def _expand(selector: Selector, profiles: Mapping[str, Profile], survey: Survey) -> list[Selector]:
    """Expands a selector of a nested document into one selector for each of its fields."""
    name, path, kind = selector
    if path in profiles:
        return [selector]
    if below := [found for found in profiles if fields.is_below(found, path)]:
        return [Selector(name + found.removeprefix(path), found, kind) for found in below]
    if ":" in path and (stem := path.rpartition(":")[0]) in survey.seen:
        types = ", ".join(fields.KINDS)
        raise UsageError(f"--feature {name}: the type of {stem} must be one of {types}.")
    raise fields.unknown("--feature", path, survey.seen)


def _column(selector: Selector, found: Profile, kept: Column | None) -> Column:
    name, path, kind = selector
    has_text = found.count("word") or found.count("amount")
    if found.count("ambiguous") and not (kind or kept or has_text):
        raise ShardwrightError(
            f"the comma in {found.examples['ambiguous']!r}, in column {path}, may mark decimals or "
            "thousands. Pass --decimal , for decimals or --decimal . for thousands."
        )
    types = sorted({field_values.STORED_AS[each] for each in found.kinds})
    if found.is_feature and len(types) > 1 and not (kind or kept):
        stated = shlex.quote(f"{path}:{'binary' if 'bytes' in types else 'float'}")
        raise ShardwrightError(
            f"feature {path} is {' in some records and '.join(types)} in others. "
            f"Give it one type, as in --feature {stated} --feature '*', or --drop it."
        )
    column = kept or Column(name, path, kind or found.kind, found.is_list)
    if column.type in ("int", "float"):
        doubts = [found.spellings.contradiction(), *(() if kind else found.spellings.questions())]
        if doubt := next(filter(None, doubts), None):
            as_text = shlex.quote(f"{path}:text")
            raise ShardwrightError(
                f"column {path} {doubt}. For text, pass --feature {as_text} --feature '*'."
            )
    return column


def _check_names(names: Sequence[str]) -> None:
    if not names:
        raise ShardwrightError("no column is left to write. Name one with --feature.")
    for name, following in zip(names, [*names[1:], None], strict=True):
        if name == following:
            raise UsageError(f"two features are named {name}. Rename one, or --drop the other.")
        if not name or re.search("[\ud800-\udfff]", name):
            raise ShardwrightError(
                f"a field is named {name!r}, which no feature can be. --drop it."
            )
