"""Reads the rows of a unit, whatever the format of its files."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.core import checksums, progress
from shardwright.core.cells import Mask, Rows, TableError
from shardwright.core.chunk import Measure, Part, Unit
from shardwright.core.errors import ShardwrightError
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import blocks, formats, lines
from shardwright.sources.bson.bson_framing import FramingError, Window
from shardwright.sources.coverage import Span
from shardwright.sources.formats import BlockReader, Layout
from shardwright.sources.inputs import InputFile, Opener
from shardwright.sources.parquet_files import Group, ParquetReader
from shardwright.storage.folders import Folder
from shardwright.tfrecord.compression import StreamError


class Found(NamedTuple):
    """Some rows, and where they are."""

    rows: Rows
    path: str
    measure: Measure
    wanted: Mask
    """Which of them lie within ``--limit``."""


@contextlib.contextmanager
def explaining(path: str) -> Iterator[None]:
    """Gives the file's name to whatever stops its read."""
    try:
        yield
    except (TableError, FramingError) as error:
        raise ShardwrightError(f"{path}: {error}") from None
    except StreamError as error:
        raise ShardwrightError(f"{path}: {error}. Fetch or save the file again.") from None
    except UnicodeError as error:
        raise ShardwrightError(f"{path}: {error}. Pass the file's --encoding.") from None


@dataclasses.dataclass
class Reader:
    settings: ReadSettings
    opener: Opener
    share: float = 1.0
    """How much of a build's progress one read of its input is."""
    spans: list[Span] = dataclasses.field(default_factory=list)
    """What has been read so far."""
    notes: list[str] = dataclasses.field(default_factory=list)

    def settle(self, units: Sequence[Unit], scratch: Folder | None) -> Iterator[Unit]:
        """Moves the edges of the ranges of one file, given in order, to between its rows.

        A packed file is unpacked into ``scratch``. Without one, it becomes a single range.
        """
        if len(units) == 1:
            yield from units
            return
        file = units[0].parts[0].file
        with self._open(file) as (layout, stored):
            if not (layout.reader or layout.gzipped):
                yield from units  # Parquet has its own index.
            elif not layout.reader or (layout.packed and not scratch):
                yield Unit(units[0].index, (Part(file, 0, file.extent),))
            else:
                found = layout.reader.blocks(Window(layout.content(stored), 0, file.head), 0, 1)
                unpacking = (stored.tell, scratch) if layout.packed and scratch else None
                yield from blocks.settle(units, found, unpacking)

    def take(self, files: Sequence[InputFile], count: int) -> list[InputFile]:
        """The files, or heads of files, that hold the first ``count`` rows."""
        for index, file in enumerate(files):
            for found in self._read_part(Part(file, 0, file.extent)):
                positions = sorted([*found.rows.positions, *(at for at, _ in found.rows.broken)])
                if len(positions) >= count:
                    head, last = self.spans[-1].stop, int(positions[count - 1])
                    return [*files[:index], dataclasses.replace(file, head=head, last=last)]
                count -= len(positions)
        return list(files)

    def read(self, unit: Unit) -> Iterator[Found]:
        """The rows of a settled unit."""
        for part in unit.parts:
            yield from self._read_part(part)

    @contextlib.contextmanager
    def _open(self, file: InputFile) -> Iterator[tuple[Layout, IO[bytes]]]:
        with explaining(file.path), contextlib.closing(self.opener(file.path)) as stored:
            layout = formats.layout(file, stored, self.settings)
            stored.seek(0)
            yield layout, stored

    def _read_part(self, part: Part) -> Iterator[Found]:
        last = part.file.last
        with self._open(part.file) as (layout, stored):
            if layout.reader:
                found = self._read_blocks(part, layout, layout.reader, stored)
            else:
                found = self._read_parquet(part, layout, stored)
            for rows in found:
                wanted = np.ones(len(rows.positions), bool)
                if last is not None:
                    wanted = rows.positions <= last
                    rows.broken = [row for row in rows.broken if row[0] <= last]
                yield Found(rows, part.file.path, layout.measure, wanted)

    def _read_blocks(
        self, part: Part, layout: Layout, reader: BlockReader, stored: IO[bytes]
    ) -> Iterator[Rows]:
        whole = layout.packed and not part.copy
        span = Span(part.file.path, part.start, part.start, last=whole or part.last)
        self.spans.append(span)
        with contextlib.closing(self.opener(part.copy) if part.copy else stored) as source:
            source.seek(0 if part.copy else part.start)
            stream = progress.watched(source, part.weight * self.share)
            if whole:
                window = Window(layout.content(stream), 0, part.file.head)
            else:
                window = Window(stream, part.start, part.stop)
            for block in reader.blocks(window, part.start, part.row):
                span.stop = block.offset + len(block.data)
                span.digest += checksums.document_hash(block.data, block.offset)
                yield from reader.rows(block)
        self.notes += (f"{part.file.path}: {note}" for note in reader.notes)

    def _read_parquet(self, part: Part, layout: Layout, stored: IO[bytes]) -> Iterator[Rows]:
        file, stop = part.file, part.stop
        with contextlib.ExitStack() as stack:
            if layout.gzipped:  # Its index is at its end.
                content, stored = (
                    layout.content(stored),
                    stack.enter_context(tempfile.TemporaryFile()),
                )
                shutil.copyfileobj(content, stored)
                stop = file.head or stored.tell()
            try:
                reader = ParquetReader(stored, stored.seek(0, 2), self.settings)
                groups = reader.groups()
                for group in groups:
                    if part.start <= group.start < stop:
                        span = Span(file.path, group.start, group.stop, _digest(stored, group))
                        span.last = group.stop == file.head if file.head else group is groups[-1]
                        self.spans.append(span)
                        yield from _up_to(reader.rows(group), file.last)
                        progress.advance((group.stop - group.start) * self.share)
            except (pa.ArrowException, OSError) as error:
                raise TableError(f"it cannot be read as Parquet: {str(error).strip()}") from None


def _up_to(found: Iterable[Rows], last: int | None) -> Iterator[Rows]:
    for rows in found:
        yield rows
        if last is not None and rows.positions[-1] >= last:
            return


def _digest(stream: IO[bytes], group: Group) -> int:
    start, stop = group.start, group.stop
    checksum = checksums.Checksum(seed=start)
    stream.seek(start)
    for offset in range(start, stop, lines.BLOCK_SIZE):
        checksum.update(stream.read(min(lines.BLOCK_SIZE, stop - offset)))
    return checksum.intdigest()
