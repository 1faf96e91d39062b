"""Reads chunks as batches, whatever the formats of their files."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardwright.core import progress, step
from shardwright.core.batch import Batch, RowIds
from shardwright.core.chunk import Chunk, ChunkId, InputFile, Span
from shardwright.core.stats import Stats
from shardwright.sources import partitions, registry
from shardwright.sources.partitions import PartitionedRows
from shardwright.sources.rows import Rows
from shardwright.sources.source import Claim, Opener, ReadOptions, Source, explaining
from shardwright.storage.folders import Folder

NO_ROWS = Rows(np.empty(0, np.int64))


class Sample(NamedTuple):
    """The head of one file."""

    batches: list[Batch]
    share: float
    """About how much of the file they are."""
    dialect: dict[str, str | int]
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class Reader:
    options: ReadOptions
    opener: Opener
    share: float = 1.0
    """How much of a build's progress this read of the input is."""

    def limit(self, files: Sequence[InputFile], count: int) -> list[InputFile]:
        """The files, or heads of files, that hold the first ``count`` rows."""
        taken = []
        for file in files:
            with self._open(file) as source:
                head, found = source.head(count)
            taken.append(head)
            if not (count := count - found):
                break
        return taken

    def sample(self, file: InputFile, size: float, count: float) -> Sample:
        """About the rows of the first ``size`` stored bytes, or ``count`` if that is fewer."""
        batches: list[Batch] = []
        with self._open(file) as source:
            share = 1.0
            for parts, done in source.sample():
                for rows in self._partitioned(parts, source):
                    if file.last_position is not None and rows.limit_to(file.last_position):
                        count = 0
                    batches.append(_batch(ChunkId(0), len(batches), source, None, rows, []))
                    count -= batches[-1].stats.read
                if batches and done < 1 and (done * file.size >= size or count <= 0):
                    share = done
                    break
            warnings = [f"{file.path}: {line}" for line in source.warnings.values()]
            return Sample(batches, share, {"format": source.name, **source.dialect()}, warnings)

    def must_align(self, file: InputFile, exact: bool) -> bool:
        """Whether the chunks of a large file need `align`.

        A type pass never guesses, since it would take the types of whatever a wrong guess read.
        """
        source = registry.by_name(file, self.options.format)
        return exact or file.packed or self.options.typed or not (source and source.guesses_starts)

    def align(self, chunks: Sequence[Chunk], scratch: Folder | None) -> Iterator[Chunk]:
        """`Source.align` for all the chunks of one large file."""
        planned = [span for chunk in chunks for span in chunk.spans]
        with self._open(planned[0].file) as source:
            aligned = source.align(planned, scratch)
        for chunk, span in zip(chunks, aligned, strict=True):
            yield Chunk(chunk.index, (span,) if span.stop > span.start else ())

    def read(self, chunk: Chunk, start: int = 0, claim: Claim = lambda _: True) -> Iterator[Batch]:
        """Batches of `Rows`, from ``start`` on and for as long as the claims succeed.

        Both count the bytes of the chunk's spans, laid end to end.
        """
        claims, id = _Claims(claim), ChunkId(chunk.index, start)
        if not claims.take(start):
            return
        numbers, shift = itertools.count(), 0
        for span in chunk.spans:
            size, skipped = span.stop - span.start, max(0, start - shift)
            claims.shift = shift - span.start
            if skipped < size or not (size or start):
                with self._open(span.file) as source:
                    for found in self._read_span(source, span, span.start + skipped, claims):
                        yield _batch(id, next(numbers), source, *found)
            if claims.refused:
                break
            shift += size
        else:
            claims.shift = 0
            claims.take(max(1, chunk.size))  # A tracker wants to hear that nothing is left.
        yield Batch.closing(id, next(numbers))

    def _read_span(
        self, source: Source, span: Span, start: int, claims: "_Claims"
    ) -> Iterator[tuple[Span | None, Rows, list[str]]]:
        """Each span that was read goes with the first of its rows. Warnings come last."""
        last, reported = span.file.last_position, 0.0
        # An empty file has no byte to claim, but may still be refused.
        found = source.read_claimed(span, start, claims.take) if span.stop else source.read(span)
        for read, parts in found:
            unsent: Span | None = read
            for rows in self._partitioned(parts, source):
                is_enough = last is not None and rows.limit_to(last)
                yield unsent, rows, []
                unsent = None
                if is_enough:
                    break
            if unsent:
                yield unsent, NO_ROWS, []
            done = reported + (read.stop - read.start) * span.weight
            done = source.stream.tell() if source.packed and not span.copy else done
            progress.advance((done - reported) * self.share)
            reported = done
        if source.warnings:
            yield None, NO_ROWS, [f"{span.file.path}: {line}" for line in source.warnings.values()]

    def _partitioned(self, parts: Iterable[Rows], source: Source) -> Iterator[Rows]:
        for rows in parts:
            if partition := source.file.partition:
                rows = PartitionedRows(rows, partitions.parse(partition), self.options)
                for warning in rows.conflicts():
                    source.warn(warning)
            yield rows

    @contextlib.contextmanager
    def _open(self, file: InputFile) -> Iterator[Source]:
        with explaining(file.path), contextlib.closing(self.opener(file.path)) as stream:
            yield registry.pick(file, stream, self.options)(file, stream, self.options, self.opener)


class _Claims:
    """Turns offsets in a file into claims on a chunk, and claims no position twice."""

    def __init__(self, claim: Claim) -> None:
        self._claim, self._last = claim, -1
        self.shift = 0
        self.refused = False

    def take(self, offset: int) -> bool:
        if offset + self.shift != self._last:
            self._last = offset + self.shift
            self.refused = not self._claim(self._last)
        return not self.refused


def _batch(
    id: ChunkId, number: int, source: Source, span: Span | None, rows: Rows, warnings: list[str]
) -> Batch:
    ids = RowIds(rows.positions[: len(rows)], source.file, source.measure)
    batch = Batch(id, number, rows, ids, Stats(warnings=warnings), span)
    return step.counted_as_read(batch, rows.unreadable)
