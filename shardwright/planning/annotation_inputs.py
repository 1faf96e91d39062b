"""What must be known of annotations before a pipeline is made: their format and their classes."""

import contextlib
import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from shardwright.core.errors import UsageError
from shardwright.dataset import class_lists, class_numbers
from shardwright.dataset.manifest import Classes
from shardwright.planning.request import Request
from shardwright.sources import registry
from shardwright.sources.detection import formats
from shardwright.sources.detection.annotations import AnnotationSource, NamedClass
from shardwright.sources.detection.one_file import OneFileSource
from shardwright.sources.reader import Reader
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
    listed_in: str | None,
    request: Request | None,
    storage: Storage,
    earlier: Classes | None = None,
    first_class: int | None = None,
) -> tuple[Classes, list[str]]:
    """That of ``--classes``, or else that of all the annotations, and what to warn about.

    ``--limit`` changes no id. ``earlier`` are the last version's classes, which keep theirs.
    """
    listed = class_lists.read_label_map(listed_in, storage) if listed_in else None
    source = request and registry.SOURCES.get(request.options.format or "")
    if not (request and source and issubclass(source, AnnotationSource)):
        if listed:
            return listed, []
        raise UsageError("ExtractBoxes needs classes=, unless its rows are from ReadAnnotations.")
    files = _opened(source, request, storage)
    if listed:
        numbers = set[int]()
        for file in files if source.may_lack_names else ():
            with explaining(file.file.path):
                numbers.update(file.bare_numbers())
        return class_numbers.listed_label_map(
            listed, numbers, first_class, earlier, source.first_class
        )
    found: dict[NamedClass, None] = {}
    for file in files:
        with explaining(file.file.path):
            found |= dict.fromkeys(file.classes())
    first = source.first_class if first_class is None else first_class
    return class_numbers.own_label_map(list(found), first, earlier)


def _opened(
    source: type[AnnotationSource], request: Request, storage: Storage
) -> Iterator[AnnotationSource]:
    for file in request.find(storage).files:
        stream = Reader(request.options, storage.open).stream(file)
        with contextlib.closing(stream):
            yield source(file, stream, request.options, storage.open)
