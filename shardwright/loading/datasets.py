"""Opens a published dataset for reading, and divides its records among readers."""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import nearest, some
from shardwright.dataset import manifest, versions
from shardwright.dataset.manifest import Classes, Feature, Manifest, Shard
from shardwright.storage import Storage
from shardwright.storage.folders import Folder
from shardwright.tfrecord.record_file import RecordFile

Path = str | os.PathLike[str]


class Slice(NamedTuple):
    """The records of a shard from ``start`` up to ``stop``."""

    shard: Shard
    start: int
    stop: int


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A published dataset, opened for reading: its folder and its manifest."""

    folder: Folder
    manifest: Manifest

    def share(self, split: str | None, index: int = 0, count: int = 1) -> list[Slice]:
        """One of ``count`` shares of a split, which differ by at most one record.

        Shares of whole shards would be uneven, and synchronous training hangs when one host runs
        out of records before the others.
        """
        if not 0 <= index < count:
            raise ShardwrightError(f"there is no share {index} of {count}: they count from 0.")
        shards = self.shards(split)
        total = sum(shard.records for shard in shards)
        start, stop = total * index // count, total * (index + 1) // count
        firsts = itertools.accumulate((shard.records for shard in shards), initial=0)
        slices = (
            Slice(shard, max(0, start - first), min(shard.records, stop - first))
            for shard, first in zip(shards, firsts, strict=False)
        )
        return [part for part in slices if part.start < part.stop]

    def read(self, part: Slice) -> Iterator[bytes]:
        """Serialized records, each checked against its checksum."""
        records = RecordFile(self.folder, part.shard.name, part.shard.bytes).records()
        return itertools.islice(records, part.start, part.stop)

    @property
    def classes(self) -> Classes:
        if not self.manifest.classes:
            raise ShardwrightError(
                f"{self.folder.location} has no classes. Build it with --target or --classes."
            )
        return self.manifest.classes

    def feature(self, name: str) -> Feature:
        """The one that a user has named. The error for an unknown name suggests others."""
        features = self.manifest.features
        if name not in features:
            known = nearest(str(name), features) or f" It has {some(list(features), 20)}."
            raise ShardwrightError(f"{self.folder.location} has no column {name!r}.{known}")
        return features[name]

    def split_name(self, split: str | None) -> str:
        """None stands for the only split."""
        splits, location = self.manifest.splits, self.folder.location
        if split is None and len(splits) == 1:
            [split] = splits
        if split is None or split not in splits:
            cause = "has several splits" if split is None else f"has no split {split!r}"
            raise ShardwrightError(f"{location} {cause}. Pass split= one of {', '.join(splits)}.")
        return split

    def shards(self, split: str | None) -> list[Shard]:
        """Raises unless each is there, with its size."""
        shards = self.manifest.splits[self.split_name(split)].shards
        sizes, location = self.folder.list(), self.folder.location
        if lost := [shard.name for shard in shards if sizes.get(shard.name) != shard.bytes]:
            raise ShardwrightError(
                f"{location}: {some(lost)} is missing or has changed. Run shardwright verify."
            )
        return shards


def open_dataset(path: Path, version: str | None = None) -> Dataset:
    """The dataset in a folder or, in the output of ``rebuild``, its current or a named version."""
    folder = versions.resolve(Storage().folder(path), version)
    return Dataset(folder, manifest.read(folder))


def classes(path: Path, *, version: str | None = None) -> Classes:
    """A dataset's classes: ``values[i]`` is the label of index i, and ``index(label)`` is i."""
    return open_dataset(path, version).classes
