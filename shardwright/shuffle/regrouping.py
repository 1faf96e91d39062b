"""Merges sorted files whose orders all overlap, in rounds, into files of narrow intervals.

A file in a bucket is read whole. Without this, each interval's reader would download them all.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from shardwright.shuffle import sorted_files
from shardwright.shuffle.sorted_files import Reader, SortedFile
from shardwright.storage.folders import Folder

# How many files a worker holds at once.
_MOST_MERGED = 8

# A split, and the number of one of the even intervals that its orders are divided into so far.
Key = tuple[str, int]


def fans(intervals: int) -> list[int]:
    """The fan-out of each round: how many parts it cuts an interval into.

    Their product is at least ``intervals``.
    """
    rounds = math.ceil(math.log(max(1, intervals), _MOST_MERGED))
    return [math.ceil(intervals ** (1 / rounds)) for _ in range(rounds)]


def groups(
    interval: tuple[Key, Iterable[SortedFile]], fan: int
) -> Iterator[tuple[Key, list[SortedFile]]]:
    """An interval's files in groups of ``fan``.

    `merge` writes up to ``fan`` files for each group, so the files' number and size stay about the
    same.
    """
    key, listed = interval[0], list(interval[1])
    for start in range(0, len(listed), fan):
        yield key, listed[start : start + fan]


def merge(
    folder: Folder, key: Key, files: Sequence[SortedFile], intervals: int, fan: int
) -> Iterator[tuple[Key, SortedFile]]:
    """Merges a group of files, and writes one file for each of ``fan`` parts of their interval.

    ``intervals`` is how many intervals the orders were divided into before this round.
    """
    split, number = key
    parts = sorted_files.even_intervals(intervals * fan)
    reader = Reader(folder, files, held=len(files))
    for part in range(number * fan, (number + 1) * fan):
        if tables := list(reader.slices(parts[part])):
            rows = pa.concat_tables(tables).sort_by("order")
            yield (split, part), sorted_files.write(folder, split, rows)
