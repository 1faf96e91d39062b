"""Reads Parquet files, a row group at a time."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.sources.arrow_rows import rows_at_once
from shardwright.sources.row_groups import RowGroupSource
from shardwright.sources.rows import check_width

_READ = 64 * 1024


class ParquetSource(RowGroupSource):
    name = "parquet"
    suffixes = (".parquet",)
    signature = b"PAR1"

    def open(self, stream: IO[bytes], size: int) -> Sequence[int]:
        self._file = pq.ParquetFile(stream, buffer_size=_READ, pre_buffer=False)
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
        rows = rows_at_once(facts.num_rows, facts.num_columns, facts.total_byte_size)
        yield from self._file.iter_batches(rows, [group], use_threads=False)
