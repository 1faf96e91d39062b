"""Downloads a chunk's small files before they are needed, since a request mostly waits."""

import collections
import concurrent.futures
import contextlib
import io
from collections.abc import Callable, Iterable
from typing import IO

from shardwright.core.chunk import InputFile
from shardwright.storage.folders import is_remote

# A larger file takes longer to convert than to ask for.
_LARGEST = 4 * 1024 * 1024
_MOST_FILES, _MOST_BYTES = 64, 32 * 1024 * 1024
_THREADS = 16


class ReadAhead:
    """`open` must be asked for the files in their order. It may skip some."""

    def __init__(
        self, files: Iterable[InputFile], open_file: Callable[[InputFile], IO[bytes]]
    ) -> None:
        self._open = open_file
        self._waiting = collections.deque(filter(_is_small_object, files))
        self._wanted = set(map(id, self._waiting))
        self._started = collections.deque[tuple[InputFile, concurrent.futures.Future[bytes]]]()
        self._pool = concurrent.futures.ThreadPoolExecutor(_THREADS)

    def open(self, file: InputFile) -> IO[bytes]:
        while id(file) in self._wanted and (self._started or self._waiting):
            self._start_more()
            next_file, content = self._started.popleft()
            if next_file is file:
                return io.BufferedReader(io.BytesIO(content.result()))
        return self._open(file)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _start_more(self) -> None:
        held = sum(file.size for file, _ in self._started)
        while self._waiting and len(self._started) < _MOST_FILES and held < _MOST_BYTES:
            file = self._waiting.popleft()
            self._started.append((file, self._pool.submit(self._content, file)))
            held += file.size

    def _content(self, file: InputFile) -> bytes:
        with contextlib.closing(self._open(file)) as stream:
            return stream.read()


def _is_small_object(file: InputFile) -> bool:
    return bool(file.listed_revision) and file.size <= _LARGEST and is_remote(file.path)
