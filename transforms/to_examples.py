"""Serializes rows as ``tf.train.Example``."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.core import example
from shardwright.planning.images_settings import ImagesSettings
from shardwright.steps.pictures.picture_batches import Batcher
from transforms.books import BookkeepingFn, Books, keep_books


class ToExamples(beam.PTransform):
    """Turns ``(key, dict)`` into ``(key, bytes)``, the same bytes for the same dict.

    Values are bytes, text, whole numbers, floats, or lists of these. TensorFlow is not imported.
    """

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        return rows | beam.MapTuple(lambda key, row: (key, example.encode(row)))


@dataclasses.dataclass(eq=False, repr=False)
class ToExampleBatches(beam.PTransform):
    """`ToExamples` for a build: turns ``(Place, dict)`` into `Batch` elements."""

    settings: ImagesSettings
    books: Books

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        return keep_books(rows, _EncodeFn(self.settings, self.books), self.books)


class _EncodeFn(BookkeepingFn):
    def __init__(self, settings: ImagesSettings, books: Books) -> None:
        super().__init__("ToExamples", books)
        self._settings = settings

    def start_bundle(self) -> None:
        super().start_bundle()
        self._batcher = Batcher(self._settings, self.ledger)

    def process(self, element: Any) -> list[Any] | None:
        return self._batcher.add(*element)

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._batcher.flush())
        yield from super().finish_bundle()
