"""Cuts the input into units of work: one range of a large file, or several whole small files."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from shardwright.sources.inputs import InputFile

# Records are a little larger than their documents. With this margin a unit fills one shard, and
# does not spill a few records into a second.
_SHARD_FILL = 0.95
# Smaller shards than this come from the writer's size cap, not from more units.
_SMALLEST_TARGET = 16_000_000
# A plan is good enough when its busiest worker has at most this much more than its share.
_TOLERANCE = 1.05
_ATTEMPTS = 6

# How a position in a file is counted: in bytes from 0, or in rows from 1.
Measure = Literal["offset", "row"]


@dataclasses.dataclass(frozen=True)
class Part:
    """The documents of a file that start in ``[start, stop)``."""

    file: InputFile
    start: int
    stop: int
    aligned: bool = True
    """Whether a document is known to start at ``start``."""
    row: int = 1
    """In a text file that was walked: the number of the row at ``start``."""
    last: bool = False
    """Whether a walk found that the file's content ends at ``stop``."""
    copy: str | None = None
    """A file with just this range, unpacked. The range then counts unpacked bytes."""
    weight: float = 1.0
    """How many stored bytes one of the range's stands for."""


@dataclasses.dataclass(frozen=True)
class Unit:
    index: int
    parts: tuple[Part, ...]

    @property
    def size(self) -> int:
        return sum(part.stop - part.start for part in self.parts)


class Piece(NamedTuple):
    """What one worker read of a unit without a break. Pieces sort in input order.

    A unit is one piece, unless the runner split it while it was being read.
    """

    unit: int
    start: int


class Place(NamedTuple):
    """Where a document was found: the key of every element of a pipeline."""

    path: str
    offset: int
    piece: Piece
    measure: Measure = "offset"


def plan(files: Sequence[InputFile], shard_size: int, workers: int) -> list[Unit]:
    """Units of at most about one shard, in input order, that keep ``workers`` equally busy."""
    total = sum(file.extent for file in files)
    target = max(shard_size * _SHARD_FILL, _SMALLEST_TARGET)
    rounds = max(1, math.ceil(total / target / workers))
    best: list[Unit] = []
    for attempt in range(_ATTEMPTS):
        units = cut(files, max(1, math.ceil(total / (workers * (rounds + attempt)))))
        if not best or _busiest(units, workers) * _TOLERANCE < _busiest(best, workers):
            best = units
        if _busiest(best, workers) <= total / workers * _TOLERANCE:
            break
    return best


def dealing_order(units: Sequence[Unit]) -> list[Unit]:
    """Largest first. Runners deal elements to workers in turn, by count and not by size."""
    return sorted(units, key=lambda unit: -unit.size)


def _busiest(units: Sequence[Unit], workers: int) -> int:
    return sum(unit.size for unit in dealing_order(units)[::workers])


def cut(files: Sequence[InputFile], target: int, unpack: bool = True) -> list[Unit]:
    """Units of about ``target`` bytes, in input order.

    The ranges of a packed file are shares of it, which `blocks.settle` unpacks. Where there is no
    folder for that, pass ``unpack=False``.
    """
    groups: list[list[Part]] = []
    for large, neighbours in itertools.groupby(files, lambda file: file.extent > target):
        if large:
            groups += ([part] for file in neighbours for part in _ranges(file, target, unpack))
        else:
            groups += _pack(list(neighbours), target)
    return [Unit(index, tuple(parts)) for index, parts in enumerate(groups)]


def _ranges(file: InputFile, target: int, unpack: bool) -> list[Part]:
    count = math.ceil(file.extent / target) if unpack or not file.packed else 1
    edges = [file.extent * index // count for index in range(count + 1)]
    return [Part(file, start, stop, start == 0) for start, stop in itertools.pairwise(edges)]


def _pack(files: Sequence[InputFile], target: int) -> list[list[Part]]:
    """Lays small files end to end. Each joins the group in which its middle falls."""
    groups: dict[int, list[Part]] = {}
    position = 0
    for file in files:
        middle = position + (file.extent - 1) // 2
        groups.setdefault(max(0, middle) // target, []).append(Part(file, 0, file.extent))
        position += file.extent
    return list(groups.values())
