"""The rows of a batch once they are serialized."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from shardwright.core.batch import Indexes, pick
from shardwright.core.feature_values import Values
from shardwright.core.labels import LabelKeys, keys_of, no_keys

DEFAULT_SPLIT = "train"

Label = int | str


def classes_in(labels: Sequence[Any]) -> Iterable[Label | None]:
    """The items of `Examples.labels`, with the class of each box in place of a picture's tuple."""
    if labels and isinstance(labels[0], tuple | list):
        return itertools.chain.from_iterable(labels)
    return labels


def in_groups(records: Iterable[bytes], enough: int) -> Iterator[list[bytes]]:
    """Neighbouring records. A group ends once it has ``enough`` bytes."""
    group, size = [], 0
    for record in records:
        group.append(record)
        if (size := size + len(record)) >= enough:
            yield group
            group, size = [], 0
    if group:
        yield group


@dataclasses.dataclass(frozen=True)
class RecordsInParts(Sequence[bytes]):
    """Large records, each of which is joined only when it is asked for.

    The writer then hashes and frames a record while it is still in the processor's cache.
    """

    parts: list[list[bytes]]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: Any) -> Any:
        found: Any = self.parts[index]
        return list(map(b"".join, found)) if isinstance(index, slice) else b"".join(found)

    def take(self, indexes: Indexes) -> Self:
        return type(self)(pick(self.parts, indexes))


@dataclasses.dataclass(frozen=True)
class Examples:
    records: Sequence[bytes]
    """A list, or a sequence that has ``take``."""
    labels: Sequence[Label | tuple[Label, ...] | None] | None = None
    """The target's values, if they are classes: a whole number or text for each record or box."""
    split_names: Sequence[str] = (DEFAULT_SPLIT,)
    splits: Indexes | None = None
    """For each record: the index of its split's name. None if there is only one."""
    sorted_label_keys: LabelKeys | None = None
    """All that is left of ``labels`` after a sort, before which they were counted."""
    values: Values | None = None
    """What the records hold, for their statistics. None if those were taken before a sort."""

    def __len__(self) -> int:
        return len(self.records)

    @property
    def label_keys(self) -> LabelKeys:
        if self.sorted_label_keys is not None:
            return self.sorted_label_keys
        return keys_of(self.labels) if self.labels else no_keys(len(self))

    def take(self, indexes: Indexes) -> Self:
        records, labels = pick(self.records, indexes), pick(self.labels, indexes)
        splits, keys = pick(self.splits, indexes), pick(self.sorted_label_keys, indexes)
        return type(self)(
            records, labels, self.split_names, splits, keys, pick(self.values, indexes)
        )

    @property
    def by_split(self) -> list[tuple[str, Indexes, "Examples"]]:
        """For each split that has any: its name, the indexes of its records, and those records."""
        if self.splits is None:
            # Cached, this would be a reference cycle, which keeps written records in memory.
            return [(self.split_names[0], np.arange(len(self)), self)]
        return self._divided

    @functools.cached_property
    def _divided(self) -> list[tuple[str, Indexes, "Examples"]]:
        members = (np.flatnonzero(self.splits == at) for at in range(len(self.split_names)))
        named = zip(self.split_names, members, strict=True)
        return [(name, indexes, self.take(indexes)) for name, indexes in named if len(indexes)]
