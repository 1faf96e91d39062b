"""What one value of a document or a table becomes in an Example.

The code that converts whole columns at once must give the same values.
"""

import contextlib
import datetime
import decimal
import math
import re
import uuid
from collections.abc import Iterable
from typing import Any

import numpy as np
from bson import json_util
from bson.binary import UUID_SUBTYPE, Binary
from bson.datetime_ms import DatetimeMS
from bson.decimal128 import Decimal128
from bson.objectid import ObjectId

from shardwright.core import fields
from shardwright.core.example import INT64_RANGE, EmptyList, FeatureType, StoredNaN
from shardwright.core.fields import Kind, Unreadable

STORED_AS: dict[Kind, FeatureType] = {
    "int": "int64",
    "bool": "int64",
    "date": "int64",
    "float": "float",
    "text": "bytes",
    "binary": "bytes",
}
# From this magnitude up, a float64 cannot tell neighbouring integers apart.
EXACT_DOUBLES = 2**53
LARGEST_FLOAT = float(np.finfo(np.float32).max)
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d{1,9})?|inf|infinity)", re.I | re.ASCII)
_EPOCH = datetime.datetime(1970, 1, 1)
_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "1": 1, "0": 0}
_KINDS: dict[type, Kind] = {
    bool: "bool",
    int: "int",
    float: "float",
    StoredNaN: "float",
    decimal.Decimal: "float",
    DatetimeMS: "date",
    str: "text",
    bytes: "binary",
    Unreadable: "text",
}
_WANTED = {"int": "an int64", "float": "a float32", "bool": "a boolean", "date": "an ISO 8601 date"}


class MisfitError(ValueError):
    """A value does not fit a type. The message shows the value."""


def plain(value: Any) -> Any:
    """A scalar as bool, int, float, Decimal, DatetimeMS, str or bytes. None if missing or NaN."""
    match value:
        case None | bool() | Unreadable():
            return value
        case float() if math.isnan(value):
            return value if isinstance(value, StoredNaN) else None
        case float():
            return float(value)
        case int():
            return int(value) if int(value) in INT64_RANGE else str(value)
        case str() | ObjectId() | uuid.UUID() | datetime.time():
            return str(value)
        case Binary() if value.subtype == UUID_SUBTYPE and len(value) == 16:
            return str(value.as_uuid())
        case bytes():
            return bytes(value)
        case DatetimeMS():
            return value
        case datetime.datetime():
            return DatetimeMS(value)
        case datetime.date():
            return DatetimeMS(datetime.datetime.combine(value, datetime.time()))
        case datetime.timedelta():
            return value.total_seconds()
        case Decimal128():
            return plain(value.to_decimal())
        case decimal.Decimal():
            return None if value.is_nan() else value
    return json_util.dumps(value)


def as_datetime(milliseconds: int) -> datetime.datetime | DatetimeMS:
    """A naive UTC datetime, as pymongo gives, or a DatetimeMS if the year is out of range."""
    try:
        return _EPOCH + datetime.timedelta(milliseconds=milliseconds)
    except OverflowError:
        return DatetimeMS(milliseconds)


def kind_of(value: Any) -> Kind:
    """The type that a `plain` value has when none is stated."""
    return _KINDS[type(value)]


def widest(kinds: Iterable[Kind]) -> Kind:
    """The narrowest type that can hold values of all of ``kinds``."""
    found = set(kinds)
    if len(found) == 1:
        return found.pop()
    return "float" if found == {"int", "float"} else "binary" if "binary" in found else "text"


def cast(value: Any, kind: Kind) -> int | float | bytes:
    """A `plain` value as an Example holds it. Raises `MisfitError`."""
    if isinstance(value, Unreadable):
        raise MisfitError(value.cause)
    with contextlib.suppress(ValueError):
        if (result := _CASTS[kind](value)) is not None:
            return result
    shown = repr(value) if isinstance(value, str | bytes) else text(value)
    cut = shown if len(shown) <= 60 else shown[:57] + "..."
    raise MisfitError(f"{cut} is not {_WANTED.get(kind, 'valid text')}")


def to_feature(value: Any, kind: Kind | None = None) -> Any:
    """Converts a value from `fields.get` for `example.encode`. Raises `MisfitError`.

    A missing value gives None. A missing item inside a list becomes NaN in a list of floats, and is
    left out of any other list.
    """
    if isinstance(value, dict | list):
        if isinstance(value, EmptyList) and not value:
            return EmptyList(STORED_AS[kind]) if kind else value
        flat = fields.flatten({"": value})
        if set(flat) != {""}:
            raise MisfitError("it is a document, so name one of its fields")
        items = [plain(item) for item in flat[""]]
        kind = kind or widest(kind_of(item) for item in items if item is not None)
        if kind == "float":
            return [math.nan if item is None else cast(item, kind) for item in items]
        return [cast(item, kind) for item in items if item is not None]
    value = plain(value)
    return None if value is None else cast(value, kind or kind_of(value))


def key(value: Any) -> str | None:
    """The split key of a value from `fields.get`, as text. None for a missing value."""
    if isinstance(value, dict):
        return repr(sorted((path, key(item)) for path, item in fields.flatten(value).items()))
    if isinstance(value, list):
        flat = fields.flatten({"": value})
        return repr(sorted((path, list(map(key, items))) for path, items in flat.items()))
    value = plain(value)
    if value is None:
        return None
    return _key_text(text(value) if isinstance(value, DatetimeMS) else value)


def _key_text(value: object) -> str:
    """One spelling for a key in any file format: 7, 7.0 and "7" are the same key."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float | decimal.Decimal) and decimal.Decimal(value).is_finite():
        return str(int(value)) if value == int(value) else repr(float(value))
    return str(value)


def text(value: Any) -> str:
    """A `plain` value as it is written in a text column."""
    if isinstance(value, DatetimeMS):
        return f"{np.datetime64(int(value), 'ms')}Z"
    if isinstance(value, bytes):
        return value.decode()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _number(value: Any) -> Any:
    if isinstance(value, str):
        return decimal.Decimal(value) if _NUMBER.fullmatch(value.strip()) else None
    return value if isinstance(value, int | float | decimal.Decimal) else None


def _to_int(value: Any) -> int | None:
    number = int(value) if isinstance(value, DatetimeMS) else _number(value)
    if number is None or not INT64_RANGE.start <= number < INT64_RANGE.stop:
        return None
    doubtful = isinstance(number, float) and abs(number) >= EXACT_DOUBLES
    return None if doubtful or number != int(number) else int(number)


def _to_float(value: Any) -> float | None:
    if (number := _number(value)) is None:
        return None
    if isinstance(number, StoredNaN):
        return number
    fits = abs(float(number)) <= LARGEST_FLOAT or number in (math.inf, -math.inf)
    return float(number) if fits else None


def _to_bool(value: Any) -> int | None:
    if isinstance(value, str) and value.strip().lower() in _TRUTHS:
        return _TRUTHS[value.strip().lower()]
    return int(number) if (number := _number(value)) in (0, 1) else None


def _to_date(value: Any) -> int | None:
    if isinstance(value, str):
        value = DatetimeMS(datetime.datetime.fromisoformat(value.strip()))
    return int(value) if isinstance(value, DatetimeMS) else None


def _to_text(value: Any) -> bytes:
    return text(value).encode()


def _to_binary(value: Any) -> bytes:
    return value if isinstance(value, bytes) else _to_text(value)


_CASTS = {
    "int": _to_int,
    "float": _to_float,
    "bool": _to_bool,
    "date": _to_date,
    "text": _to_text,
    "binary": _to_binary,
}
