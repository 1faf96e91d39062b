"""``--stratify``: divides the groups of each class among the splits, by their counts.

A *group* is the records that have one split key. A pass of its own tallies each group's classes.
One worker then goes through the groups in the order of their keys' hashes, a million at a time.
"""

import dataclasses
import math
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.core import labels
from shardwright.core.batch import Batch, Indexes
from shardwright.core.errors import UsageError
from shardwright.core.examples import DEFAULT_SPLIT
from shardwright.core.stats import Stats
from shardwright.dataset.stored_work import ChecksummedFile, StoredFile
from shardwright.steps import mapped_files, splitting
from shardwright.steps.splitting import Hashes
from shardwright.storage.folders import Folder

_GROUPS, _SPLITS = "stratified.groups", "stratified.splits"
_AT_ONCE = 1_000_000
_UNDECIDED = -1

# Two rows: the hash of a split key, rising, and the key of a label. A column for each label.
_Tally = NDArray[np.uint64]


def tally(batches: Iterable[Batch], folder: Folder) -> Iterator[str]:
    """Stores the groups and labels of some batches of `Examples`. Gives the files' names."""
    held: list[_Tally] = []
    size = 0
    for batch in batches:
        if len(batch.rows):
            held.append(_of_batch(batch))
            size += held[-1].shape[1]
        if held and (size >= _AT_ONCE or batch.is_last):
            both = np.concatenate(held, axis=1)
            folder.write(name := f"{uuid.uuid4().hex}.tally", both[:, both[0].argsort()].tobytes())
            held, size = [], 0
            yield name


def _of_batch(batch: Batch) -> _Tally:
    hashes, found = splitting.hashed(splitting.keys_of(batch, Stats())), batch.rows.labels
    if not (found and isinstance(found[0], tuple)):
        return np.stack([hashes, batch.rows.label_keys.view(np.uint64)])
    of_boxes = [own or (None,) for own in found]
    keys = labels.keys_of([label for own in of_boxes for label in own])
    return np.stack([np.repeat(hashes, list(map(len, of_boxes))), keys.view(np.uint64)])


def decide(names: Sequence[str], shares: Mapping[str, float], folder: Folder) -> list[StoredFile]:
    """Stores the split of each group in the files of `tally`, for `Decided`."""
    tallies = [
        np.frombuffer(mapped_files.read_once(folder, name), np.uint64).reshape(2, -1)
        for name in names
    ]
    classes, totals = _class_totals(tallies)
    if classes.view(np.int64).tolist() == [labels.NO_LABEL]:
        raise UsageError(
            "--stratify needs classes: a --target of one whole number or text a record."
        )
    # Classes are numbered from the rarest, and splits from the one that must have them all.
    numbers = np.argsort(np.argsort(totals, kind="stable"))
    order = sorted(shares, key=lambda name: (name != DEFAULT_SPLIT, -shares[name], name))
    wanted, stored = np.array([shares[n] for n in order]), np.argsort(order).argsort()
    given = np.zeros((len(classes), len(order)), np.int64)
    with (
        ChecksummedFile(folder, _GROUPS) as groups_file,
        ChecksummedFile(folder, _SPLITS) as splits_file,
    ):
        for hashes, keys in _intervals(tallies, math.ceil(totals.sum() / _AT_ONCE)):
            groups, members = np.unique(hashes, return_inverse=True)
            found = divide(members, numbers[np.searchsorted(classes, keys)], wanted, given)
            groups_file.write(groups.tobytes())
            splits_file.write(stored[found].astype(np.int16).tobytes())
    return [file.described(is_scratch=True) for file in (groups_file, splits_file)]


def _class_totals(tallies: Iterable[_Tally]) -> tuple[Hashes, Indexes]:
    classes, totals = np.empty(0, np.uint64), np.empty(0, np.int64)
    for _, keys in tallies:
        own, counts = np.unique(keys, return_counts=True)
        classes, places = np.unique(np.concatenate([classes, own]), return_inverse=True)
        totals = np.bincount(places, np.concatenate([totals, counts])).astype(np.int64)
    return classes, totals


def _intervals(tallies: Sequence[_Tally], count: int) -> Iterator[_Tally]:
    edges = np.array([2**64 * number // count for number in range(count)], np.uint64)
    cuts = [[*np.searchsorted(each[0], edges), None] for each in tallies]
    for number in range(count):
        parts = (
            each[:, at[number] : at[number + 1]] for each, at in zip(tallies, cuts, strict=True)
        )
        yield np.concatenate(list(parts), axis=1)


def divide(groups: Indexes, classes: Indexes, shares: Any, given: Any) -> Indexes:
    """The split of each group. ``groups`` and ``classes`` have an item for each label.

    A group of several classes goes with the rarest, and the commoner ones make up for that.
    ``given`` is how many labels each class has in each split so far, and is brought up to date.
    """
    count = groups.max(initial=-1) + 1
    pairs, sizes = np.unique(classes * count + groups, return_counts=True)
    classes, groups = np.divmod(pairs, max(count, 1))
    found = np.full(count, _UNDECIDED)
    present, starts = np.unique(classes, return_index=True)
    for number, start, stop in zip(present, starts, [*starts[1:], None], strict=False):
        own, own_sizes = groups[start:stop], sizes[start:stop]
        is_free = found[own] == _UNDECIDED
        held = given[number] + np.bincount(found[own[~is_free]], own_sizes[~is_free], len(shares))
        if len(free := own_sizes[is_free]):
            lacking = np.maximum(0, shares / shares.sum() * (held.sum() + free.sum()) - held)
            ends = np.cumsum(lacking)[:-1] * free.sum() / lacking.sum()
            found[own[is_free]] = np.searchsorted(ends, np.cumsum(free) - free / 2)
        if not (given[number, 0] or (found[own] == 0).any()):
            found[own[is_free.argmax()]] = 0
    np.add.at(given, (classes, found[groups]), sizes)
    return found


@dataclasses.dataclass(frozen=True)
class Decided:
    """What `decide` has stored."""

    folder: Folder

    def __call__(self, hashes: Hashes, by_hash: Indexes) -> Indexes:
        """The index of each key's split. A key that the first pass did not see goes by its hash."""
        groups = np.frombuffer(mapped_files.read(self.folder, _GROUPS), np.uint64)
        splits = np.frombuffer(mapped_files.read(self.folder, _SPLITS), np.int16)
        if not len(groups):
            return by_hash
        places = np.searchsorted(groups[:-1], hashes)
        return np.where(groups[places] == hashes, splits[places], by_hash)
