"""Detects changed input files, and hashes a file only if its revision has changed."""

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
# Threads help, since hashing releases the GIL and requests to a bucket mostly wait.
_THREADS = 8


def for_each(paths: Sequence[str], function: Callable[[str], str]) -> dict[str, str]:
    """What the function gives for each path, found in several threads."""
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip(paths, pool.map(function, paths), strict=True))


def require_unchanged(revisions: Mapping[str, str], revision: Callable[[str], str]) -> None:
    def now(path: str) -> str:
        with contextlib.suppress(FileNotFoundError):
            return revision(path)
        return "gone"

    found = for_each(list(revisions), now)
    if changed := [path for path in revisions if found[path] != revisions[path]]:
        raise ShardwrightError(
            f"{some(changed)} changed while it was being read, so nothing was published. "
            "Run again once it is whole."
        )


def content_digests(revisions: Mapping[str, str], root: Folder) -> dict[str, str]:
    """A digest of each file's content, by path.

    In a bucket, the revision already is the store's checksum. A local file is hashed, unless
    `remember` has cached a digest for the same revision.
    """
    known = _remembered(root)

    def digest(path: str) -> str:
        if is_remote(path):
            return revisions[path]
        if known.get(path, [None])[0] == revisions[path]:
            return known[path][1]
        with open(path, "rb") as file:
            return hashlib.file_digest(file, checksums.Checksum).hexdigest()

    return for_each(list(revisions), digest)


def remember(root: Folder, revisions: Mapping[str, str], found: Mapping[str, str]) -> None:
    """Caches each file's revision and digest for the next run's `content_digests`."""
    root.write(
        _CACHE, json.dumps({path: [revisions[path], found[path]] for path in revisions}).encode()
    )


def _remembered(root: Folder) -> dict[str, list[str]]:
    with contextlib.suppress(FileNotFoundError, ValueError), root.open(_CACHE) as file:
        return dict(json.load(file))
    return {}
