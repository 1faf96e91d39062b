"""Streams that are read once and in order."""

import io
from collections.abc import Iterable
from typing import IO, Any

_READ = 256 * 1024


class Window:
    """Random access to the bytes ahead, over a stream that is read once and in order.

    On an object store, a seek backwards would fetch the same bytes again.
    """

    def __init__(self, stream: IO[bytes], offset: int = 0, end: int | None = None) -> None:
        """``stream`` is positioned at ``offset``. Nothing at or after ``end`` is read."""
        self._stream = stream
        self._start = offset
        self._end = end
        self._buffer = bytearray()

    def peek(self, offset: int, size: int) -> bytearray:
        """The bytes at ``offset``: fewer than ``size`` only at the end."""
        at = offset - self._start
        while len(self._buffer) < at + size:
            wanted = max(_READ, at + size - len(self._buffer))
            if self._end is not None:
                wanted = min(wanted, self._end - self._start - len(self._buffer))
            if not (data := self._stream.read(wanted)):
                break
            self._buffer += data
        return self._buffer[at : at + size]

    def release(self, offset: int) -> None:
        """Frees the bytes before ``offset``, which `peek` must already have reached."""
        del self._buffer[: offset - self._start]
        self._start = offset


class _Joined(io.RawIOBase):
    def __init__(self, parts: Iterable[bytes]) -> None:
        self._parts = filter(None, parts)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        part = self._rest or memoryview(next(self._parts, b""))
        size = min(len(part), len(buffer))
        buffer[:size], self._rest = part[:size], part[size:]
        return size


def stream_of(parts: Iterable[bytes]) -> IO[bytes]:
    """The parts as a file that is read once, in order."""
    return io.BufferedReader(_Joined(parts))
