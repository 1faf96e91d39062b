"""The rows of formats that are read as Arrow record batches."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.core.cells import ARROW_TYPES, Cells
from shardwright.sources import documents
from shardwright.sources.rows import Rows

_BYTES_AT_ONCE = 8_000_000
_CELLS_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 16_384
_A_MILLISECOND = {"ms": 1, "us": 1000, "ns": 1_000_000}
# Where pandas keeps an index that has no name.
_INDEX = "__index_level_"


def rows_at_once(rows: int, columns: int, size: int) -> int:
    """How many rows of a table with ``size`` bytes make a batch that is large enough."""
    return min(
        _ROWS_AT_ONCE, _CELLS_AT_ONCE // max(1, columns), 1 + _BYTES_AT_ONCE * rows // max(1, size)
    )


class ArrowRows(Rows):
    """Simple columns stay arrays. The others are read as documents are."""

    def __init__(self, batch: pa.RecordBatch, first_row: int, nulls: Sequence[str]) -> None:
        super().__init__(first_row + np.arange(batch.num_rows))
        named = zip(batch.schema.names, batch.columns, strict=True)
        self._arrays = {name: array for name, array in named if not name.startswith(_INDEX)}
        self._nulls = nulls

    @functools.cached_property
    def _simple(self) -> dict[str, Cells]:
        found = {name: _cells(array, bool(self._nulls)) for name, array in self._arrays.items()}
        return {name: cells for name, cells in found.items() if cells}

    @functools.cached_property
    def _nested(self) -> dict[str, dict[int, Any]]:
        return documents.gather(self._documents(self._arrays.keys() - self._simple.keys()))

    @property
    def paths(self) -> Collection[str]:
        return [*self._simple, *self._nested]

    def read_column(self, path: str) -> Cells:
        if path in self._simple:
            return self._simple[path]
        if path in self._nested or (top := path.partition(".")[0]) not in self._arrays:
            return documents.to_cells(self._nested.get(path, {}), self._nulls)
        return documents.to_cells(documents.picked(self._documents({top}), path), self._nulls)

    def documents(self) -> list[dict[str, Any]]:
        return list(self._documents(self._arrays)) or [{} for _ in self.positions]

    def _documents(self, names: Collection[str]) -> Iterator[dict[str, Any]]:
        columns = {
            name: array.to_pylist(maps_as_pydicts="lossy")
            for name, array in self._arrays.items()
            if name in names
        }
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


def _cells(array: pa.Array, has_markers: bool) -> Cells | None:
    """For a column of simple values, or of lists of them without holes."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    rows = np.flatnonzero(~np.asarray(pc.is_null(array, nan_is_null=True)))
    array, sizes = array.take(rows) if len(rows) < len(array) else array, None
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        if isinstance(array, pa.MapArray):
            return None
        array, sizes = array.flatten(), np.asarray(pc.list_value_length(array), np.int64)
    items = None if array.null_count else _items(array)
    if items is None or (has_markers and items.type == ARROW_TYPES["text"]):
        return None
    return Cells(rows, items, sizes)


def _items(array: pa.Array) -> pa.Array | None:
    type, types = array.type, pa.types
    if types.is_timestamp(type) and type.unit in _A_MILLISECOND:
        ticks = array.view(pa.int64()).to_numpy()
        return pa.array(ticks // _A_MILLISECOND[type.unit], ARROW_TYPES["date"])
    if types.is_date(type):
        return array.cast(ARROW_TYPES["date"])
    if types.is_integer(type) and type != pa.uint64():
        return array.cast(ARROW_TYPES["int"])
    if types.is_floating(type):
        return array.cast(ARROW_TYPES["float"])
    if types.is_string(type) or types.is_large_string(type):
        return array.cast(ARROW_TYPES["text"])
    if types.is_binary(type) or types.is_large_binary(type):
        return array.cast(ARROW_TYPES["binary"])
    return array if types.is_boolean(type) else None
