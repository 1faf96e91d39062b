"""Finds the pictures of each document, and checks them."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam

from shardwright.planning.images_settings import DEFAULT_IMAGE, Check, PictureSettings
from shardwright.steps.pictures.products import Converter
from transforms.books import BookkeepingFn, Books, keep_books, refuse_rejects


class DecodeImages(beam.PTransform):
    """Turns ``(Place, document)`` into one ``(Place, row)`` for each of the document's pictures.

    A row has ``img_raw``, ``height``, ``width``, and ``product_id`` and ``category_id`` or else
    the ``features``. A picture that only Pillow reads is re-encoded. One that nothing reads fails
    the pipeline. The arguments are the flags of ``shardwright images``.
    """

    def __init__(
        self,
        check: Check = "decode",
        *,
        image: str = DEFAULT_IMAGE,
        features: Sequence[str] = (),
        resize: int | None = None,
    ) -> None:
        super().__init__()
        self._settings = PictureSettings(
            check=check, image=image, feature=tuple(features), resize=resize
        )

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        books = Books()
        rows = documents | DecodePictures(Converter(self._settings), books)
        _ = books.closed() | beam.Map(refuse_rejects)
        return rows


@dataclasses.dataclass(eq=False, repr=False)
class DecodePictures(beam.PTransform):
    """`DecodeImages` for a build, whose books list a bad picture."""

    converter: Converter
    books: Books

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return keep_books(documents, _DecodeFn(self.converter, self.books), self.books)


class _DecodeFn(BookkeepingFn):
    def __init__(self, converter: Converter, books: Books) -> None:
        super().__init__("DecodeImages", books)
        self._converter = converter

    def process(self, element: Any) -> Iterator[Any]:
        place, document = element
        for row in self._converter.rows(place, document, self.ledger):
            yield place, row
