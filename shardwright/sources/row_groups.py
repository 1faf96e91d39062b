"""What Parquet and Arrow files share: an index at their end, of row groups that are read alone."""

import bisect
import contextlib
import dataclasses
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa

from shardwright.core import checksums
from shardwright.core.chunk import InputFile, Span
from shardwright.core.errors import ReadError
from shardwright.sources.arrow_rows import ArrowRows, first_too_long
from shardwright.sources.pandas_columns import PandasColumns
from shardwright.sources.rows import MAX_ROW, Rows, check_width
from shardwright.sources.source import Found, Opener, ReadOptions, Source
from shardwright.storage.folders import Folder
from shardwright.tfrecord.compression import decompressed

_READ = 1024 * 1024


class RowGroupSource(Source):
    """A subclass implements `open`, `count` and `batches`. The row groups are numbered from 0."""

    def __init__(
        self, file: InputFile, stream: IO[bytes], options: ReadOptions, opener: Opener
    ) -> None:
        super().__init__(file, stream, options, opener)
        # These formats compress inside, and such a file is often named .gz too.
        self.packed &= not (self.signature and stream.read(len(self.signature)) == self.signature)
        stream.seek(0)
        self._next_row = 1
        self._columns: PandasColumns | None = None

    def open(self, stream: IO[bytes], size: int) -> Sequence[int]:
        """Reads the index, and gives about how many of the file's bytes each row group has."""
        raise NotImplementedError

    def count(self, group: int) -> int:
        """How many rows a row group has."""
        raise NotImplementedError

    def batches(self, group: int) -> Iterator[pa.RecordBatch]:
        """Its rows, about `arrow_rows.rows_at_once` at a time."""
        raise NotImplementedError

    def align(self, spans: Sequence[Span], scratch: Folder | None) -> list[Span]:
        """Only numbers the rows, since a row group belongs to the span in which it starts."""
        if self.packed:
            return super().align(spans, scratch)
        with self._explaining():
            starts = self._edges(self.stream)[:-1]
            rows = list(itertools.accumulate(map(self.count, range(len(starts) - 1)), initial=1))
        firsts = (min(bisect.bisect_left(starts, span.start), len(rows) - 1) for span in spans)
        return [dataclasses.replace(s, row=rows[at]) for s, at in zip(spans, firsts, strict=True)]

    def read(self, span: Span) -> Iterator[Found]:
        with self._explaining(), self._content() as content:
            edges, self._next_row = self._edges(content), span.row
            end = self.file.head or edges[-1]
            if len(edges) == 1 and span.start == 0:
                yield Span(self.file, 0, end, is_last=True), ()
            for group, (start, stop) in enumerate(itertools.pairwise(edges)):
                if span.start <= start < (end if self.packed else span.stop):
                    digest = _digest(content, start, stop)
                    read = Span(self.file, start, stop, is_last=stop == end, digest=digest)
                    yield read, self._rows(group)

    def sample(self) -> Iterator[tuple[list[Rows], float]]:
        with self._explaining(), self._content() as content:
            edges = self._edges(content)
            for group, (start, stop) in enumerate(itertools.pairwise(edges)):
                first = self._next_row
                for rows in self._rows(group):
                    share = self.share_of(group, self._next_row - first)
                    yield [rows], (start + share * (stop - start)) / edges[-1]

    def share_of(self, group: int, rows: int) -> float:
        """How much of a row group has been read with that many of its rows."""
        return rows / self.count(group)

    def _edges(self, content: IO[bytes]) -> list[int]:
        """Divides all of the file's bytes among the row groups."""
        size = content.seek(0, os.SEEK_END)
        if not size:
            raise pa.ArrowInvalid("it is empty")
        sizes = self.open(content, size)
        self._groups = len(sizes)
        if (sizes and min(sizes) < 0) or sum(sizes[:-1]) >= size:
            raise pa.ArrowInvalid("its index is damaged")
        return [*itertools.accumulate(sizes[:-1], initial=0), size] if sizes else [size]

    def _rows(self, group: int) -> Iterator[Rows]:
        with self._explaining():
            for batch in self.batches(group):
                check_width(batch.num_columns)
                self._columns = self._columns or PandasColumns(batch.schema, self._total, self.warn)
                first, self._next_row = self._next_row, self._next_row + batch.num_rows
                arrays = self._columns(batch, first)
                if (at := first_too_long(arrays.values(), 0, batch.num_rows)) is not None:
                    raise too_long(f"row {first + at}")
                positions = np.arange(first, self._next_row)
                yield ArrowRows(arrays, positions, self.options.null, self._columns.left_out)

    def _total(self) -> int:
        """How many rows the file has."""
        return sum(map(self.count, range(self._groups)))

    @contextlib.contextmanager
    def _content(self) -> Iterator[IO[bytes]]:
        """The index is at the end, so a gzipped file is first unpacked to a temporary one."""
        if not self.packed:
            yield self.stream
            return
        with tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(decompressed(self.stream, "gzip"), unpacked)
            yield unpacked

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise ReadError(
                f"the rows from row {self._next_row} on do not fit in memory. "
                f"One may be past the limit of {MAX_ROW >> 20} MiB."
            ) from None
        except (pa.ArrowException, OSError) as error:
            cause = str(error).strip()
            raise ReadError(f"it cannot be read as {self.name.title()}: {cause}") from None


def too_long(row: str) -> ReadError:
    return ReadError(f"{row} is past the limit of {MAX_ROW >> 20} MiB when unpacked.")


def _digest(stream: IO[bytes], start: int, stop: int) -> int:
    checksum = checksums.Checksum(seed=start)
    stream.seek(start)
    for offset in range(start, stop, _READ):
        checksum.update(stream.read(min(_READ, stop - offset)))
    return checksum.intdigest()
