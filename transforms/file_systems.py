"""Any other file system of Beam's, such as ``hdfs://`` or ``azfs://``, as an `ObjectStore`."""

import contextlib
import io
import re
from collections.abc import Sequence
from typing import IO, Any

from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileSystem

from shardwright.core.errors import ChangedError
from shardwright.storage.folders import FileInfo
from shardwright.storage.object_store import ObjectStore, Page, PartUpload, retried
from shardwright.storage.refusals import Refusal

_AS_STORED = CompressionTypes.UNCOMPRESSED


class FileSystemStore(ObjectStore):
    """A revision is the size and the time. Beam's clients do their own retrying."""

    largest_download = 16 * 1024 * 1024  # As much as Beam reads ahead.
    has_conditional_writes = has_checksums = False

    def __init__(self, system: FileSystem) -> None:
        self._system = system

    def refusal(self, error: Exception) -> Refusal:
        while isinstance(error, BeamIOError) and error.exception_details:
            error = next(iter(error.exception_details.values()))
        return Refusal(None, type(error).__name__, str(error))

    @retried("list")
    def page(self, prefix: str, is_deep: bool, token: str | None, most: int = 1000) -> Page:
        """Beam's globs have no escape, so the pattern ends before any wildcard in the name."""
        start = re.split(r"[*?\[]", prefix)[0]
        folder = start[: start.rfind("/") + 1]
        if self._system.has_dirs() and not self._system.exists(folder):
            return Page([], None)
        found = {}
        for file in map(_info, self._system.match([start + "**"])[0].metadata_list):
            if file.path.startswith(prefix):
                cut = 0 if is_deep else file.path.find("/", len(prefix)) + 1
                file = FileInfo(file.path[:cut], 0, 0) if cut else file
                found[file.path] = file
        return Page(list(found.values()), None)

    @retried("read")
    def stat(self, path: str) -> FileInfo:
        if self._system.has_dirs() and self.page(path + "/", False, None).files:
            raise FileNotFoundError(f"{path} is a folder")
        if not self._system.exists(path):
            raise FileNotFoundError(f"{path} does not exist")
        return _info(self._system.metadata(path))._replace(path=path)

    def get(self, path: str, start: int, stop: int, revision: str = "") -> IO[bytes]:
        file = self.stat(path)
        if revision and file.revision != revision:
            raise ChangedError.at(path)
        with contextlib.closing(self._system.open(path, compression_type=_AS_STORED)) as stream:
            stream.seek(start)
            return io.BytesIO(stream.read(max(0, min(stop, file.size) - start)))

    def put(self, path: str, content: bytes) -> None:
        self.upload(path).finish(content)

    @retried("write")
    def upload(self, path: str) -> PartUpload:
        return _Upload(self, path, self._system.create(path, compression_type=_AS_STORED))

    @retried("write")
    def copy(self, target: str, source: str) -> None:
        self.stat(source)
        self._make_room(target)
        self._system.copy([source], [target])

    @retried("write")
    def rename(self, target: str, source: str) -> bool:
        self.stat(source)
        self._make_room(target)
        self._system.rename([source], [target])
        return True

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            self._delete(path)

    def delete_folders(self, paths: Sequence[str]) -> None:
        """With its slash, Beam would take a folder's name for that of its content."""
        if self._system.has_dirs():
            self.delete([path.removesuffix("/") for path in paths])

    @retried("delete")
    def _delete(self, path: str) -> None:
        if re.search(r"[*?\[]", path):
            raise ValueError("Beam would read *, ? or [ as a glob")
        if self._system.exists(path):
            self._system.delete([path])

    def _make_room(self, target: str) -> None:
        """HDFS makes no folder for a file that is moved, and replaces none."""
        if self._system.has_dirs():
            self._delete(target)
            if not self._system.exists(parent := target.rpartition("/")[0]):
                self._system.mkdirs(parent)


class _Upload:
    def __init__(self, store: ObjectStore, path: str, stream: IO[bytes]) -> None:
        self._store, self._path, self._stream = store, path, stream

    def send(self, part: bytes) -> None:
        self._store.request("write", self._path, lambda: self._stream.write(part))

    def finish(self, last: bytes) -> None:
        self.send(last)
        self._store.request("write", self._path, self._stream.close)

    def abort(self) -> None:
        self._stream.close()
        self._store.delete([self._path])


def _info(file: Any) -> FileInfo:
    size, modified = file.size_in_bytes, file.last_updated_in_seconds
    return FileInfo(file.path, size, modified, revision=f"{size}:{modified}")
