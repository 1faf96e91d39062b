"""Walks a file once, so that all workers can read it from boundaries that are known.

A stream that can only be read from its start, such as gzip, is unpacked on the way.
"""

import contextlib
import dataclasses
import io
import itertools
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from shardwright.core.chunk import Part, Unit
from shardwright.storage.folders import Folder


class Block(NamedTuple):
    """Whole rows or documents of a file's content."""

    offset: int
    data: bytes | bytearray
    row: int = 1
    """The number of its first row."""


def by_file(units: Sequence[Unit]) -> list[list[Unit]]:
    """The ranges of each large file together, and every other unit by itself."""
    return [list(group) for _, group in itertools.groupby(units, lambda unit: unit.parts[0].file)]


def settle(
    units: Sequence[Unit],
    blocks: Iterable[Block],
    unpacking: tuple[Callable[[], int], Folder] | None = None,
) -> Iterator[Unit]:
    """Moves the edges of the ranges of one file, given in order, onto the edges of its blocks.

    For a packed file, ``unpacking`` tells how many stored bytes have been read, and is the folder
    in which each range gets a copy of its content. A range that no block starts in is left out.
    """
    remaining = iter(blocks)
    block = next(remaining, None)
    for unit in units:
        [planned], first = unit.parts, block
        if first is None:
            if unit is units[0]:  # The tiling needs a reader to say that the file is empty.
                yield Unit(unit.index, (Part(planned.file, 0, planned.file.extent),))
            return
        name, stop = f"{uuid.uuid4().hex}.part", first.offset
        with contextlib.ExitStack() as stack:
            copy = stack.enter_context(unpacking[1].create(name)) if unpacking else None
            while block and (
                unit is units[-1] or (unpacking[0]() if unpacking else stop) <= planned.stop
            ):
                stop = block.offset + len(block.data)
                if copy:
                    copy.write(block.data)
                block = next(remaining, None)
        if stop > first.offset:
            part = Part(planned.file, first.offset, stop, row=first.row, last=block is None)
            if unpacking:
                weight = unit.size / (stop - first.offset)
                part = dataclasses.replace(part, copy=unpacking[1].path(name), weight=weight)
            yield Unit(unit.index, (part,))


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(chunk), len(buffer))
        buffer[:size], self._rest = chunk[:size], chunk[size:]
        return size


def stream_of(chunks: Iterable[bytes]) -> IO[bytes]:
    """The chunks as a file that is read once, in order."""
    return io.BufferedReader(_Chunks(chunks))
