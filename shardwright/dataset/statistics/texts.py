"""The commonest values of a feature of text, by the mergeable sketch of Misra and Gries."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from shardwright.dataset.statistics.histogram import Integers

# Up to this many distinct values, all are counted exactly.
MOST_VALUES = 10_000
# In bytes. A longer value is prose or data, and no category. It is not counted.
LONGEST_VALUE = 512


@dataclasses.dataclass(frozen=True, eq=False)
class Texts:
    values: Sequence[str]
    counts: Integers
    """How often each value has come since it was last dropped."""
    credits: Integers
    """Its count, less what it has paid for its place. It is dropped when this runs out."""
    error: int
    """How often a value can have come beyond its count, or without being listed.

    All values pay at once, so this is at most one in `MOST_VALUES` of all that came.
    """

    @classmethod
    def of(cls, items: Iterable[bytes]) -> Self | None:
        """None unless all are UTF-8."""
        counted = collections.Counter(items)
        try:
            texts = list(map(bytes.decode, counted))
        except UnicodeDecodeError:
            return None
        is_short = [len(value) <= LONGEST_VALUE for value in counted]
        counts = np.fromiter(itertools.compress(counted.values(), is_short), np.int64)
        return cls.counted(_picker(list(itertools.compress(texts, is_short))), counts)

    @classmethod
    def counted(
        cls,
        values_at: Callable[[Integers], Sequence[str]],
        counts: Integers,
        credits: Integers | None = None,
        error: int = 0,
    ) -> Self:
        """Of distinct values. ``values_at`` is asked only for those that keep their place."""
        credits = counts if credits is None else credits
        price = int(np.sort(credits)[-MOST_VALUES - 1]) if len(credits) > MOST_VALUES else 0
        kept = np.flatnonzero(credits > price)
        return cls(values_at(kept), counts[kept], credits[kept] - price, error + price)

    def plus(self, other: Self) -> Self:
        places = dict(zip(self.values, itertools.count()))
        theirs = np.fromiter(map(places.get, other.values, itertools.repeat(-1)), np.int64)
        is_new = theirs < 0
        values = [*self.values, *itertools.compress(other.values, is_new.tolist())]
        theirs[is_new] = np.arange(len(self.values), len(values))
        sums = np.zeros((2, len(values)), np.int64)
        sums[:, : len(self.values)] = self.counts, self.credits
        sums[:, theirs] += other.counts, other.credits
        return self.counted(_picker(values), sums[0], sums[1], self.error + other.error)

    @property
    def commonest(self) -> list[tuple[str, int]]:
        pairs = zip(self.values, self.counts.tolist(), strict=True)
        return sorted(pairs, key=lambda pair: (-pair[1], pair[0]))

    def to_json(self) -> dict[str, Any]:
        order = sorted(range(len(self.values)), key=self.values.__getitem__)
        return {
            "values": list(map(self.values.__getitem__, order)),
            "counts": self.counts[order].tolist(),
            "credits": self.credits[order].tolist() if self.error else None,
            "error": self.error,
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        counts, credits = content["counts"], content["credits"] or content["counts"]
        arrays = np.array(counts, np.int64), np.array(credits, np.int64)
        return cls(content["values"], *arrays, content["error"])


def _picker(values: list[str]) -> Callable[[Integers], list[str]]:
    return lambda at: values if len(at) == len(values) else [values[i] for i in at.tolist()]
