"""Reads many small files, each of them whole."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TypeVar

from shardwright.storage.folders import is_remote

_THREADS = 16
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def read(paths: Sequence[str], opener: Callable[[str], IO[bytes]]) -> Iterator[bytes]:
    def content(path: str) -> bytes:
        with contextlib.closing(opener(path)) as file:
            return file.read()

    return for_each(content, paths, paths[0] if paths else "")


def for_each(
    function: Callable[[_Item], _Result], items: Sequence[_Item], location: str
) -> Iterator[_Result]:
    """`map`, in several threads if the files are in a bucket, where requests mostly wait."""
    if len(items) < 2 or not is_remote(location):
        return map(function, items)
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        return iter(list(pool.map(function, items)))
