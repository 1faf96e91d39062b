"""What must be known of annotations before a pipeline is made: their format and their classes."""

import contextlib
import io
import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from shardwright.core.errors import UsageError
from shardwright.dataset import class_lists, label_maps
from shardwright.dataset.manifest import Classes
from shardwright.planning.request import Request
from shardwright.sources import registry
from shardwright.sources.detection import formats
from shardwright.sources.detection.annotations import AnnotationSource, NamedClass
from shardwright.sources.detection.one_file import OneFileSource
from shardwright.sources.source import ReadOptions, Search, explaining
from shardwright.storage import Storage, folders


def defaults(
    inputs: Sequence[str], format: str | None, image_root: str | None, storage: Storage
) -> dict[str, Any]:
    """Values for the options of these names."""
    patterns = [folders.join(os.getcwd(), pattern) for pattern in inputs]
    source = formats.SOURCES[format := format or formats.format_of(patterns, storage)]
    if not image_root and issubclass(source, OneFileSource):
        files = source.find(Search(patterns, storage, ReadOptions())).files
        # COCO has its folders of pictures beside the one of annotations.
        parent, name = posixpath.split(
            folders.common_folder(posixpath.dirname(f.path) for f in files)
        )
        image_root = parent if name.lower() == "annotations" else None
    return {"format": format, "image_root": image_root}


def label_map(
    listed_in: str | None, request: Request | None, storage: Storage, earlier: Classes | None = None
) -> tuple[Classes, list[str]]:
    """That of ``--classes``, or else that of all the annotations, and what to warn about.

    ``--limit`` changes no id. ``earlier`` are the last version's classes, which keep theirs.
    """
    if listed_in:
        return class_lists.read_label_map(listed_in), []
    source = request and registry.SOURCES.get(request.options.format or "")
    if not (request and source and issubclass(source, AnnotationSource)):
        raise UsageError("ExtractBoxes needs classes=, unless its rows are from ReadAnnotations.")
    return label_maps.merge(_classes(source, request, storage), earlier)


def _classes(
    source: type[AnnotationSource], request: Request, storage: Storage
) -> Iterator[NamedClass]:
    for file in request.find(storage).files:
        stream = storage.open(file.path) if file.is_stored else io.BytesIO()
        with explaining(file.path), contextlib.closing(stream):
            yield from source(file, stream, request.options, storage.open).classes()
