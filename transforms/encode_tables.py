"""Serializes the rows of tables, a column at a time."""

import dataclasses
from collections.abc import Iterator

import apache_beam as beam

from shardwright.core.batch import Batch
from shardwright.steps.column_types import converting
from transforms.books import BookkeepingFn, Books, keep_books


@dataclasses.dataclass(eq=False, repr=False)
class EncodeTables(beam.PTransform):
    """`ToExamples` for the build of a table: turns `converting.Table` into `Batch` elements."""

    target: str | None
    books: Books

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return keep_books(tables, _EncodeFn(self.target, self.books), self.books)


class _EncodeFn(BookkeepingFn):
    def __init__(self, target: str | None, books: Books) -> None:
        super().__init__("ToExamples", books)
        self._target = target

    def process(self, table: converting.Table) -> Iterator[Batch]:
        yield from converting.to_batches(table, self._target, self.ledger)
