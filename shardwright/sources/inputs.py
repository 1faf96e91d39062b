"""From what the user typed to the files that a build reads."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import IO

from shardwright.core.errors import ShardwrightError
from shardwright.storage import Storage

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


def match(patterns: Iterable[str], suffixes: tuple[str, ...], storage: Storage) -> list[InputFile]:
    """The files that ``patterns`` name, in order. In a folder, those with one of ``suffixes``."""

    def is_wanted(name: str) -> bool:
        hidden = any(part.startswith(".") for part in name.split("/"))
        return not hidden and name.lower().endswith(suffixes)

    files = []
    for pattern in patterns:
        if not (matched := [InputFile(*found) for found in storage.find(pattern, is_wanted)]):
            raise ShardwrightError(
                f"{pattern} matches nothing. Name a file, a glob, "
                f"or a folder with files such as *{suffixes[0]}."
            )
        files += matched
    return distinct(files)


def distinct(files: Iterable[InputFile]) -> list[InputFile]:
    """Each file once, where it first stands, however many patterns or links lead to it."""
    first: dict[str, InputFile] = {}
    for file in files:
        first.setdefault(os.path.realpath(file.path) if file.path[0] == "/" else file.path, file)
    return list(first.values())
