"""Which split a record belongs to. Users rely on this from release to release: never change it."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardwright.core import checksums
from shardwright.core.batch import Batch, pick
from shardwright.core.step import Result


def assign(keys: Iterable[str], shares: Mapping[str, float]) -> NDArray[np.intp]:
    """For each key, the index of its split in ``sorted(shares)``.

    The splits divide the range of the hash in the order of their names, so that the order in
    which they were typed does not matter.
    """
    ends = list(itertools.accumulate(shares[name] for name in sorted(shares)))
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, keys)), np.uint64)
    return np.searchsorted(np.divide(ends[:-1], ends[-1]), hashes / 2.0**64, side="right")


@dataclasses.dataclass(frozen=True)
class AssignSplits:
    """The step that gives each of some `Examples` its split."""

    shares: Mapping[str, float]
    split_key: str | None
    """The field that the user named, if any."""

    def __call__(self, batch: Batch) -> Result:
        examples, result = batch.rows, Result(None)
        assert batch.ids.keys is not None, "rows get their keys where they enter the flow"
        keys: list[Any] = list(batch.ids.keys)
        if None in keys:
            lacking = [row for row, key in enumerate(keys) if key is None]
            result.observed.counts["documents_without_split_key"] = len(lacking)
            if self.split_key:
                warning = (
                    f"rows that were read without {self.split_key} were split by their content."
                )
                result.observed.warnings.append(warning)
            for row in lacking:
                keys[row] = checksums.Checksum(examples.records[row]).hexdigest()
        splits = assign(keys, self.shares)
        result.rows = dataclasses.replace(examples, split_names=sorted(self.shares), splits=splits)
        return result


@dataclasses.dataclass(frozen=True)
class KeepSplits:
    """The step for an input that comes divided: each of some `Examples` stays in its split."""

    names: Sequence[str]

    def __call__(self, batch: Batch) -> Result:
        splits = np.array(list(map(self.names.index, batch.ids.splits or ())))
        return Result(dataclasses.replace(batch.rows, split_names=self.names, splits=splits))


def drop_outside_splits(batch: Batch) -> Result:
    """The step before `KeepSplits`, and before the rows are described, for those in no split."""
    is_inside = np.array([split is not None for split in batch.ids.splits or ()])
    if is_inside.all():
        return Result(batch.rows)
    kept = pick(batch.rows, np.flatnonzero(is_inside))
    return Result(kept, left_out={"filtered: in no split's folder": np.flatnonzero(~is_inside)})
