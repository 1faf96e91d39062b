"""Samples records and rejects for the report. It reads a bounded amount of any dataset."""

import collections
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from shardwright.core.fields import PICTURE
from shardwright.dataset.manifest import Manifest, as_label
from shardwright.loading.datasets import Dataset, Slice
from shardwright.loading.plain_reader import as_dict
from shardwright.steps.pictures import resizing
from shardwright.steps.pictures.pictures import BadPictureError

_SHARDS_READ = 16
_RECORDS_READ = 2000
_BYTES_READ = 200_000_000
_THUMBNAILS = 36
_THUMBNAIL_SIDE = 180
_LINES_READ = 50_000
_LINES_SHOWN = 20
_REASONS_SHOWN = 10

_Item = TypeVar("_Item")


class Thumbnail(NamedTuple):
    jpeg: bytes | None
    """None if the picture does not decode, which ``--check header`` lets through."""
    label: str
    split: str
    size: tuple[int, int]


@dataclasses.dataclass
class Listing:
    """The head of one of a dataset's lists, such as its rejects."""

    total: int
    read: int
    first: list[dict[str, Any]]
    reasons: list[tuple[str, int]]
    """The commonest reasons in the lines read, with counts. Numbers and quoted text are masked."""


def rows(dataset: Dataset) -> Iterator[tuple[str, dict[str, Any]]]:
    """Records from the heads of shards all over the dataset, each with its split."""
    described = dataset.manifest
    shards = [(name, shard) for name, split in described.splits.items() for shard in split.shards]
    chosen = spread(shards, _SHARDS_READ)
    for split, shard in chosen:
        count = min(_RECORDS_READ, _BYTES_READ * shard.records // shard.bytes) // len(chosen)
        for record in dataset.read(Slice(shard, 0, max(1, count))):
            yield split, as_dict(record, described.features)


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """At most ``count`` items, evenly spaced from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[(len(items) - 1) * index // (count - 1)] for index in range(count)]


def thumbnails(found: Sequence[tuple[str, dict[str, Any]]], dataset: Manifest) -> list[Thumbnail]:
    names = dataset.classes.names if dataset.classes else []

    def label(value: Any) -> str:
        if value is None:
            return ""
        return names[dataset.classes.index(value)] if dataset.classes else str(as_label(value))

    return [
        Thumbnail(
            _small(row[PICTURE]), label(row.get(dataset.target or "")), split, picture_size(row)
        )
        for split, row in spread(found, _THUMBNAILS)
    ]


def picture_size(row: dict[str, Any]) -> tuple[int, int]:
    return row["width"], row["height"]


def _small(picture: bytes) -> bytes | None:
    try:
        return resizing.resized(picture, _THUMBNAIL_SIDE, "decode").data
    except BadPictureError:
        return None


def listing(dataset: Dataset, name: str) -> Listing | None:
    """Reads the head of the dataset's list ``name``, such as its rejects. None if it is empty."""
    if not (total := dataset.manifest.lists.get(name)):
        return None
    with dataset.folder.open(name) as file:
        lines = list(map(json.loads, itertools.islice(file, _LINES_READ)))
    kinds = collections.Counter(_kind(line["reason"]) for line in lines if "reason" in line)
    return Listing(total, len(lines), lines[:_LINES_SHOWN], kinds.most_common(_REASONS_SHOWN))


def _kind(reason: str) -> str:
    return re.sub(r"""(?<!\w)(?:'[^']*'|"[^"]*"|\d+(?:[.,]\d+)*\b)""", "…", reason)
