"""The keys by which ``--join`` and ``--exclude`` find a row. One id has one key in any format."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.core import field_values, strings
from shardwright.core.batch import Indexes
from shardwright.core.cells import Cells
from shardwright.core.fields import Unreadable
from shardwright.sources import keys
from shardwright.sources.rows import Rows

# An ObjectId or a UUID, also as the mongo shell and mongoexport write them.
_HEX_ID = r"(?i:(?:ObjectId|UUID)\([\"']?)?([0-9a-fA-F]{24}|[0-9a-fA-F-]{36})(?:[\"']?\))?"
# Hex digits that also spell a number with an exponent.
_LIKE_A_NUMBER = r"\d+[eE]\d+"


def id_field(paths: Collection[str], named: str | None = None) -> str | None:
    """The column that holds the id: the ``named`` one, ``_id``, or ``id`` in any letter case."""
    found = (path for path in (named, keys.DEFAULT_KEY, "id", "ID", "Id") if path in paths)
    return next(found, None)


def of_field(rows: Rows, path: str) -> tuple[Indexes, pa.Array]:
    """The row of each key, and the keys. A row may have none, or many in a list."""
    cells = keys.as_written(rows.cells(path))
    found = normalized(_texts(cells))
    wanted = (strings.uncut(found)[1] > 0) & (cells.owners < len(rows))
    return (cells.owners, found) if wanted.all() else (cells.owners[wanted], found.filter(wanted))


def of_texts(texts: list[str]) -> pa.Array:
    return normalized(
        pa.array([text.encode(errors="replace") for text in texts], pa.large_string())
    )


def normalized(texts: pa.Array) -> pa.Array:
    """Without spaces around them, and with hex ids in lower case."""
    texts = pc.utf8_trim_whitespace(texts)
    if strings.uncut(texts)[1].max(initial=0) < 24:
        return texts
    bare = pc.ascii_lower(pc.replace_substring_regex(texts, f"^{_HEX_ID}$", r"\1"))
    return pc.if_else(strings.matches(texts, _HEX_ID), bare, texts)


def _texts(cells: Cells) -> pa.Array:
    if cells.kind in (None, "binary"):
        found = (_text(value).encode(errors="replace") for value in cells.values())
        return pa.array(found, pa.large_string())
    texts = keys.of_items(cells)
    if cells.spelled is None or cells.kind == "int":
        return texts
    return pc.if_else(strings.matches(cells.spelled, _LIKE_A_NUMBER), cells.spelled, texts)


def _text(value: Any) -> str:
    """Some writers do not mark text as such. Other bytes count as their hex digits."""
    if isinstance(value, bytes) and (text := value.decode(errors="replace")).isprintable():
        return value.hex() if "\ufffd" in text else text
    return "" if isinstance(value, Unreadable) else field_values.key(value) or ""


def single(owners: Indexes, count: int) -> Indexes:
    """The indexes of those keys that are their row's only one."""
    return np.flatnonzero(np.bincount(owners, minlength=count)[owners] == 1)
