"""Reads BSON dumps in parallel byte ranges."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker

from shardwright.core import chunk
from shardwright.core.chunk import Piece, Unit
from shardwright.sources import blocks
from shardwright.sources.bson import bson_ranges, mongodump
from shardwright.sources.inputs import match
from transforms.books import BookkeepingFn, Books, keep_books, prove_read
from transforms.storage import STORAGE


class ReadFromBson(beam.PTransform):
    """Reads BSON files, or what ``mongodump`` wrote, to a PCollection of ``(Place, dict)``.

    A range inside a file guesses where its first document starts, and a last step proves the
    guesses. It fails the pipeline if one was wrong, as it does for a damaged document or file.

    Args:
        file_pattern: a file, a folder or a glob, or a list of them. It is matched at once.
        range_size: about how many bytes one worker reads at a time.
        exact_split: walk each large file first, so that no range has to guess.
        collection: which collection of a dump to read, if it has several.
        temp_dir: a folder in which to unpack a large gzip stream or archive, and which you delete
            afterwards. Without one, a single worker reads each such file.
    """

    def __init__(
        self,
        file_pattern: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        *,
        range_size: int = 64_000_000,
        exact_split: bool = False,
        collection: str | None = None,
        temp_dir: str | None = None,
    ) -> None:
        super().__init__()
        patterns = [file_pattern] if isinstance(file_pattern, str | os.PathLike) else file_pattern
        matched = match([os.fspath(p) for p in patterns], mongodump.SUFFIXES, STORAGE)
        self._files = mongodump.select(matched, collection, STORAGE.open)
        self._units = chunk.cut(self._files, range_size, unpack=bool(temp_dir))
        self._temp_dir = temp_dir
        self._exact_split = exact_split

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        books = Books()
        documents = begin | ReadBsonUnits(self._units, self._exact_split, books, self._temp_dir)
        _ = books.closed() | "Prove" >> beam.Map(prove_read, self._files)
        return documents


@dataclasses.dataclass(eq=False, repr=False)
class ReadBsonUnits(beam.PTransform):
    """`ReadFromBson` for a build, whose units are planned and whose Commit does the proof."""

    planned: Sequence[Unit]
    exact_split: bool
    books: Books
    scratch: str | None = None
    """Where a packed file that has several units is unpacked."""

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        walked = [unit for unit in self.planned if self.exact_split or unit.parts[0].file.packed]
        if walked:
            indexes = {unit.index for unit in walked}
            others = [unit for unit in self.planned if unit.index not in indexes]
            work = (
                begin
                | beam.Create(blocks.by_file(walked) + [[unit] for unit in others])
                | "Align" >> beam.FlatMap(_align, self.scratch)
            )
        else:
            work = begin | beam.Create(chunk.dealing_order(self.planned), reshuffle=False)
        read = _ReadWholeFn if type(begin.pipeline.runner).__name__ == "FlinkRunner" else _ReadFn
        return keep_books(work | beam.Reshuffle(), read("ReadFromBson", self.books), self.books)


def _align(ranges: Sequence[Unit], scratch: str | None) -> Iterator[Unit]:
    return bson_ranges.align(ranges, STORAGE.open, STORAGE.folder(scratch) if scratch else None)


class _UnitRestrictions(beam.RestrictionProvider):
    def initial_restriction(self, unit: Unit) -> OffsetRange:
        return OffsetRange(0, unit.size)

    def create_tracker(self, restriction: OffsetRange) -> OffsetRestrictionTracker:
        return OffsetRestrictionTracker(restriction)

    def restriction_size(self, unit: Unit, restriction: OffsetRange) -> int:
        return int(restriction.size())


class _ReadFn(BookkeepingFn):
    def process(
        self,
        unit: Unit,
        tracker: Any = beam.DoFn.RestrictionParam(_UnitRestrictions()),  # noqa: B008
    ) -> Iterator[Any]:
        piece = Piece(unit.index, tracker.current_restriction().start)
        reader = bson_ranges.UnitReader(STORAGE.open, self.ledger, piece, tracker.try_claim)
        yield from reader.read(unit)


class _ReadWholeFn(BookkeepingFn):
    """For Flink, which never splits a running restriction.

    It also deals a splittable DoFn's elements by their hash, which can leave a slot with none.
    """

    def process(self, unit: Unit) -> Iterator[Any]:
        piece = Piece(unit.index, 0)
        reader = bson_ranges.UnitReader(STORAGE.open, self.ledger, piece, lambda _: True)
        yield from reader.read(unit)
