"""Which split a record belongs to. Users rely on this from release to release: never change it."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardwright.core import checksums
from shardwright.core.batch import Batch, Indexes, pick
from shardwright.core.errors import UsageError
from shardwright.core.stats import Stats
from shardwright.core.step import Result
from shardwright.core.wording import some

Hashes = NDArray[np.uint64]
# A worker has a shard open for each.
MAX_SPLITS = 100
_WITHOUT_KEY = "documents_without_split_key"


def hashed(keys: Iterable[str]) -> Hashes:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, keys)), np.uint64)


def assign(hashes: Hashes, shares: Mapping[str, float]) -> NDArray[np.intp]:
    """For each key's hash, the index of its split in ``sorted(shares)``.

    The splits divide the range of the hash in the order of their names, so that the order in
    which they were typed does not matter.
    """
    ends = list(itertools.accumulate(shares[name] for name in sorted(shares)))
    return np.searchsorted(np.divide(ends[:-1], ends[-1]), hashes / 2.0**64, side="right")


def keys_of(batch: Batch, observed: Stats) -> list[str]:
    """The split key of each of some `Examples`. A record without one is its own."""
    assert batch.ids.keys is not None, "rows get their keys where they enter the flow"
    keys: list[Any] = list(batch.ids.keys)
    if None in keys:
        lacking = [row for row, key in enumerate(keys) if key is None]
        observed.counts[_WITHOUT_KEY] = len(lacking)
        for row in lacking:
            keys[row] = checksums.Checksum(batch.rows.records[row]).hexdigest()
    return keys


@dataclasses.dataclass(frozen=True)
class AssignSplits:
    """The step that gives each of some `Examples` its split."""

    shares: Mapping[str, float]
    split_key: str | None
    """The field that the user named, if any."""
    stratified: Callable[[Hashes, Indexes], Indexes] | None = None
    """Under ``--stratify``: gives other splits than those that the hashes do."""

    def __call__(self, batch: Batch) -> Result:
        result = Result(None)
        hashes = hashed(keys_of(batch, result.observed))
        if self.split_key and result.observed.counts[_WITHOUT_KEY]:
            warning = f"rows that were read without {self.split_key} were split by their content."
            result.observed.warnings.append(warning)
        splits = assign(hashes, self.shares)
        splits = self.stratified(hashes, splits) if self.stratified else splits
        result.rows = dataclasses.replace(
            batch.rows, split_names=sorted(self.shares), splits=splits
        )
        return result


@dataclasses.dataclass
class KeepSplits:
    """The step for rows that come with their splits: each of some `Examples` stays in its own."""

    _seen: set[str] = dataclasses.field(default_factory=set)

    def __call__(self, batch: Batch) -> Result:
        found: Any = batch.ids.splits
        numbers = {name: number for number, name in enumerate(sorted(set(found)))}
        self._seen.update(numbers)
        if len(self._seen) > MAX_SPLITS:
            raise UsageError(
                f"--split-by gives more than the limit of {MAX_SPLITS} splits, such as "
                f"{some(sorted(self._seen))}. To keep a field's rows together, see --split-key."
            )
        splits = np.fromiter(map(numbers.__getitem__, found), np.int64)
        return Result(dataclasses.replace(batch.rows, split_names=list(numbers), splits=splits))


def drop_outside_splits(batch: Batch) -> Result:
    """The step before `KeepSplits`, and before the rows are described, for those in no split."""
    is_inside = np.array([split is not None for split in batch.ids.splits or ()])
    if is_inside.all():
        return Result(batch.rows)
    kept = pick(batch.rows, np.flatnonzero(is_inside))
    return Result(kept, left_out={"filtered: in no split's folder": np.flatnonzero(~is_inside)})
