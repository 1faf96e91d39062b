"""The defaults of ``shardwright images`` that only a look at its inputs can tell."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.core import fields
from shardwright.core.errors import ShardwrightError
from shardwright.core.fields import ALL_OTHERS, PICTURE
from shardwright.core.wording import some
from shardwright.planning.request import Request
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import autodetect, keys, registry
from shardwright.sources.reader import Reader
from shardwright.steps.pictures import features
from shardwright.storage import Storage

# What our own datasets, and those of TensorFlow Datasets, call the picture.
_PICTURES = (PICTURE, "image")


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
        if not format:
            raise ShardwrightError(
                f"{some(list(request.patterns))} matches nothing. Name a file, a glob, or a folder "
                "with files such as *.jpg, *.tar, *.parquet or *.bson."
            )
        request.options = dataclasses.replace(request.options, format=format)
    usual = features.defaults(format, bool(image_path))
    found: dict[str, Any] = {"format": format, "image": usual.image, "target": usual.target}
    found["compression"] = usual.compression
    if format == autodetect.BSON and not image_path:
        return found
    if image_path or format in registry.TABLES:
        columns = _first_columns(request, storage)
        if usual.keeps_name and usual.image not in columns:
            found["image"] = next((name for name in _PICTURES if name in columns), usual.image)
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
    """Those at the head of each split, since a test set may lack the label."""
    files, reader = request.find(storage, limit=1).files, Reader(request.options, storage.open)
    firsts = {file.split: file for file in reversed(files)}.values()
    batches = (batch for file in firsts for batch in reader.sample(file, 0, 0).batches)
    return {path for batch in batches for path in batch.rows.paths}
