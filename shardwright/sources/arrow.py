"""Reads Arrow IPC files, which Feather files are too, and Arrow streams."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa

from shardwright.sources.arrow_rows import longest_in_dictionaries, rows_at_once, size_in_memory
from shardwright.sources.row_groups import RowGroupSource


class ArrowSource(RowGroupSource):
    """Each record batch of a file is a row group. A stream has no index, and so is just one."""

    name = "arrow"
    suffixes = (".arrow", ".arrows", ".feather", ".ipc")
    signature = b"ARROW1\0\0"

    def open(self, stream: IO[bytes], size: int) -> Sequence[int]:
        stream.seek(0)
        head, self._bytes, self._size = stream.read(len(self.signature)), stream, size
        if head.startswith(b"FEA1"):
            raise pa.ArrowInvalid("it is of Feather's version 1. Save it again, as version 2")
        self._file = pa.ipc.open_file(stream) if head == self.signature else None
        count = self._file.num_record_batches if self._file else 1
        return [size // count for _ in range(count)]

    def count(self, group: int) -> int:
        resumed = self._bytes.tell()  # A stream may be counted in the middle of its read.
        rows = sum(batch.num_rows for batch in self._stored(group))
        self._bytes.seek(resumed)
        return rows

    def batches(self, group: int) -> Iterator[pa.RecordBatch]:
        self._loaded = 0
        for batch in self._stored(group):
            self._loaded += batch.num_rows
            batch.validate(full=True)  # Arrow trusts the offsets in a file.
            size, longest = size_in_memory(batch), longest_in_dictionaries(batch.columns)
            rows = rows_at_once(batch.num_rows, batch.num_columns, size, longest)
            yield from (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))

    def share_of(self, group: int, rows: int) -> float:
        """Without `count`, which would read all of a stream."""
        return rows / self._loaded * (1 if self._file else self._bytes.tell() / self._size)

    def _stored(self, group: int) -> Iterator[pa.RecordBatch]:
        if self._file:
            yield self._file.get_batch(group)
        else:
            self._bytes.seek(0)
            while self._bytes.tell() < self._size:  # Several streams may stand end to end.
                yield from pa.ipc.open_stream(self._bytes)
