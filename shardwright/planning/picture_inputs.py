"""The defaults of ``shardwright images`` that only a look at its inputs can tell."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.core import fields
from shardwright.core.fields import ALL_OTHERS
from shardwright.planning.request import Request
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import autodetect, keys, registry
from shardwright.sources.reader import Reader
from shardwright.steps.pictures import features
from shardwright.storage import Storage


def defaults(
    reading: Mapping[str, Any], image: str, feature: Sequence[str], storage: Storage
) -> dict[str, Any]:
    """Values for the options of these names. ``reading`` are the arguments of `Read`."""
    request = Request.of(ReadSettings(**reading))
    format, image_path = request.options.format, request.options.image_path
    if not (format or image_path):
        format = request.format_at_address(storage) or autodetect.format_of(
            request.patterns, storage, image != features.DEFAULT_IMAGE
        )
        request.options = dataclasses.replace(request.options, format=format)
    usual = features.defaults(format, bool(image_path))
    found: dict[str, Any] = {"format": format, "image": usual.image, "target": usual.target}
    found["compression"] = usual.compression
    if format == autodetect.BSON and not image_path:
        return found
    if image_path or format in registry.TABLES:
        columns = _first_columns(request, storage)
        # A table with an _id is a collection's export, which gives what its dump gives.
        if not (usual.keeps_others or feature or keys.DEFAULT_KEY in columns):
            found["feature"] = feature = (ALL_OTHERS,)
        names = {fields.parse_feature(text).name for text in feature}
        keeps_others = ALL_OTHERS in names or (usual.keeps_others and not (image_path and names))
        names |= columns.difference(reading.get("drop", ())) if keeps_others else set()
        if features.LABEL in names:
            found["target"] = features.LABEL
    return found


def _first_columns(request: Request, storage: Storage) -> set[str]:
    first = request.find(storage, limit=1).files[0]
    sample = Reader(request.options, storage.open).sample(first, 0, 0)
    return {path for batch in sample.batches for path in batch.rows.paths}
