"""Turns documents into columns, and reads them from BSON."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from bson.errors import InvalidBSON

from shardwright.core import field_values, fields
from shardwright.core.cells import ARROW_TYPES, NO_CELLS, Cells, Rows
from shardwright.core.fields import Unreadable
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import lines
from shardwright.sources.blocks import Block
from shardwright.sources.bson import bson_framing
from shardwright.sources.bson.bson_framing import Window

# While it is encoded, every column takes room for every row, however few have a value.
_ROWS_AT_ONCE = 2048
_SIMPLE = {int, float, bool, str}

# A position, and the document there or why there is none.
Decoded = tuple[int, dict[str, Any] | Unreadable]


def to_rows(decoded: Iterable[Decoded], settings: ReadSettings) -> Iterator[Rows]:
    remaining = iter(decoded)
    while some := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
        yield _rows(some, settings)


def _rows(decoded: Sequence[Decoded], settings: ReadSettings) -> Rows:
    documents = [found for _, found in decoded if isinstance(found, dict)]
    columns = gather(documents)

    @functools.cache
    def cells(path: str) -> Cells:
        return to_cells(columns.get(path) or picked(documents, path), settings.null)

    return Rows(
        np.array([at for at, found in decoded if isinstance(found, dict)], np.int64),
        columns,
        cells,
        [(at, found.cause) for at, found in decoded if isinstance(found, Unreadable)],
        documents,
    )


def gather(documents: Iterable[dict[str, Any]]) -> dict[str, dict[int, Any]]:
    """For each path, its values by row."""
    columns: dict[str, dict[int, Any]] = collections.defaultdict(dict)
    for row, document in enumerate(documents):
        for path, value in fields.flatten(document).items():
            columns[path][row] = value
    return dict(columns)


def picked(documents: Iterable[dict[str, Any]], path: str) -> dict[int, Any]:
    """The values by row of a path that `gather` does not give: one into an array, as in ``a.0``."""
    if not any(step.isdecimal() for step in path.split(".")[1:]):
        return {}
    return gather({path: fields.get(document, path)} for document in documents).get(path, {})


def to_cells(column: dict[int, Any], nulls: Sequence[str]) -> Cells:
    if list not in set(map(type, column.values())):
        values = _plain(list(column.values()), nulls)
        rows = [row for row, value in zip(column, values, strict=True) if value is not None]
        items = [value for value in values if value is not None]
        return Cells(np.array(rows, np.int64), _packed(items)) if rows else NO_CELLS
    lists = {
        row: value if isinstance(value, list) else [value]
        for row, value in column.items()
        if isinstance(value, list) or _plain([value], nulls)[0] is not None
    }
    items = _plain(list(itertools.chain.from_iterable(lists.values())), nulls)
    sizes = np.fromiter(map(len, lists.values()), np.int64)
    return Cells(np.fromiter(lists, np.int64), _packed(items), sizes)


def _plain(values: list[Any], nulls: Sequence[str]) -> list[Any]:
    types = set(map(type, values))
    if types == {float}:
        return [value if value == value else None for value in values]
    if types == {int} and max(map(abs, values)) < 2**63:
        return values
    if not types <= {str, bool, type(None)}:
        values = list(map(field_values.plain, values))
    if nulls:
        return [None if type(value) is str and value in nulls else value for value in values]
    return values


def _packed(items: list[Any]) -> Any:
    """As an array, if they are all of one simple type."""
    types = set(map(type, items))
    if len(types) == 1 and types <= _SIMPLE:
        with contextlib.suppress(UnicodeError):  # JSON can spell half a character.
            return pa.array(items, ARROW_TYPES[field_values.kind_of(items[0])])
    return items


class BsonReader:
    notes: Sequence[str] = ()

    def __init__(self, settings: ReadSettings) -> None:
        self._settings = settings

    def blocks(self, window: Window, offset: int, row: int) -> Iterator[Block]:
        data = bytearray()
        for _, raw in bson_framing.frames(window, offset):
            data += raw
            if len(data) >= lines.BLOCK_SIZE:
                yield Block(offset, data)
                offset, data = offset + len(data), bytearray()
        if data:
            yield Block(offset, data)

    def rows(self, block: Block) -> Iterator[Rows]:
        return to_rows(_decode(block), self._settings)


def _decode(block: Block) -> Iterator[Decoded]:
    at = 0
    while at < len(block.data):
        raw = bytearray(block.data[at : at + int.from_bytes(block.data[at : at + 4], "little")])
        try:
            yield block.offset + at, bson_framing.decode(raw)
        except InvalidBSON as error:
            yield block.offset + at, Unreadable(f"the document is not valid BSON: {error}")
        at += len(raw)
