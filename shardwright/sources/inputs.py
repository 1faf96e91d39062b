"""From what the user typed to the files that a build reads."""

import dataclasses
import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from shardwright.core.errors import ShardwrightError
from shardwright.storage.folders import absolute

Opener = Callable[[str], IO[bytes]]


@dataclasses.dataclass(frozen=True)
class InputFile:
    path: str
    size: int
    modified: float = 0.0
    head: int | None = None
    """Under ``--limit``: how many bytes of the (unpacked) content to read."""
    last: int | None = None
    """Under ``--limit``, in a table: the position of the last row to take from those bytes."""
    collection: str | None = None
    """In a ``mongodump`` archive: the ``database.collection`` that is the file's content."""

    @property
    def gzipped(self) -> bool:
        # By name, since gzip's signature is also the length of a 560 kB document.
        return self.path.lower().endswith(".gz")

    @property
    def packed(self) -> bool:
        """Whether the content can only be read from its start."""
        return self.gzipped or self.collection is not None

    @property
    def extent(self) -> int:
        """How many of the stored bytes are read, as far as that is known beforehand."""
        return self.size if self.head is None else min(self.size, self.head)


def is_wanted(name: str, suffixes: tuple[str, ...]) -> bool:
    """Whether a file found at ``name`` below an input folder is an input."""
    hidden = any(part.startswith(".") for part in name.split("/"))
    return not hidden and name.lower().endswith(suffixes)


def match(
    patterns: Iterable[str],
    suffixes: tuple[str, ...],
    finder: Callable[[str, tuple[str, ...]], Iterable[InputFile]],
) -> list[InputFile]:
    """What ``finder`` makes of each pattern, in order. Each must name some file."""
    files = []
    for pattern in patterns:
        if not (matched := list(finder(pattern, suffixes))):
            raise ShardwrightError(
                f"{pattern} matches nothing. Name a file, a glob, "
                f"or a folder with files such as *{suffixes[0]}."
            )
        files += matched
    return distinct(files)


def match_local(pattern: str, suffixes: tuple[str, ...]) -> Iterator[InputFile]:
    """The files that a path, a folder or a glob names. A name that exists is not a glob."""
    pattern = os.path.expanduser(pattern)
    exists = os.path.lexists(pattern)
    for found in [pattern] if exists else sorted(glob.glob(pattern, recursive=True)):
        for path in _below(found, suffixes) if os.path.isdir(found) else [found]:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise ShardwrightError(
                    f"{path} is a pipe or a device, which cannot be read in ranges. "
                    "Save it to a file first."
                )
            yield InputFile(absolute(path), status.st_size, status.st_mtime)


def _below(folder: str, suffixes: tuple[str, ...]) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error  # os.walk would pass over a subfolder that it cannot list.

    walk = os.walk(folder, onerror=refuse, followlinks=True)
    paths = (os.path.join(parent, name) for parent, _, names in walk for name in names)
    return sorted(path for path in paths if is_wanted(os.path.relpath(path, folder), suffixes))


def distinct(files: Iterable[InputFile]) -> list[InputFile]:
    """Each file once, where it first stands, however many patterns or links lead to it."""
    first: dict[str, InputFile] = {}
    for file in files:
        first.setdefault(os.path.realpath(file.path) if file.path[0] == "/" else file.path, file)
    return list(first.values())
