"""A folder in a bucket. It exists only as the prefix of its objects."""

import contextlib
import gzip
import io
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any

from shardwright.core.errors import ConflictError
from shardwright.storage import transfers, whole_files
from shardwright.storage.folders import FileInfo, Folder, ReadRange
from shardwright.storage.object_store import ObjectStore, split

_BUFFER = 256 * 1024
# Such a name says itself that the content is packed.
_GZIP_SUFFIXES = (".gz", ".tgz")


def open_object(store: ObjectStore, path: str, listed: FileInfo | None = None) -> IO[bytes]:
    """See `Storage.open`."""
    file, head = (listed, None) if listed else store.get_head(path, transfers.FIRST_RANGE)
    stream: Any = io.BufferedReader(transfers.Download(store, file, head), _BUFFER)
    if file.is_gzip_encoded and not path.lower().endswith(_GZIP_SUFFIXES):
        stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))
    content: IO[bytes] = stream
    return content


def content_size(store: ObjectStore, file: FileInfo) -> int:
    """That of what `open_object` gives. A gzip stream ends with it, modulo 4 GiB."""
    if not file.is_gzip_encoded or file.path.lower().endswith(_GZIP_SUFFIXES):
        return file.size
    with transfers.Download(store, file) as stream:
        stream.seek(max(0, file.size - 4))
        return int.from_bytes(stream.readall(), "little")


class BucketFolder(Folder):
    def __init__(self, location: str, store_of: Callable[[str], ObjectStore]) -> None:
        """It asks ``store_of`` each time, since another process has another client."""
        self.location, self._store_of = location.rstrip("/"), store_of

    @property
    def _store(self) -> ObjectStore:
        return self._store_of(self.location)

    @property
    def has_conditional_writes(self) -> bool:
        return self._store.has_conditional_writes

    def at(self, subfolder: str) -> Folder:
        return BucketFolder(self.path(subfolder), self._store_of)

    def probe(self) -> None:
        """Raises unless the bucket exists and may be listed."""
        self._store.page(self.path(""), False, None, 1)

    def list(self, subfolder: str = "") -> dict[str, int]:
        store, prefix = self._store, self.path(subfolder)
        # Consoles mark a new folder with an empty object of its name.
        files = [file for file in store.list(prefix) if file.path != prefix]
        sizes = {file.path.removeprefix(prefix): file.size for file in files}
        encoded = [file for file in files if file.is_gzip_encoded]
        found = whole_files.for_each(lambda file: content_size(store, file), encoded, prefix)
        names = (file.path.removeprefix(prefix) for file in encoded)
        return sizes | dict(zip(names, found, strict=True))

    def open(self, name: str) -> IO[bytes]:
        return open_object(self._store, self.path(name))

    def read_with_revision(self, name: str) -> tuple[bytes, str]:
        store = self._store
        file, head = store.get_head(self.path(name), transfers.FIRST_RANGE)
        with transfers.Download(store, file, head) as stream:
            return stream.readall(), file.revision

    def range_reader(self) -> ReadRange:
        def read(name: str, offset: int, length: int) -> bytes:
            store, path = self._store, self.path(name)

            def whole_range() -> bytes:
                with contextlib.closing(store.get(path, offset, offset + length)) as response:
                    return response.read()

            return store.request("read", path, whole_range) if length else b""

        return read

    def create(self, name: str) -> IO[bytes]:
        upload: Any = transfers.Upload(self._store, self.path(name))
        file: IO[bytes] = upload
        return file

    def replace(self, name: str, parts: Iterable[bytes]) -> None:
        self.write_all(name, parts)

    def replace_if(self, name: str, content: bytes, revision: str | None) -> str:
        try:
            return self._store.put_if(self.path(name), content, revision)
        except (ConflictError, FileNotFoundError):
            with contextlib.suppress(FileNotFoundError):
                found, now = self.read_with_revision(name)
                if found == content:  # Our own write, whose answer was lost.
                    return now
            raise ConflictError.at(self.path(name)) from None

    def delete_if(self, name: str, revision: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            try:
                self._store.delete_if(self.path(name), revision)
            except ConflictError:
                self._store.stat(self.path(name))  # Some stores say the same of one that is gone.
                raise

    def copy_in(self, sources: Mapping[str, str]) -> None:
        store, pairs = self._store, [(self.path(name), path) for name, path in sources.items()]
        list(whole_files.for_each(lambda pair: store.copy(*pair), pairs, self.location))

    def move(self, targets: Mapping[str, str]) -> None:
        """Where the store cannot rename, the sources are deleted once all are copied."""
        store = self._store

        def is_renamed(name: str) -> bool:
            target, source = self.path(targets[name]), self.path(name)
            try:
                if store.rename(target, source):
                    return True
            except FileNotFoundError:
                if not store.has_just_retried():
                    raise FileNotFoundError(f"{source} does not exist") from None
                store.stat(target)  # The first request got through, and its answer was lost.
                return True
            store.copy(target, source)
            return False

        renamed = whole_files.for_each(is_renamed, list(targets), self.location)
        self.delete([name for name, is_gone in zip(targets, renamed, strict=True) if not is_gone])

    def delete(self, names: Iterable[str]) -> None:
        store, files, folders = self._store, list[str](), set[str]()
        for path in map(self.path, names):
            if not path.endswith("/"):
                files.append(path)
                continue
            store.abort_uploads(path)
            for key in (file.path for file in store.list(path, is_deep=True)):
                files += [] if key.endswith("/") else [key]
                ends = (at + 1 for at in range(len(path), len(key)) if key[at] == "/")
                folders.update(key[:end] for end in ends)
            folders.add(path)
        store.delete(files)
        store.delete_folders(sorted(folders, reverse=True))

    def delete_if_empty(self, subfolder: str = "") -> None:
        if split(path := self.path(subfolder))[1] and not self.list(subfolder):
            self._store.delete_folders([path])

    def abort_uploads(self) -> None:
        self._store.abort_uploads(self.path(""))
