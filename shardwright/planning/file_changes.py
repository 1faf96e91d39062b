"""Detects changed input files, and hashes a file only if its revision has changed."""

import concurrent.futures
import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping

from shardwright.core import checksums
from shardwright.core.chunk import InputFile
from shardwright.core.errors import ChangedError, naming
from shardwright.core.wording import some
from shardwright.dataset import checked_json, manifest
from shardwright.dataset.checked_json import DamagedError
from shardwright.sources import registry
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions
from shardwright.storage import Storage
from shardwright.storage.folders import INODE, Folder, is_remote, without_identity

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
        return _for_each(files, self._revision)

    def require_unchanged(self, files: Iterable[InputFile]) -> None:
        """Raises unless each input still has its ``revision``."""

        def change(file: InputFile) -> str:
            with contextlib.suppress(FileNotFoundError):
                now, before = self._revision(file), file.revision or ""
                if now == before:
                    return ""
                # A bucket that is mounted as a disk may give the same file another inode.
                same_times = now.partition(INODE)[0] == before.partition(INODE)[0]
                if same_times and self._combined(file, self.storage.digest) == file.digest:
                    return ""
            return file.path

        if changed := list(filter(None, _for_each(files, change).values())):
            raise ChangedError.at(some(changed))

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

    def _revision(self, file: InputFile) -> str:
        """The sizes and times of the input's files and then, on a disk, their inodes."""
        inodes = []

        def without_inode(path: str) -> str:
            revision = self.storage.revision(path)
            inodes.append(revision.partition(INODE)[2])
            return without_identity(revision)

        rest = self._combined(file, without_inode)
        if not any(inodes):
            return rest
        return rest + INODE + checksums.Checksum(" ".join(inodes).encode()).hexdigest()[:16]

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
    known = {path: [revisions[path], found[path]] for path in revisions}
    root.write(_CACHE, checked_json.to_bytes(known))


def cache_warnings(root: Folder) -> list[str]:
    """One if what `remember` wrote is missing or damaged."""
    try:
        content = checked_json.load(root, _CACHE)
        # The first release wrote no checksum, but only a list for each path.
        if checked_json.matches(content) or all(type(each) is list for each in content.values()):
            return []
        raise checked_json.damaged(root, _CACHE)
    except DamagedError as error:
        return [f"{error}, so each input is hashed again."]


def _remembered(root: Folder) -> dict[str, list[str]]:
    with contextlib.suppress(DamagedError):
        return checked_json.read(root, _CACHE)
    return {}
