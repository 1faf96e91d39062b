"""Checks stored files against their checksums, before a build takes them for its own."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from shardwright.dataset import integrity
from shardwright.storage import Storage

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Spread(Protocol):
    """``map``, in parallel. ``sizes`` are how many bytes the function reads for each item.

    ``releases_gil`` tells that threads would run it in parallel too.
    """

    def __call__(
        self,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        sizes: Sequence[int],
        releases_gil: bool = False,
    ) -> list[_Result]: ...


class Sought(NamedTuple):
    paths: Sequence[str]
    """Where it may be."""
    bytes: int
    checksum: str


def find(files: Sequence[Sought], storage: Storage, spread: Spread) -> list[str | None]:
    """For each file: a path at which it is whole, or None."""
    sizes = [file.bytes if file.paths else 0 for file in files]
    return spread(functools.partial(_first_sound, storage), files, sizes, releases_gil=True)


def _first_sound(storage: Storage, file: Sought) -> str | None:
    for path in file.paths:
        folder, _, name = path.rpartition("/")
        if integrity.is_intact(storage.folder(folder), name, file.checksum):
            return path
    return None
