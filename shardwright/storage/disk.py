"""Files and folders on a disk."""

import concurrent.futures
import contextlib
import errno
import fcntl
import functools
import glob
import os
import pathlib
import shutil
import stat
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

from shardwright.core.errors import LockedError, ShardwrightError
from shardwright.storage.folders import (
    FileInfo,
    Folder,
    IsWanted,
    OnBroken,
    ReadRange,
    absolute,
    is_remote,
)

# How many files a range reader keeps open. A process on macOS may have only 256 in all.
MAX_OPEN_FILES = 32
# In a revision, the file's inode follows this.
INODE = " inode "
# A file system serves the syncs that wait together with one flush of the device.
_SYNCS_AT_ONCE = 16


class _OpenFile:
    """It closes once nothing refers to it, and so never under a thread that is reading it."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)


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

    def range_reader(self) -> ReadRange:
        opened = functools.lru_cache(MAX_OPEN_FILES)(lambda name: _OpenFile(self.path(name)))

        def read(name: str, offset: int, length: int) -> bytes:
            file = opened(name)
            data = os.pread(file.descriptor, length, offset)
            if data and len(data) < length:  # One call gives less than 2 GiB.
                data += os.pread(file.descriptor, length - len(data), offset + len(data))
            return data

        return read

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
        for parent in {os.path.dirname(target) for target in targets.values()} - {""}:
            os.makedirs(self.path(parent), exist_ok=True)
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

    def sync(self, names: Iterable[str]) -> None:
        paths = list(map(self.path, names))
        shares = [paths[start::_SYNCS_AT_ONCE] for start in range(min(len(paths), _SYNCS_AT_ONCE))]
        with concurrent.futures.ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            list(pool.map(_sync, shares))


def _sync(paths: Iterable[str]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some network file systems cannot sync a folder, or a file that is open for reading.
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF):
                raise OSError(error.errno, error.strerror, path) from None
        finally:
            os.close(descriptor)


def find(pattern: str, is_wanted: IsWanted, on_broken: OnBroken = None) -> Iterator[FileInfo]:
    """See `Storage.find`. A name that exists is not taken for a glob."""
    pattern = os.path.expanduser(pattern)
    for found in [pattern] if os.path.lexists(pattern) else sorted(_glob(pattern)):
        folder = absolute(found) if os.path.isdir(found) else None
        for path in _below(folder, is_wanted) if folder else [absolute(found)]:
            try:
                status = os.stat(path)
            except OSError:
                if not (on_broken and os.path.islink(path)):
                    raise
                on_broken(path)
                continue
            if not stat.S_ISREG(status.st_mode):
                raise ShardwrightError(
                    f"{path} is a pipe or a device, which cannot be read in parallel. "
                    "Save it to a file first."
                )
            yield FileInfo(path, status.st_size, status.st_mtime, folder)


def _glob(pattern: str) -> Iterator[str]:
    """As the standard library's, whose ``**`` follows a loop of links without end."""
    top, stars, rest = f"/{pattern}/".partition("/**/")
    if not stars:
        yield from (path for path in glob.glob(pattern) if not _leads_up(path))
        return
    for folder in glob.glob(f"{top[1:]}/" if top else "./"):
        yield from () if rest else [folder]
        below = _walk(folder, lambda _, name: not os.path.basename(name[:-1]).startswith("."))
        for name in "", *(name for name in below if name.endswith("/")):
            yield from _glob(glob.escape(folder + name) + (rest[:-1] or "*"))


def _below(folder: str, is_wanted: IsWanted) -> Iterator[str]:
    top, names = os.path.join(folder, ""), _walk(folder, is_wanted)
    return (top + name for name in names if name[-1] != "/" and is_wanted(folder, name))


def _walk(folder: str, is_wanted: IsWanted) -> Iterator[str]:
    """The paths from ``folder`` to all that is below it, in order. A subfolder's ends in a slash.

    It follows links, but enters each subfolder only once, and none that ``folder`` itself is in.
    """
    real = pathlib.Path(folder).resolve()
    entered, pending = {real, *real.parents}, _entries(folder, "")
    while pending:
        if (name := pending.pop()).endswith("/"):
            real = pathlib.Path(folder, name).resolve()
            if real in entered or not is_wanted(folder, name):
                continue
            entered.add(real)
            pending += _entries(folder, name)
        yield name


def _entries(folder: str, subfolder: str) -> list[str]:
    """The last one first."""
    with os.scandir(os.path.join(folder, subfolder)) as entries:
        names = [subfolder + entry.name + "/" * _is_folder(entry) for entry in entries]
    return sorted(names, reverse=True)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # DirEntry raises for a link that leads to itself.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _leads_up(path: str) -> bool:
    """Whether this is a link to a folder that it is in."""
    link = pathlib.Path(path)
    return link.is_symlink() and link.parent.resolve().is_relative_to(os.path.realpath(link))


def revision(path: str) -> str:
    """See `Storage.revision`. A copy can keep a file's mtime, but not its ctime.

    The inode tells when a link or a renamed folder leads to another file with the same times.
    """
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}{INODE}{status.st_ino}"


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
