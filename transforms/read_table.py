"""Reads tables in parallel ranges: once for their types, and once for their rows."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam

from shardwright.core import chunk
from shardwright.core.chunk import Unit
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import blocks, formats
from shardwright.sources.bson import mongodump
from shardwright.sources.inputs import match
from shardwright.sources.reading import Reader
from shardwright.steps.column_types import converting, keys, schema, survey
from shardwright.steps.column_types.schema import Schema
from transforms.books import BookkeepingFn, Books, keep_books, prove_read
from transforms.storage import STORAGE

# The type pass takes about this much of a build's time.
_SURVEY_SHARE = 0.3


class ReadTable(beam.PTransform):
    """Reads CSV, JSON Lines, Parquet and BSON files to a PCollection of ``(Place, dict)``.

    Each column has one type, found from all of the input. Values are whole numbers, floats, bytes
    or lists of these, as `ToExamples` takes them. A row that does not fit fails the pipeline.

    Args:
        file_pattern: a file, a folder or a glob, or a list of them. It is matched at once.
        range_size: about how many bytes one worker reads at a time.
        temp_dir: a folder in which to unpack what cannot be read in ranges, and which you delete
            afterwards. Without one, a single worker reads each such file.
        options: the options of ``shardwright table`` that say how to read, such as ``feature``,
            ``drop``, ``where``, ``collection`` and ``delimiter``.
    """

    def __init__(
        self,
        file_pattern: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        *,
        range_size: int = 64_000_000,
        temp_dir: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        patterns = [file_pattern] if isinstance(file_pattern, str | os.PathLike) else file_pattern
        self._settings = ReadSettings(**options)
        matched = match([os.fspath(p) for p in patterns], formats.SUFFIXES, STORAGE)
        self._files = mongodump.select(matched, self._settings.collection, STORAGE.open)
        self._units = chunk.cut(self._files, range_size)
        self._temp_dir = temp_dir

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        books = Books()
        tables = begin | ReadTableUnits(self._units, self._settings, books, self._temp_dir)
        _ = books.closed() | "Prove" >> beam.Map(prove_read, self._files)
        return tables | beam.FlatMap(converting.Table.to_dicts)


@dataclasses.dataclass(eq=False, repr=False)
class ReadTableUnits(beam.PTransform):
    """`ReadTable` for a build: gives `converting.Table` elements. Commit does the proof."""

    planned: Sequence[Unit]
    settings: ReadSettings
    books: Books
    scratch: str | None
    given: Schema | None = None
    """With a schema, there is no type pass."""
    target: str | None = None
    split_key: str | None = None
    """The field to take keys from, if any are wanted."""

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        work = (
            begin
            | beam.Create(blocks.by_file(self.planned))
            | "Settle" >> beam.FlatMap(_settle, self.settings, self.scratch)
        )
        found: Any = self.given
        if not found:
            found = beam.pvalue.AsSingleton(
                work
                | "DealForTypes" >> beam.Reshuffle()
                | "Survey" >> beam.Map(_survey, self.settings, self.target)
                | beam.CombineGlobally(survey.merge)
                | "Infer" >> beam.Map(_infer, self.settings, self.target, self.split_key)
            )
        read = _ReadFn(self.settings, self.split_key, self.books)
        return keep_books(work | "DealForRows" >> beam.Reshuffle(), read, self.books, found)


def _settle(ranges: Sequence[Unit], settings: ReadSettings, scratch: str | None) -> Iterator[Unit]:
    folder = STORAGE.folder(scratch) if scratch else None
    return Reader(settings, STORAGE.open).settle(ranges, folder)


def _survey(unit: Unit, settings: ReadSettings, target: str | None) -> survey.Survey:
    return survey.of_unit(unit, Reader(settings, STORAGE.open, _SURVEY_SHARE), target)


def _infer(
    found: survey.Survey, settings: ReadSettings, target: str | None, split_key: str | None
) -> Schema:
    return schema.infer(
        found, settings, target, None if split_key == keys.DEFAULT_KEY else split_key
    )


class _ReadFn(BookkeepingFn):
    def __init__(self, settings: ReadSettings, split_key: str | None, books: Books) -> None:
        super().__init__("ReadTable", books)
        self._settings = settings
        self._split_key = split_key

    def process(self, unit: Unit, found: Schema) -> Iterator[converting.Table]:
        reader = Reader(self._settings, STORAGE.open, 1 if found.given else 1 - _SURVEY_SHARE)
        yield from converting.read(unit, reader, found, self.ledger, self._split_key)
