"""Finds the pictures of each document, and checks them."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardwright.core import fields, step
from shardwright.core.batch import Batch
from shardwright.core.errors import UsageError
from shardwright.planning.images_settings import PictureSettings
from shardwright.planning.settings import recorded
from shardwright.steps.pictures.extract import ExtractPictures
from transforms import dicts, flow
from transforms.flow import Destination, FlowFn


class ExtractImages(beam.PTransform):
    """Turns each document into one row for each of its pictures. It takes and gives `Batch`.

    A row has ``img_raw``, ``height``, ``width``, and ``product_id`` and ``category_id`` or else the
    fields that ``feature`` names. A picture that only Pillow reads is re-encoded, and one that
    nothing reads is a reject.

    Args:
        options: ``image``, ``feature``, ``check`` and ``resize``, as for ``shardwright images``.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._settings = PictureSettings(**options)

    def display_data(self) -> dict[str, Any]:
        return {"image": self._settings.image, "check": self._settings.check}

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        settings, (batches, found) = self._settings, dicts.as_batches(documents)
        is_typed = found.request and found.request.options.typed and not found.is_mapped
        if is_typed and not (found.options["feature"] or found.options["schema_from"]):
            raise UsageError("a typed Read leaves binary fields out. Use Read(..., typed=False).")
        after = dataclasses.replace(
            found,
            options={**found.options, **recorded(settings)},
            named_features=[fields.parse_feature(text).name for text in settings.feature],
            picture_check=settings.check,
            is_mapped=False,
        )
        extract = beam.ParDo(_DecodeFn(found.destination, dict(settings))).with_output_types(Batch)
        return flow.mark(batches | "DecodePictures" >> extract, after)


class _DecodeFn(FlowFn):
    def __init__(self, destination: Destination, options: dict[str, Any]) -> None:
        super().__init__(destination)
        self._options = options

    def setup(self) -> None:
        self._step = ExtractPictures(**self._options, target=self.destination.target)

    def work(self, element: Batch, *sides: Any) -> Iterator[Batch]:
        yield step.apply(self._step, element, "ExtractImages")
