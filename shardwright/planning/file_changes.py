"""Tells whether an input has changed, and reads it for that only when it may have."""

import concurrent.futures
import contextlib
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence

from shardwright.core import checksums
from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import manifest
from shardwright.storage.folders import Folder, is_remote

_CACHE = manifest.STAGING + "digests.json"
# Hashing releases the interpreter's lock, and a bucket is mostly waited for.
_THREADS = 8

Stamper = Callable[[str], str]


def take(paths: Sequence[str], stamp: Stamper) -> dict[str, str]:
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip(paths, pool.map(stamp, paths), strict=True))


def require_unchanged(stamps: Mapping[str, str], stamp: Stamper) -> None:
    def now(path: str) -> str:
        with contextlib.suppress(FileNotFoundError):
            return stamp(path)
        return "gone"

    found = take(list(stamps), now)
    if changed := [path for path in stamps if found[path] != stamps[path]]:
        raise ShardwrightError(
            f"{some(changed)} changed while it was being read, so nothing was published. "
            "Run again once it is whole."
        )


def content_digests(stamps: Mapping[str, str], root: Folder) -> dict[str, str]:
    """In a bucket the stamp is the store's own checksum. On a disk, a new stamp means a read."""
    known = _remembered(root)

    def digest(path: str) -> str:
        if is_remote(path):
            return stamps[path]
        if known.get(path, [None])[0] == stamps[path]:
            return known[path][1]
        with open(path, "rb") as file:
            return hashlib.file_digest(file, checksums.Checksum).hexdigest()

    return take(list(stamps), digest)


def remember(root: Folder, stamps: Mapping[str, str], found: Mapping[str, str]) -> None:
    root.write(_CACHE, json.dumps({path: [stamps[path], found[path]] for path in stamps}).encode())


def _remembered(root: Folder) -> dict[str, list[str]]:
    with contextlib.suppress(FileNotFoundError, ValueError), root.open(_CACHE) as file:
        return dict(json.load(file))
    return {}
