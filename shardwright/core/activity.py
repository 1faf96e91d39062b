"""What each local worker is doing, in memory that it shares with the launcher.

A worker that is killed, or stuck in a library, can report nothing. So it notes its place before
each batch, and the launcher reads that afterwards.
"""

import contextlib
import json
import mmap
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.core.chunk import Measure

_SLOT_BYTES = 16 * 1024
# A slot starts with these 64-bit numbers, and goes on with a `Place` as JSON.
_NUMBERS = _BYTES_READ, _BEATS, _HAS_ROWS, _PLACE_LENGTH = range(4)
_PLACE_START = 8 * len(_NUMBERS)


class Place(NamedTuple):
    """Neighbouring rows of an input, by the positions of the first and the last."""

    path: str
    measure: Measure
    first: int
    last: int | None = None
    """None while the rows from ``first`` on are still being read."""
    name: str | None = None
    """For one row: its id, or its picture's file."""

    def covers(self, other: "Place") -> bool:
        if self.last is None or other.last is None:
            return self == other
        return self.path == other.path and self.first <= other.first <= other.last <= self.last

    def __str__(self) -> str:
        if self.last is None:
            return f"{self.path}: at or after {self.measure} {self.first}"
        if self.last > self.first:
            return f"{self.path}: {self.measure}s {self.first} to {self.last}"
        return f"{self.path}: {self.measure} {self.first}" + (f" ({self.name})" * bool(self.name))


class Slot:
    """That of one worker."""

    def __init__(self, memory: memoryview) -> None:
        self._numbers, self._text = memory[:_PLACE_START].cast("q"), memory[_PLACE_START:]

    @property
    def bytes_read(self) -> int:
        return self._numbers[_BYTES_READ]

    @property
    def beats(self) -> int | None:
        """A number that rises as the worker gets on with rows. None while it has no rows."""
        return self._numbers[_BEATS] if self._numbers[_HAS_ROWS] else None

    @property
    def place(self) -> Place | None:
        text = bytes(self._text[: self._numbers[_PLACE_LENGTH]])
        return Place(*json.loads(text)) if text else None

    def add_bytes(self, count: int) -> None:
        self._numbers[_BYTES_READ] += count

    def beat(self) -> None:
        self._numbers[_BEATS] += 1

    def note(self, place: Place | None) -> None:
        self._numbers[_PLACE_LENGTH] = 0  # A kill may come between any two of these lines.
        self.beat()
        self._numbers[_HAS_ROWS] = bool(place and place.last is not None)
        if place and len(text := json.dumps(place).encode()) <= len(self._text):
            self._text[: len(text)] = text
            self._numbers[_PLACE_LENGTH] = len(text)


def file_size(workers: int) -> int:
    return workers * _SLOT_BYTES


def slots(descriptor: int) -> list[Slot]:
    """Maps an open file of `file_size` zeros."""
    memory = memoryview(mmap.mmap(descriptor, 0))
    return [Slot(memory[at : at + _SLOT_BYTES]) for at in range(0, len(memory), _SLOT_BYTES)]


_own: Slot | None = None


def take(slot: Slot) -> None:
    """Makes it this process's. Without one, the functions below do nothing."""
    global _own
    _own = slot


def note(place: Place | None) -> None:
    if _own:
        _own.note(place)


def beat() -> None:
    """Tells that a slow batch is getting on."""
    if _own:
        _own.beat()


@contextlib.contextmanager
def at(place: Place) -> Iterator[None]:
    note(place)
    try:
        yield
    finally:
        note(None)
