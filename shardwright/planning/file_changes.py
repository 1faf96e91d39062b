"""Detects changed input files, and hashes a file only if its revision has changed."""

import concurrent.futures
import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping

from shardwright.core import checksums
from shardwright.core.chunk import InputFile
from shardwright.core.errors import ShardwrightError, naming
from shardwright.core.wording import some
from shardwright.dataset import manifest
from shardwright.sources import registry
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions
from shardwright.storage import Storage
from shardwright.storage.folders import Folder, is_remote

_CACHE = manifest.STAGING + "digests.json"
# Threads help, since hashing releases the GIL and requests to a bucket mostly wait.
_THREADS = 8


@dataclasses.dataclass(frozen=True)
class Watcher:
    """An input is its own file, or else its `Source.digest`, and its `Reader.side_files`."""

    storage: Storage
    options: ReadOptions

    def revisions(self, files: Iterable[InputFile]) -> dict[str, str]:
        """By path: text that changes whenever the input's content may have."""
        return _for_each(files, lambda file: self._combined(file, self.storage.revision))

    def require_unchanged(self, files: Iterable[InputFile]) -> None:
        """Raises unless each input still has its ``revision``."""

        def change(file: InputFile) -> str:
            with contextlib.suppress(FileNotFoundError):
                if self._combined(file, self.storage.revision) == file.revision:
                    return ""
            return file.path

        if changed := list(filter(None, _for_each(files, change).values())):
            raise ShardwrightError(
                f"{some(changed)} changed while it was being read, so nothing was published. "
                "Run again once it is whole."
            )

    def digests(
        self, files: Iterable[InputFile], revisions: Mapping[str, str], root: Folder
    ) -> dict[str, str]:
        """A digest of each input's content, by path.

        An input is hashed, unless `remember` has cached a digest for the same revision.
        """
        known = _remembered(root)

        def digest(file: InputFile) -> str:
            if is_remote(file.path) and not (file.members or self.options.image_path):
                return revisions[file.path]
            if known.get(file.path, [None])[0] == revisions[file.path]:
                return known[file.path][1]
            return self._combined(file, self.storage.digest)

        return _for_each(files, digest)

    def _combined(self, file: InputFile, describe: Callable[[str], str]) -> str:
        """For a plain file, just what ``describe`` says of it. It does not depend on a folder."""
        if file.is_stored:
            own = describe(file.path) + (file.split or "")
        else:
            source = registry.by_name(file, self.options.format)
            with naming(file.path):
                own = source.digest(file) if source else ""
        if not (file.members or self.options.image_path):
            return own
        checksum = checksums.Checksum(own.encode())
        if members := file.members:
            checksum.update(json.dumps([members.pages, members.levels], sort_keys=True).encode())
        for path in Reader(self.options, self.storage.open).side_files(file):
            try:
                checksum.update(f"{describe(path)}\n".encode())
            except (FileNotFoundError, NotADirectoryError):
                checksum.update(b"missing\n")
        return checksum.hexdigest()


def _for_each(files: Iterable[InputFile], function: Callable[[InputFile], str]) -> dict[str, str]:
    """What the function gives for each input, by its path. It is found in several threads."""
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        return dict(pool.map(lambda file: (file.path, function(file)), files))


def remember(root: Folder, revisions: Mapping[str, str], found: Mapping[str, str]) -> None:
    """Caches each file's revision and digest for the next run's `Watcher.digests`."""
    root.write(
        _CACHE, json.dumps({path: [revisions[path], found[path]] for path in revisions}).encode()
    )


def _remembered(root: Folder) -> dict[str, list[str]]:
    with contextlib.suppress(FileNotFoundError, ValueError), root.open(_CACHE) as file:
        return dict(json.load(file))
    return {}
