"""Walks a tar archive, gzipped or not, and notices one that is damaged or cut short."""

import tarfile
from collections.abc import Iterator
from typing import IO, Any

from shardwright.core.errors import ReadError
from shardwright.sources import archives
from shardwright.tfrecord.compression import decompressed

_GZIP = b"\x1f\x8b\x08"
_SKIP = 1024 * 1024


class Tar:
    """The unpacked bytes of an archive. A gzipped one can go back only into its last read."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        stream.seek(0)
        self.is_gzipped = stream.read(len(_GZIP)) == _GZIP
        stream.seek(0)
        self._stream = decompressed(stream, "gzip" if self.is_gzipped else "none")
        self._size, self._position = size, 0
        self._last = self._again = b""

    def headers(self, start: int = 0) -> Iterator[tarfile.TarInfo]:
        """From the one at ``start``. Archives that were joined end to end read as one."""
        offset: int | None = start
        while offset is not None:
            self.seek(offset)
            try:
                file: Any = self
                with tarfile.TarFile(fileobj=file, encoding="utf-8") as archive:
                    while header := archive.next():
                        archive.members.clear()  # type: ignore[attr-defined]  # It keeps them all.
                        archives.check_unpacked_size(header.offset_data + header.size, self._size)
                        yield header
                        offset = archive.offset
            except tarfile.TarError:
                raise self._damaged(offset) from None
            offset = self._after_end_mark(archive.offset)

    def content(self, offset: int, size: int) -> bytes:
        self.seek(offset)
        if len(data := self.read(size)) < size:
            raise self._damaged(offset)
        return data

    def _after_end_mark(self, offset: int) -> int | None:
        """`tarfile` takes a damaged or missing header for the end, so the mark is checked here."""
        block = self._last if self._position > offset else b""
        if block != bytes(tarfile.BLOCKSIZE):
            raise self._damaged(offset)
        while block and not block.strip(b"\0"):
            offset, block = self._position, self.read(tarfile.BLOCKSIZE)
        return offset if block else None

    def _damaged(self, offset: int) -> ReadError:
        kind = "damaged or cut short" if offset else "damaged, or is no tar archive"
        return ReadError(f"offset {offset}: the archive is {kind}. Fetch or pack it again.")

    # What `tarfile` needs of a file.

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        if not 0 <= size <= archives.MAX_MEMBER:  # A header says how long its extensions are.
            raise self._damaged(self._position)
        archives.check_unpacked_size(self._position, self._size)
        again, self._again = self._again[:size], self._again[size:]
        self._last = again + self._stream.read(size - len(again))
        self._position += len(self._last)
        return self._last

    def seek(self, offset: int) -> None:
        if not self.is_gzipped:
            self._position = self._stream.seek(offset)
        elif (back := self._position - offset) > 0:
            if back > len(self._last):
                raise self._damaged(offset)
            self._position, self._again, self._last = offset, self._last[-back:], b""
        while self._position < offset and self.read(min(_SKIP, offset - self._position)):
            pass
