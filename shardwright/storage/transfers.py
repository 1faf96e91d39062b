"""An object in a store as a file: one to read, and one to write."""

import contextlib
import errno
import io
import os
from typing import IO, Any

from shardwright.core.errors import ChangedError
from shardwright.storage.folders import FileInfo
from shardwright.storage.object_store import ObjectStore, PartUpload

# A request asks for at least this much, and for several times more while reading goes on in order.
# So a seek wastes little, and a long read takes few requests.
FIRST_RANGE, _GROWTH = 1024 * 1024, 4
# S3 takes up to 10,000 parts of at least 5 MiB. Ours grow, so that there is no largest file.
PART, _PARTS_OF_ONE_SIZE = 8 * 1024 * 1024, 1000


class Download(io.RawIOBase):
    """Reads one revision of an object, and goes on where a dropped connection has left it."""

    def __init__(self, store: ObjectStore, file: FileInfo, head: IO[bytes] | None = None) -> None:
        """``head`` is a response with the `FIRST_RANGE`."""
        self._store, self._file, self._position = store, file, 0
        self._response, self._range = head, FIRST_RANGE
        self._stop = min(FIRST_RANGE, file.size) if head else 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._file.size)[whence]) < 0:
            raise OSError(errno.EINVAL, "a position before the start")
        if position != self._position:
            self._drop_response()
            self._position, self._range = position, FIRST_RANGE
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._read(self._file.size), b""))

    def close(self) -> None:
        self._drop_response()
        super().close()

    def _read(self, count: int) -> bytes:
        if (count := min(count, self._file.size - self._position)) <= 0:
            return b""
        try:
            return self._store.request("read", self._file.path, lambda: self._receive(count))
        except FileNotFoundError:
            raise ChangedError.at(self._file.path) from None

    def _receive(self, count: int) -> bytes:
        file, start = self._file, self._position
        try:
            if is_new := not self._response:
                length = min(max(count, self._range), self._store.largest_download)
                self._stop = min(start + length, file.size)
                self._response = self._store.get(file.path, start, self._stop, file.revision)
            assert self._response
            if not (data := self._response.read(min(count, self._stop - start))):
                raise ChangedError.at(file.path) if is_new else ConnectionError("a short answer")
        except BaseException:
            self._drop_response()
            raise
        self._position += len(data)
        if self._position == self._stop:
            self._drop_response()
            self._range = min(self._range * _GROWTH, self._store.largest_download)
        return data

    def _drop_response(self) -> None:
        response, self._response = self._response, None
        if response:
            response.close()


class Upload(io.RawIOBase):
    """The object appears, whole, when this is closed. After any error it never does.

    A small one takes a single request.
    """

    def __init__(self, store: ObjectStore, path: str) -> None:
        self._store, self._path = store, path
        self._pending, self._size, self._sent = bytearray(), 0, 0
        self._parts: PartUpload | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError(f"the upload of {self._path} has ended")
        view = memoryview(data).cast("B") if len(data) else memoryview(b"")
        count = len(view)
        while len(view) >= (room := self._part_size - len(self._pending)):
            self._pending += view[:room]
            view = view[room:]
            try:
                self._parts = self._parts or self._store.upload(self._path)
                self._parts.send(self._take())
            except BaseException:
                self.abort()
                raise
            self._sent += 1
        self._pending += view
        self._size += count
        return count

    def close(self) -> None:
        if self.closed:
            return
        try:
            if self._parts:
                self._parts.finish(self._take())
            else:
                self._store.put(self._path, self._take())
        except BaseException:
            self.abort()
            raise
        super().close()

    def abort(self) -> None:
        """S3 would bill for the parts of an upload that is left open."""
        parts, self._parts = self._parts, None
        super().close()
        if parts:
            with contextlib.suppress(Exception):  # The error that led here says more.
                parts.abort()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.abort() if kind else self.close()

    def __del__(self) -> None:
        self.abort()

    @property
    def _part_size(self) -> int:
        return PART << self._sent // _PARTS_OF_ONE_SIZE

    def _take(self) -> bytes:
        part, self._pending = bytes(self._pending), bytearray()
        return part
