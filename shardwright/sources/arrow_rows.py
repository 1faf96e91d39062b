"""The rows of formats that are read as Arrow record batches."""

import contextlib
import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.core.batch import Indexes
from shardwright.core.cells import ARROW_TYPES, Cells
from shardwright.core.errors import ReadError
from shardwright.sources import arrow_values, documents
from shardwright.sources.rows import MAX_ROW, Rows

_BYTES_AT_ONCE = 8_000_000
_CELLS_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 16_384
# How large a batch may become if each of its rows has the longest value of each dictionary.
_MOST_BYTES = 256_000_000
_OF_BYTES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
# In `Cells.notes`: some writers do not mark text as such, so bytes in this column may be text.
MAY_BE_TEXT = "may be text"


def rows_at_once(rows: int, columns: int, size: int, longest: int) -> int:
    """How many rows of a table with ``size`` bytes make a batch that is large enough.

    ``longest`` is from `longest_in_dictionaries`, whose values count only once in the size.
    """
    by_size = 1 + min(_BYTES_AT_ONCE * rows // max(1, size), _MOST_BYTES // max(1, longest))
    return max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // max(1, columns), by_size))


def longest_in_dictionaries(arrays: Iterable[pa.Array]) -> int:
    """The sum of the longest text of each dictionary in the arrays."""
    encoded = (leaf for leaf in arrow_values.leaves(arrays) if pa.types.is_dictionary(leaf.type))
    texts = (array.dictionary for array in encoded if array.type.value_type in _OF_BYTES)
    return sum(pc.max(pc.binary_length(each)).as_py() or 0 for each in texts)


def size_in_memory(data: pa.Array | pa.RecordBatch) -> int:
    try:
        return int(data.nbytes)
    except pa.ArrowTypeError:  # Older releases of pyarrow cannot tell it for views.
        return int(data.get_total_buffer_size())


def first_too_long(arrays: Collection[pa.Array], start: int, stop: int) -> int | None:
    """The index of the first row in that range which is past `MAX_ROW`, if any is."""
    if sum(size_in_memory(array[start:stop]) for array in arrays) <= MAX_ROW:
        return None
    if stop - start <= 1:  # A slice of views or of a dictionary counts the buffers that it shares.
        row = [arrow_values.values(array[start:stop]) for array in arrays]
        return start if _size(row) > MAX_ROW else None
    middle = (start + stop) // 2
    found = first_too_long(arrays, start, middle)
    return first_too_long(arrays, middle, stop) if found is None else found


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str | bytes):
        return len(value if isinstance(value, bytes) or value.isascii() else value.encode())
    return 8


class ArrowRows(Rows):
    """Simple columns stay arrays. The others are read as documents are."""

    def __init__(
        self,
        arrays: Mapping[str, pa.Array],
        positions: Indexes,
        nulls: Sequence[str],
        left_out: Mapping[str, str],
    ) -> None:
        super().__init__(positions)
        self._arrays, self._nulls, self.left_out = arrays, nulls, left_out

    @functools.cached_property
    def _simple(self) -> dict[str, Cells]:
        found = {name: _cells(array, bool(self._nulls)) for name, array in self._arrays.items()}
        return {name: cells for name, cells in found.items() if cells}

    @functools.cached_property
    def _nested(self) -> dict[str, dict[int, Any]]:
        found = documents.gather(self._documents(self._arrays.keys() - self._simple.keys()))
        if twice := found.keys() & self._simple.keys():
            raise ReadError(f"a column and a nested field are both {min(twice)}. Rename one.")
        return found

    @property
    def paths(self) -> Collection[str]:
        return [*self._simple, *self._nested]

    def read_column(self, path: str) -> Cells:
        cells = self._column(path)
        if self._nulls and cells.kind == "binary" and cells.sizes is None:
            markers = pa.array([text.encode() for text in self._nulls], cells.items.type)
            marked = cells.rows[np.asarray(pc.is_in(cells.items, markers))]
            cells = cells.keep(~np.isin(np.arange(len(self.positions)), marked))
        return dataclasses.replace(cells, notes=frozenset([MAY_BE_TEXT]))

    def only(self, indexes: Indexes) -> Rows:
        arrays = {name: _taken(array, indexes) for name, array in self._arrays.items()}
        return ArrowRows(arrays, self.positions[indexes], self._nulls, self.left_out)

    def _column(self, path: str) -> Cells:
        if path in self._simple:
            return self._simple[path]
        if path in self._nested or (top := path.partition(".")[0]) not in self._arrays:
            return documents.to_cells(self._nested.get(path, {}), self._nulls)
        return documents.to_cells(documents.picked(self._documents({top}), path), self._nulls)

    def documents(self) -> list[dict[str, Any]]:
        return list(self._documents(self._arrays)) or [{} for _ in self.positions]

    def _documents(self, names: Collection[str]) -> Iterator[dict[str, Any]]:
        columns = {
            name: arrow_values.values(array)
            for name, array in self._arrays.items()
            if name in names
        }
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


def _taken(array: pa.Array, indexes: Indexes) -> pa.Array:
    try:
        return array.take(indexes)
    except pa.ArrowNotImplementedError:  # As for a list of views, which Polars writes.
        return pa.concat_arrays([array[:0], *(array[at : at + 1] for at in indexes.tolist())])


def _cells(array: pa.Array, has_markers: bool) -> Cells | None:
    """For a column of simple values, or of lists of them without holes."""
    if isinstance(array, pa.MapArray | pa.StructArray):
        return None
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    rows = np.flatnonzero(~np.asarray(pc.is_null(array, nan_is_null=True)))
    array, sizes = _taken(array, rows) if len(rows) < len(array) else array, None
    if isinstance(array, arrow_values.LISTS):
        array, sizes = array.flatten(), np.asarray(pc.list_value_length(array), np.int64)
    items = None if array.null_count else _items(arrow_values.converted(array))
    if items is None or (has_markers and items.type == ARROW_TYPES["text"]):
        return None
    return Cells(rows, items, sizes)


def _items(array: pa.Array) -> pa.Array | None:
    type, types = array.type, pa.types
    if types.is_decimal(type) and type.scale == 0:
        with contextlib.suppress(pa.ArrowInvalid):  # Past int64, such a number is text.
            return array.cast(ARROW_TYPES["int"])
    if types.is_integer(type) and type != pa.uint64():
        return array.cast(ARROW_TYPES["int"])
    if types.is_floating(type):
        return array.cast(ARROW_TYPES["float"])
    if types.is_string(type) or types.is_large_string(type):
        return array.cast(ARROW_TYPES["text"])
    if types.is_binary(type) or types.is_large_binary(type):
        return array.cast(ARROW_TYPES["binary"])
    return array if type in (ARROW_TYPES["bool"], ARROW_TYPES["date"]) else None
