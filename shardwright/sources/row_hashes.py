"""Hashes the rows in a stretch of a file without parsing them, to find where its chunks begin."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardwright.sources.source import Source

_MODULUS = 2**64


class Mark(NamedTuple):
    """The start of a row, with sums over all rows before it."""

    offset: int
    row: int
    total: int = 0
    """Of their hashes."""
    weighted: int = 0
    """Of each hash times its offset. This tells a change of their order."""
    rank: float = 0
    """The row's own hash, for each of its bytes. A chunk begins where that is least."""

    def moved(self, first: "Mark", proven: "Mark") -> "Mark":
        """Counted from the file's start, if ``first`` of its own stretch is ``proven`` there."""
        return self._replace(
            row=self.row - first.row + proven.row,
            total=(self.total + proven.total) % _MODULUS,
            weighted=(self.weighted + proven.weighted) % _MODULUS,
        )


def between(start: Mark, stop: Mark) -> tuple[int, int, int]:
    """Identifies the rows between two marks, wherever in a file they stand."""
    total = (stop.total - start.total) % _MODULUS
    weighted = (stop.weighted - start.weighted - start.offset * total) % _MODULUS
    return stop.offset - start.offset, total, weighted


def scan(source: Source, start: int, stop: int, row: int | None, spacing: int) -> list[Mark]:
    """The first row from ``start`` on, the least one of each ``spacing``, and the end.

    The end is the first row from ``stop`` on, or that of the file. ``row`` is the number of the row
    at ``start``. Without it the first row is a guess, and no mark is given if there is none.
    """
    marks: list[Mark] = []
    total = weighted = 0
    for offset, number, rows in source.stored_rows(start, row):
        sizes = np.fromiter(map(len, rows), np.uint64, len(rows))
        offsets = sizes.cumsum() - sizes + np.uint64(offset)
        low, high = offsets.searchsorted(np.array([start, stop], np.uint64)).tolist()
        if low < len(rows) and not marks:
            marks.append(Mark(int(offsets[low]), number + low))
        if low < high:
            hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, rows[low:high]), np.uint64)
            own, ranks = offsets[low:high], hashes / sizes[low:high]
            products = hashes * own
            for at in _least_of_each(own // np.uint64(spacing), ranks):
                sums = total + int(hashes[:at].sum()), weighted + int(products[:at].sum())
                _add(marks, Mark(int(own[at]), number + low + at, *sums, float(ranks[at])), spacing)
            total, weighted = total + int(hashes.sum()), weighted + int(products.sum())
        if high < len(rows):
            return [*marks, Mark(int(offsets[high]), number + high, total, weighted)]
    return marks and [*marks, Mark(source.file.extent, 0, total, weighted)]


def _least_of_each(groups: NDArray[np.uint64], ranks: NDArray[np.float64]) -> Iterator[int]:
    edges = [0, *(1 + np.flatnonzero(groups[1:] != groups[:-1])).tolist(), len(groups)]
    return (start + int(ranks[start:stop].argmin()) for start, stop in itertools.pairwise(edges))


def _add(marks: list[Mark], new: Mark, spacing: int) -> None:
    if len(marks) == 1 or marks[-1].offset // spacing != new.offset // spacing:
        marks.append(new)
    elif new.rank < marks[-1].rank:
        marks[-1] = new
