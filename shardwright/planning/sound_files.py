"""Checks stored files against their checksums, before a build takes them for its own."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from shardwright.core import checksums
from shardwright.storage import Storage

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Spread(Protocol):
    """``map``, in parallel. ``sizes`` are how many bytes the function reads for each item."""

    def __call__(
        self, function: Callable[[_Item], _Result], items: Sequence[_Item], sizes: Sequence[int]
    ) -> list[_Result]: ...


class Sought(NamedTuple):
    paths: Sequence[str]
    """Where it may be."""
    bytes: int
    checksum: str


def find(files: Sequence[Sought], storage: Storage, spread: Spread) -> list[str | None]:
    """For each file: a path at which it is whole, or None."""
    sizes = [file.bytes if file.paths else 0 for file in files]
    return spread(functools.partial(_first_sound, storage), files, sizes)


def _first_sound(storage: Storage, file: Sought) -> str | None:
    for path in file.paths:
        with contextlib.suppress(OSError), storage.open(path) as opened:
            stream: Any = opened
            if hashlib.file_digest(stream, checksums.Checksum).hexdigest() == file.checksum:
                return path
    return None
