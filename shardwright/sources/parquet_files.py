"""Reads Parquet files, a row group at a time."""

import functools
import itertools
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.core.cells import ARROW_TYPES, Cells, Rows, check_width
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import documents

_BYTES_AT_ONCE = 8_000_000
_CELLS_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 16_384
_READ = 64 * 1024
_A_MILLISECOND = {"ms": 1, "us": 1000, "ns": 1_000_000}
# Where pandas keeps an index that has no name.
_INDEX = "__index_level_"


class Group(NamedTuple):
    """A row group, and the bytes that it accounts for. Those of all groups tile the file."""

    number: int | None
    start: int
    stop: int
    row: int


class ParquetReader:
    def __init__(self, stream: IO[bytes], size: int, settings: ReadSettings) -> None:
        self._file = pq.ParquetFile(stream, buffer_size=_READ, pre_buffer=False)
        self._size = size
        self._settings = settings
        check_width(self._file.metadata.num_columns)

    def groups(self) -> list[Group]:
        metadata = self._file.metadata
        found = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        sizes = [
            sum(group.column(at).total_compressed_size for at in range(group.num_columns))
            for group in found
        ]
        edges = [0, *itertools.accumulate(sizes[:-1]), self._size]
        rows = [*itertools.accumulate((group.num_rows for group in found), initial=1)]
        groups = [Group(at, edges[at], edges[at + 1], rows[at]) for at in range(len(found))]
        return groups or [Group(None, 0, self._size, 1)]

    def rows(self, group: Group) -> Iterator[Rows]:
        if group.number is None:
            return
        facts = self._file.metadata.row_group(group.number)
        count = min(
            _ROWS_AT_ONCE,
            _CELLS_AT_ONCE // max(1, facts.num_columns),
            1 + _BYTES_AT_ONCE * facts.num_rows // max(1, facts.total_byte_size),
        )
        row = group.row
        for batch in self._file.iter_batches(count, [group.number], use_threads=False):
            yield self._rows(batch, row)
            row += batch.num_rows

    def _rows(self, batch: pa.RecordBatch, row: int) -> Rows:
        """Simple columns stay arrays. The others go the way of documents."""
        named = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = {name: array for name, array in named.items() if not name.startswith(_INDEX)}
        nulls = self._settings.null
        simple = {name: _cells(array, bool(nulls)) for name, array in columns.items()}
        others = {
            name: columns[name].to_pylist(maps_as_pydicts="lossy")
            for name, found in simple.items()
            if found is None
        }
        gathered = documents.gather(_records(others))

        @functools.cache
        def cells(path: str) -> Cells:
            if found := simple.get(path):
                return found
            if path in gathered or (top := path.partition(".")[0]) not in columns:
                return documents.to_cells(gathered.get(path, {}), nulls)
            records = _records({top: others.get(top) or columns[top].to_pylist()})
            return documents.to_cells(documents.picked(records, path), nulls)

        paths = [*(name for name, found in simple.items() if found), *gathered]
        return Rows(row + np.arange(batch.num_rows), paths, cells)


def _records(columns: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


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
