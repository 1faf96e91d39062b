"""Works out a table's schema from its survey, or takes another dataset's."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pydantic

from shardwright.core import field_values, fields
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.fields import Selector
from shardwright.core.schema import Column, Schema
from shardwright.core.wording import some
from shardwright.dataset.manifest import Manifest
from shardwright.sources import keys
from shardwright.sources.rows import MAX_COLUMNS, check_width
from shardwright.sources.source import explaining
from shardwright.steps.column_types.selection import Selection
from shardwright.steps.column_types.survey import Profile, Survey

_ID_LIKE = re.compile(r"(^|[\W_])(?i:id|key|code|no|number)s?$|[a-z](Id|ID)s?$")
_MOST_LISTED = 20


def of_dataset(dataset: Manifest, location: str, selection: Selection) -> Schema:
    """The schema of an existing dataset, without the dropped columns, for ``--schema-from``."""
    try:
        columns = pydantic.TypeAdapter(list[Column]).validate_python(dataset.columns)
    except pydantic.ValidationError:
        raise UsageError(f"--schema-from {location}: that dataset is not a table's.") from None
    return Schema([column for column in columns if not selection.drops(column.path)])


def check_target(schema: Schema, target: str | None) -> None:
    if target and target not in (names := [column.name for column in schema.columns]):
        raise _unknown("--target", target, names)


def infer(survey: Survey, selection: Selection, target: str | None, key: str | None) -> Schema:
    """Chooses the columns to write, and their types, from the survey of the whole input.

    Raises `ShardwrightError` if an option names no column, or if the input is ambiguous.
    """
    with explaining("the input"):
        check_width(len(survey.profiles))
    named = [("--drop", path) for path in selection.drop]
    named += [("--where", path) for path in selection.conditions]
    named += [("--split-key", key)] if key and key != keys.DEFAULT_KEY else []
    for flag, path in named if 0 < len(survey.seen) <= MAX_COLUMNS else []:
        if not any(fields.is_below(seen, _without_indexes(path, survey)) for seen in survey.seen):
            raise _unknown(flag, path, survey.seen)
    if not survey.rows:
        return Schema([], (), survey.chunks)  # The audit will report why there are no rows.

    profiles = _without_empty_parents(survey.profiles)
    selectors = [found for s in selection.selectors for found in _expand(s, profiles, survey)]
    if target and target not in (selector.name for selector in selectors):
        if target not in profiles or selection.drops(target):
            raise _unknown(
                "--target", target, [*(s.name for s in selectors), *profiles, *survey.seen]
            )
        selectors.append(Selector(target, target, None))
    used = {selector.path for selector in selectors}
    others = [path for path in profiles if path not in used and selection.takes(path)]
    binary = sorted(path for path in others if "binary" in profiles[path].kinds)
    selectors += [Selector(path, path, None) for path in others if path not in binary]

    columns = sorted((_column(s, profiles[s.path]) for s in selectors), key=lambda c: c.name)
    _check_names([column.name for column in columns])
    stated = {selector.name for selector in selectors if selector.kind}
    return Schema(columns, list(_warnings(columns, profiles, stated, binary)), survey.chunks)


def _without_indexes(path: str, survey: Survey) -> str:
    return path if path in survey.seen else re.sub(r"\.\d+(?=\.|$)", "", path)


def _without_empty_parents(profiles: Mapping[str, Profile]) -> dict[str, Profile]:
    """Drops a path that is only ever null or ``[]``, if other rows have fields below it."""
    parents = {path[: dot.start()] for path in profiles for dot in re.finditer(r"\.", path)}
    return {path: found for path, found in profiles.items() if found.kinds or path not in parents}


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
    raise _unknown("--feature", path, survey.seen)


def _column(selector: Selector, found: Profile) -> Column:
    name, path, kind = selector
    if not kind and found.count("ambiguous") and not found.count("word"):
        raise ShardwrightError(
            f"the comma in {found.examples['ambiguous']!r}, in column {path}, may mark decimals or "
            "thousands. Pass --decimal , for decimals or --decimal . for thousands."
        )
    return Column(name, path, kind or field_values.widest(found.kinds), found.is_list)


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


def _unknown(flag: str, path: str, known: Iterable[str]) -> UsageError:
    names = sorted(set(known) - {path})
    near = difflib.get_close_matches(path, names, n=1)
    hint = f" Did you mean {near[0]}?" if near else ""
    return UsageError(
        f"{flag} {path}: there is no such column among {some(names, _MOST_LISTED)}.{hint}"
    )


def _warnings(
    columns: Sequence[Column], profiles: Mapping[str, Profile], stated: set[str], binary: list[str]
) -> Iterator[str]:
    rounded, mixed, marked, respelled, empty = [], [], [], [], []
    for column in columns:
        name, found = column.name, profiles[column.path]
        id_like = _ID_LIKE.search(name) or 2 * found.count("whole") >= found.count("large")
        if column.type == "float" and found.count("rounded") and id_like:
            rounded.append(f"{name} ({found.examples['rounded']})")
        numeric = 2 * found.count("number") >= found.count("values") or len(found.kinds) > 1
        if column.type == "text" and name not in stated and found.count("number") and numeric:
            mixed.append(f"{name} ({found.examples['word']!r})" if found.count("word") else name)
        markers = sorted(note[5:] for note in found.notes if note.startswith("null:"))
        if column.type == "text" and found.kinds and markers:
            marked.append(f"{name} ({', '.join(markers)})")
        if column.type in ("int", "float") and "respelled" in found.notes:
            respelled.append(name)
        if not found.kinds:
            empty.append(name)
    for names, line in (
        (binary, "binary fields were left out: {}. Name one with --feature to keep it."),
        (rounded, "float32 merges neighbouring values of {}. For an id, state :int or :text."),
        (mixed, "these hold numbers and other values, so are text: {}. See --null and --feature."),
        (marked, "words were taken for gaps in {}. If they are values, pass --null ''."),
        (respelled, "decimal commas or thousands separators were read in {}. See --decimal."),
        (empty, "no row has a value in {}."),
    ):
        if names:
            yield line.format(some(names, _MOST_LISTED))
