"""The syntax of ``--where`` and ``--split-by``. Both raise `ValueError` for a wrong one."""

import contextlib
import datetime
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# For pictures, these fields are those of the picture itself.
SIDES = ("height", "width", "image/height", "image/width")
SPLIT_NAME = "[A-Za-z0-9_]{1,64}"
# The first = counts, since a value may hold any sign, and a column may be named age>50.
_CONDITION = re.compile(r"([^=]*?)([!<>]?=)(.*)|(.*)([<>])(.*)", re.DOTALL)
_RULE = re.compile(rf"\s*({SPLIT_NAME})\s*(?:([<>]=?)\s*([^<>=\s][^<>=]*?)\s*)?")
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?|inf)", re.IGNORECASE | re.ASCII)
# With the year first, the order of day and month is not in doubt.
_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)", re.ASCII)
_OTHER_DAY = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}(?!\d)", re.ASCII)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MILLISECOND = datetime.timedelta(milliseconds=1)


class Condition(NamedTuple):
    field: str
    operator: str
    values: tuple[str, ...]
    """A row must have one of them for ``=``, and none for ``!=``. The others have only one."""

    def __str__(self) -> str:
        return f"{self.field}{self.operator}{self.values[0]}"


def parse(text: str) -> Condition:
    found = _CONDITION.fullmatch(text)
    field, sign, value = (part for part in found.groups() if part is not None) if found else "   "
    is_unknown = value.startswith("=") or (sign == ">" and field.endswith("<"))
    if is_unknown or not field.strip() or (sign in ORDERINGS and not value.strip()):
        raise ValueError("give FIELD=VALUE, or compare with !=, <, <=, > or >=, as in 'price>=10'")
    return _checked(field.strip(), sign, value.strip())


def _checked(field: str, sign: str, value: str) -> Condition:
    """Refuses a date that would be compared as text."""
    is_meant_as_date = _DAY.match(value) or _OTHER_DAY.match(value)
    if sign in ORDERINGS and is_meant_as_date and milliseconds(value) is None:
        raise ValueError(f"{value} is no date such as 2024-01-31 or 2024-01-31T18:00")
    return Condition(field, sign, (value,))


def parse_all(texts: Iterable[str]) -> list[Condition]:
    """Conditions that must all hold. The values of one field's ``=`` become alternatives."""
    found: dict[object, Condition] = {}
    for each in map(parse, texts):
        key = each if each.operator in ORDERINGS else each[:2]
        earlier = found[key].values if key in found else ()
        found[key] = each._replace(values=tuple(dict.fromkeys(earlier + each.values)))
    return list(found.values())


class SplitBy(NamedTuple):
    field: str
    rules: dict[str, Condition | None]
    """For each split, in order: which of the remaining rows it takes. None takes them all.

    Without rules, the field holds the split's name."""


def parse_split_by(text: str) -> SplitBy:
    """``FIELD``, or ``FIELD:train<2024-01-01,val<2024-07-01,test``."""
    if not text.strip():
        raise ValueError("give a field")
    if not (first := re.search(r":\s*[^:<>]*[<>]", text)):
        if re.search(":.*[,=]", text):
            raise _bad_rules()
        return SplitBy(text.strip(), {})
    field, parts = text[: first.start()].strip(), text[first.start() + 1 :].split(",")
    found = [rule for part in parts if (rule := _RULE.fullmatch(part))]
    is_distinct = len({rule[1].lower() for rule in found}) == len(parts)
    if not (field and is_distinct and all(rule[2] for rule in found[:-1])):
        raise _bad_rules()
    rules = {r[1]: _checked(field, r[2], r[3]) if r[2] else None for r in found}
    return SplitBy(field, rules)


def _bad_rules() -> ValueError:
    return ValueError(
        "give FIELD, or each split once with its bound, as in "
        "'date:train<2024-01-01,val<2024-07-01,test'"
    )


def number(text: str) -> int | float | None:
    if not _NUMBER.fullmatch(text := text.strip()):
        return None
    return int(text) if re.fullmatch(r"[+-]?\d{1,30}", text) else float(text)


def milliseconds(text: str) -> int | None:
    """Of an ISO 8601 date or time, also as ``2024/1/5``. Without a zone, it is in UTC."""
    if day := _DAY.match(text := text.strip()):
        rest = text[day.end() :].removesuffix(" UTC")
        with contextlib.suppress(ValueError):
            moment = datetime.datetime.fromisoformat(f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}{rest}")
            return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) // _MILLISECOND
    return None
