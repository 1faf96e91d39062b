"""Finds a key among millions, in 24 bytes for each: a sorted array of their 128-bit hashes."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shardwright.core.batch import Indexes

ABSENT = -1
_AT_ONCE = 1_000_000

_Hashes = NDArray[np.int64]


class Builder:
    """Keys are numbered from 0, in the order in which they are added."""

    def __init__(self) -> None:
        self._hashes = bytearray()

    def add(self, keys: pa.Array) -> None:
        self._hashes += _digests(keys)

    def write(self, file: IO[bytes]) -> tuple[int, int] | None:
        """Gives the numbers of the first key that comes again, and of its repeat, if any does."""
        high, low = _halves(self._hashes)
        order = np.argsort(high, kind="stable")
        for half in high, low:
            for part in _parts(order):
                file.write(half[part].tobytes())
        repeats = []
        for start in range(0, len(order), _AT_ONCE):
            file.write(order[start : start + _AT_ONCE].tobytes())
            part = order[start : start + _AT_ONCE + 1]
            same = np.flatnonzero((np.diff(high[part]) == 0) & (np.diff(low[part]) == 0))
            if len(same):
                at = same[part[same + 1].argmin()]
                repeats.append((int(part[at + 1]), int(part[at])))
        return min(repeats)[::-1] if repeats else None


class KeyIndex:
    def __init__(self, content: pa.Buffer) -> None:
        """``content`` is what a `Builder` wrote."""
        self._high, self._low, self._numbers = np.frombuffer(content, np.int64).reshape(3, -1)

    def find(self, keys: pa.Array) -> Indexes:
        """The number of each key, or `ABSENT`."""
        high, low = _halves(_digests(keys))
        found = np.full(len(keys), ABSENT)
        pending = np.argsort(high)  # In this order, the search stays in the processor's cache.
        places = np.searchsorted(self._high, high[pending])
        while len(pending):  # Repeats only where two keys share the high half.
            is_near = places < len(self._high)
            is_near[is_near] = self._high[places[is_near]] == high[pending[is_near]]
            pending, places = pending[is_near], places[is_near]
            is_hit = self._low[places] == low[pending]
            found[pending[is_hit]] = self._numbers[places[is_hit]]
            pending, places = pending[~is_hit], places[~is_hit] + 1
        return found


def _digests(keys: pa.Array) -> bytes:
    encoded = keys.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return b"".join(map(xxhash.xxh3_128_digest, encoded))


def _halves(digests: bytes | bytearray) -> tuple[_Hashes, _Hashes]:
    both = np.frombuffer(digests, np.int64)
    return both[::2], both[1::2]


def _parts(order: Indexes) -> Iterator[Indexes]:
    return (order[start : start + _AT_ONCE] for start in range(0, len(order), _AT_ONCE))
