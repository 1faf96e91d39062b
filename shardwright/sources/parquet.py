"""Reads Parquet files, a row group at a time."""

import functools
from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.sources import parquet_int96
from shardwright.sources.arrow_rows import longest_in_dictionaries, rows_at_once
from shardwright.sources.row_groups import RowGroupSource, too_long
from shardwright.sources.rows import MAX_ROW, check_width

_READ = 64 * 1024
_WIDTHS = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8, "BYTE_ARRAY": 4}
# Texts up to this size do not make a batch smaller.
_SHORT = 16_000


class ParquetSource(RowGroupSource):
    name = "parquet"
    suffixes = (".parquet",)
    signature = b"PAR1"

    def open(self, stream: IO[bytes], size: int) -> Sequence[int]:
        self._open = functools.partial(
            pq.ParquetFile,
            stream,
            buffer_size=_READ,
            pre_buffer=False,
            coerce_int96_timestamp_unit=parquet_int96.USUAL_UNIT,
        )
        self._file = self._open()
        metadata = self._file.metadata
        check_width(metadata.num_columns)
        return [
            sum(group.column(at).total_compressed_size for at in range(group.num_columns))
            for group in map(metadata.row_group, range(metadata.num_row_groups))
        ]

    def count(self, group: int) -> int:
        return int(self._file.metadata.row_group(group).num_rows)

    def batches(self, group: int) -> Iterator[pa.RecordBatch]:
        facts = self._file.metadata.row_group(group)
        columns = [facts.column(at) for at in range(facts.num_columns)]
        size = sum(map(_unpacked_size, columns))
        if size > MAX_ROW * max(1, facts.num_rows):  # Known before anything is unpacked.
            first = 1 + sum(map(self.count, range(group)))
            raise too_long(f"row {first}" + " or one after it" * (facts.num_rows > 1))
        rows = rows_at_once(facts.num_rows, len(columns), size, self._longest(group, columns))
        unit = parquet_int96.unit(self._file, group, self._in_unit)
        file = self._file if unit == parquet_int96.USUAL_UNIT else self._in_unit(unit)
        yield from file.iter_batches(rows, [group], use_threads=False)

    def _in_unit(self, unit: str) -> pq.ParquetFile:
        return self._open(metadata=self._file.metadata, coerce_int96_timestamp_unit=unit)

    def _longest(self, group: int, columns: Sequence[pq.ColumnChunkMetaData]) -> int:
        """`longest_in_dictionaries`, or a bound on it. The first row brings the dictionaries."""
        texts = {
            at: column.total_uncompressed_size
            for at, column in enumerate(columns)
            if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page
        }
        if sum(texts.values()) <= _SHORT:
            return int(sum(texts.values()))
        file = self._open(metadata=self._file.metadata, read_dictionary=list(texts))
        first = file.reader.iter_batches(1, [group], list(texts), use_threads=False)
        return longest_in_dictionaries(next(first).columns) if self.count(group) else 0


def _unpacked_size(column: pq.ColumnChunkMetaData) -> int:
    """At least. The encodings of numbers can take next to no room."""
    width = _WIDTHS.get(column.physical_type, 0)
    return int(max(column.total_uncompressed_size, column.num_values * width))
