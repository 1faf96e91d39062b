"""A folder of files, on a disk or in a bucket, as far as a dataset needs one."""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Protocol

from shardwright.core.errors import LockedError, ShardwrightError


def is_remote(location: str) -> bool:
    """Whether this is an address such as ``gs://bucket/name``."""
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*://", location))


def absolute(location: str) -> str:
    """The same place, named so that a worker with another working directory finds it."""
    if is_remote(location):
        return location.rstrip("/")
    return os.path.abspath(os.path.expanduser(location))


class Folder(Protocol):
    """Names are relative to the folder, and the name of a subfolder ends in a slash."""

    location: str

    def path(self, name: str) -> str:
        return f"{self.location.rstrip('/')}/{name}"

    def list(self, subfolder: str = "") -> dict[str, int]:
        """Sizes by name, one level deep. A folder that does not exist is empty."""

    def open(self, name: str) -> IO[bytes]:
        """Raises `FileNotFoundError` if there is no such file."""


class WritableFolder(Folder, Protocol):
    def create(self, name: str) -> IO[bytes]:
        """Opens a new file, and makes the subfolders that lead to it."""

    def write(self, name: str, content: bytes) -> None:
        with self.create(name) as file:
            file.write(content)

    def copy_in(self, sources: Mapping[str, str]) -> None:
        """Gives each name the content at a path of the same store, without passing it through."""

    def move(self, targets: Mapping[str, str]) -> None:
        """Renames each key to its value. A target appears whole or not at all."""

    def delete(self, names: Iterable[str]) -> None:
        """Deletes files and whole subfolders. One that is already gone is no error."""


class LocalFolder(WritableFolder):
    """Not Beam's local file system, which reads ``[`` and ``*`` in a name to delete as a glob."""

    def __init__(self, location: str) -> None:
        self.location = location

    def list(self, subfolder: str = "") -> dict[str, int]:
        sizes = {}
        with contextlib.suppress(FileNotFoundError), os.scandir(self.path(subfolder)) as entries:
            for entry in entries:
                name = entry.name + ("/" if entry.is_dir() else "")
                sizes[name] = entry.stat().st_size if entry.is_file() else 0
        return sizes

    def open(self, name: str) -> IO[bytes]:
        return open(self.path(name), "rb")

    def create(self, name: str) -> IO[bytes]:
        os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
        return open(self.path(name), "wb")

    def copy_in(self, sources: Mapping[str, str]) -> None:
        os.makedirs(self.location, exist_ok=True)
        for name, source in sources.items():
            try:
                os.link(source, self.path(name))
            except OSError:  # Some file systems have no hard links.
                shutil.copyfile(source, self.path(name))

    def move(self, targets: Mapping[str, str]) -> None:
        for source, target in targets.items():
            os.replace(self.path(source), self.path(target))

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                if name.endswith("/"):
                    shutil.rmtree(self.path(name.rstrip("/")))
                else:
                    os.remove(self.path(name))


def for_reading(location: str | os.PathLike[str]) -> Folder:
    """The folder at a path or an address."""
    location = os.path.expanduser(location)
    if is_remote(location):
        from shardwright.storage import buckets

        return buckets.folder_at(location)
    return LocalFolder(location)


@contextlib.contextmanager
def locked(location: str) -> Iterator[bool]:
    """Makes a folder on a disk and locks it, or raises `LockedError`. Gives whether it could.

    The system frees the lock when the last process that has it ends, however it ends. A new folder
    that is still empty afterwards is removed.
    """
    if is_remote(location):
        yield False
        return
    if os.path.lexists(location) and not os.path.isdir(location):
        raise ShardwrightError(f"{location} is not a folder. Name an empty or new folder.")
    new = not os.path.exists(location)
    os.makedirs(location, exist_ok=True)
    with contextlib.ExitStack() as stack:
        descriptor = os.open(location, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        held = _lock(descriptor, location)
        try:
            yield held
        finally:
            if new and os.path.isdir(location) and not os.listdir(location):
                os.rmdir(location)


def _lock(descriptor: int, location: str) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise LockedError(
            f"another build is writing to {location}. Wait for it, or name another folder."
        ) from None
    except OSError:  # Some network file systems cannot lock a folder.
        return False
    return True
