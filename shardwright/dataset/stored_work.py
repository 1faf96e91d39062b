"""What a run has finished, stored in its staging folder so that the next run can resume.

An *entry* is one small file, written after the files that it names. It has their checksums, and its
first line is the checksum of the rest. So whatever a kill has cut short, or has been damaged since,
is noticed and done again.
"""

import io
import json
from collections.abc import Iterable, Mapping
from typing import IO, Any, NamedTuple

from shardwright.core import checksums
from shardwright.core.errors import StoreError
from shardwright.storage.folders import Folder

_SUFFIX = ".stored"
# The entry that says which build the others are of.
BUILD = "build"
# Those of the passes over the whole input that come before any chunk is converted.
SCHEMA, STRATIFIED = "schema", "stratified"
# The start of the names of chunks' entries, and of the lists of `opened_files`.
CHUNK, OPENED = "chunk-", "opened-"


class StoredFile(NamedTuple):
    name: str
    bytes: int
    checksum: str
    is_scratch: bool = False
    """Whether it is in the run's scratch folder, and not in its staging folder."""


class Entry(NamedTuple):
    content: Any
    files: list[StoredFile]


class ChecksummedFile(io.RawIOBase):
    """A new file that can describe what was written to it."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._name, self._size, self._checksum = name, 0, checksums.Checksum()
        self._file: IO[bytes] = folder.create(name)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._checksum.update(data)
        self._size += (count := self._file.write(data))
        return count

    def close(self) -> None:
        super().close()
        if file := vars(self).pop("_file", None):
            file.close()

    def described(self, is_scratch: bool = False) -> StoredFile:
        return StoredFile(self._name, self._size, self._checksum.hexdigest(), is_scratch)


def file_name(name: str) -> str:
    return name + _SUFFIX


def names(listing: Mapping[str, int]) -> list[str]:
    """Those of the entries in a staging folder."""
    return sorted(name.removesuffix(_SUFFIX) for name in listing if name.endswith(_SUFFIX))


def is_work(name: str) -> bool:
    """Whether the entry spares a later run anything."""
    return name != BUILD and not name.startswith(OPENED)


def write(staging: Folder, name: str, content: Any, files: Iterable[StoredFile] = ()) -> None:
    text = json.dumps([content, list(files)]).encode()
    staging.write(file_name(name), _checksum(name, text) + b"\n" + text)


def read(staging: Folder, name: str) -> Entry | None:
    """None if it is missing or damaged."""
    try:
        with staging.open(file_name(name)) as file:
            checksum, _, text = file.read().partition(b"\n")
    except (OSError, StoreError):
        return None
    if checksum != _checksum(name, text):
        return None
    content, files = json.loads(text)
    return Entry(content, [StoredFile(*file) for file in files])


def _checksum(name: str, text: bytes) -> bytes:
    return checksums.Checksum(name.encode() + text).hexdigest().encode()
