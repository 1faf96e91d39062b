"""Files and folders on a disk."""

import contextlib
import fcntl
import glob
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO

from shardwright.core.errors import LockedError, ShardwrightError
from shardwright.storage.folders import FileInfo, Folder, absolute, is_remote


class LocalFolder(Folder):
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

    def delete_if_empty(self, subfolder: str = "") -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self.path(subfolder))


def find(pattern: str, is_wanted: Callable[[str], bool]) -> Iterator[FileInfo]:
    """See `Storage.find`. A name that exists is not taken for a glob."""
    pattern = os.path.expanduser(pattern)
    exists = os.path.lexists(pattern)
    for found in [pattern] if exists else sorted(glob.glob(pattern, recursive=True)):
        for path in _below(found, is_wanted) if os.path.isdir(found) else [found]:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise ShardwrightError(
                    f"{path} is a pipe or a device, which cannot be read in parallel. "
                    "Save it to a file first."
                )
            yield FileInfo(
                absolute(path), status.st_size, status.st_mtime, is_in_folder=path != found
            )


def _below(folder: str, is_wanted: Callable[[str], bool]) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error  # os.walk would pass over a subfolder that it cannot list.

    walk = os.walk(folder, onerror=refuse, followlinks=True)
    paths = (os.path.join(parent, name) for parent, _, names in walk for name in names)
    return sorted(path for path in paths if is_wanted(os.path.relpath(path, folder)))


def revision(path: str) -> str:
    """See `Storage.revision`. A copy can keep a file's mtime, but not its ctime."""
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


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
