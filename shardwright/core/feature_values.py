"""The values of some records, feature by feature, as their statistics take them."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from shardwright.core.batch import Indexes, pick


class Column(NamedTuple):
    present: int
    """How many records have the feature."""
    items: Any
    """All their values, in any order: a NumPy array of int64 or float32, or else byte strings in a
    list or an Arrow array."""


class Values(Protocol):
    def __len__(self) -> int:
        """The number of records."""

    def take(self, indexes: Indexes) -> Self: ...

    def columns(self) -> Iterator[tuple[str, Column]]: ...


@dataclasses.dataclass(frozen=True)
class DictValues:
    """Of rows whose values are int, float, bytes, or lists of one of these."""

    rows: Sequence[Mapping[str, Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indexes: Indexes) -> Self:
        return type(self)(pick(self.rows, indexes))

    def columns(self) -> Iterator[tuple[str, Column]]:
        for name in set[str]().union(*self.rows):
            items = [row[name] for row in self.rows if name in row]
            present = len(items)
            if any(issubclass(kind, list) for kind in set(map(type, items))):
                lists = (item if isinstance(item, list) else [item] for item in items)
                items = list(itertools.chain.from_iterable(lists))
            if not items or isinstance(items[0], bytes):
                yield name, Column(present, items)
            else:
                dtype = np.int64 if isinstance(items[0], int) else np.float32
                yield name, Column(present, np.array(items, dtype))
