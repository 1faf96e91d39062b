"""Which split a record belongs to. Users rely on this from release to release: never change it."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np
import xxhash
from numpy.typing import NDArray

DEFAULT_SPLIT = "train"


def assign(keys: Iterable[str], shares: Mapping[str, float]) -> NDArray[np.intp]:
    """For each key, the index of its split in ``sorted(shares)``.

    The splits divide the range of the hash in the order of their names, so that the order in
    which they were typed does not matter.
    """
    ends = list(itertools.accumulate(shares[name] for name in sorted(shares)))
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, keys)), np.uint64)
    return np.searchsorted(np.divide(ends[:-1], ends[-1]), hashes / 2.0**64, side="right")
