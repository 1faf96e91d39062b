"""The formats of annotations, and which of them some inputs have."""

import posixpath
from collections.abc import Sequence

from shardwright.core import progress
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.wording import some
from shardwright.sources.detection import class_names, splits
from shardwright.sources.detection.annotations import AnnotationSource
from shardwright.sources.detection.box_table import BoxTableSource
from shardwright.sources.detection.coco import CocoSource
from shardwright.sources.detection.voc import VocSource
from shardwright.sources.detection.yolo import LABELS, YoloSource
from shardwright.sources.pictures import file_names
from shardwright.storage import Storage

# By the value of --format.
SOURCES: dict[str, type[AnnotationSource]] = {
    "coco": CocoSource,
    "voc": VocSource,
    "yolo": YoloSource,
    "csv": BoxTableSource,
}
_SUFFIXES = {
    "coco": CocoSource.suffixes,
    "voc": (".xml",),
    "yolo": class_names.SUFFIXES,
    "csv": BoxTableSource.suffixes,
}


def format_of(patterns: Sequence[str], storage: Storage) -> str:
    """Raises unless the inputs have annotations in just one format."""
    examples: dict[str, str] = {}
    pictures, texts = set[str](), dict[str, str]()

    def look(folder: str, name: str) -> bool:
        """Goes by names, which spares the system a look at each file."""
        if file_names.clutter(name) or name.endswith("/"):
            return not file_names.clutter(name)
        progress.find(1)
        format, path = _by_name(name), f"{folder}/{name}"
        if file_names.is_picture(name):
            pictures.add(splits.stem(name))
        elif format == "yolo" and name.lower().endswith(".txt"):
            texts[posixpath.basename(name)[: -len(".txt")]] = path
        elif format in ("voc", "csv"):
            examples.setdefault(format, path)
        return format == "coco"

    for pattern in patterns:
        for file in storage.find(pattern, look):
            if not (format := _by_name(file.path)):
                continue
            if not (file.found_in and CocoSource.passes_over(file, storage)):
                examples.setdefault(format, file.path)
    for stem, path in texts.items():
        if stem in pictures or LABELS in path.split("/")[-3:-1]:
            examples.setdefault("yolo", path)
    if len(examples) > 1:
        found = " and ".join(f"{format} ({path})" for format, path in sorted(examples.items()))
        raise UsageError(f"there are annotations in several formats: {found}. Pick with --format.")
    if not examples:
        raise ShardwrightError(
            f"{some(list(patterns))}: no annotations were found. Name a COCO .json, a .csv, or a "
            "folder, not an archive, with VOC's .xml or YOLO's .txt files. Or pass --format."
        )
    return min(examples)


def _by_name(path: str) -> str | None:
    name = path.lower().removesuffix(".gz")
    return next((format for format, suffixes in _SUFFIXES.items() if name.endswith(suffixes)), None)
