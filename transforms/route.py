"""Sends each record of a build to its split."""

import dataclasses
from collections.abc import Iterator

import apache_beam as beam

from shardwright.core.batch import Batch
from shardwright.dataset.runs import Run
from shardwright.steps.routing import Router
from transforms.books import BookkeepingFn, Books, keep_books


@dataclasses.dataclass(eq=False, repr=False)
class Route(beam.PTransform):
    """Turns each `Batch` into one for each split, and counts the classes in it."""

    run: Run
    books: Books

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return keep_books(batches, _RouteFn(self.run, self.books), self.books)


class _RouteFn(BookkeepingFn):
    def __init__(self, run: Run, books: Books) -> None:
        super().__init__("Route", books)
        self._run = run

    def start_bundle(self) -> None:
        super().start_bundle()
        self._router = Router(self._run, self.ledger)

    def process(self, batch: Batch) -> Iterator[Batch]:
        yield from self._router.route(batch)
