"""Files and folders, on a disk or in a bucket, behind one interface."""

import glob
import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from shardwright.core import checksums
from shardwright.core.errors import ShardwrightError
from shardwright.storage import buckets, clients, disk, search
from shardwright.storage.bucket_tree import BucketTree
from shardwright.storage.folders import (
    FileInfo,
    Folder,
    IsWanted,
    OnBroken,
    in_stores,
    is_remote,
    without_identity,
)
from shardwright.storage.object_store import ObjectStore


class Storage:
    """Reaches files by their paths or addresses. It needs no Beam.

    Builds use its subclass, `transforms.storage.BeamStorage`, which goes by a pipeline's options.
    """

    def store(self, location: str) -> ObjectStore:
        return clients.default_store(location)

    def probe(self, locations: Iterable[str]) -> None:
        """Raises unless each bucket among them exists, and may be listed."""
        for location in {_bucket_of(each): each for each in in_stores(locations)}.values():
            # Where a role may list only some prefixes, the place that is named is among them.
            prefix = search.literal_start(location)[0] if glob.has_magic(location) else location
            self.store(location).page(prefix.rstrip("/") + "/", False, None, 1)

    def folder(self, location: str | os.PathLike[str]) -> Folder:
        if is_remote(location := os.path.expanduser(location)):
            return buckets.BucketFolder(location, self.store)
        return disk.LocalFolder(location)

    def open(self, path: str, listed: FileInfo | None = None) -> IO[bytes]:
        """The file's content, whatever its name says of compression.

        With ``listed``, opening, reading or closing it raises `ChangedError` unless it is still
        that file. Without, all that is read of an object is still of one revision.
        """
        if path.startswith("/") or not is_remote(path):
            return disk.open_listed(path, listed) if listed else open(path, "rb")
        return buckets.open_object(self.store(path), path, listed)

    def find(
        self, pattern: str, is_wanted: IsWanted, on_broken: OnBroken = None
    ) -> Iterator[FileInfo]:
        """The files that a path, a folder or a glob names, in order.

        Of the files and subfolders in a folder, it takes those that ``is_wanted`` accepts.
        """
        return search.find(self._tree(pattern), os.path.expanduser(pattern), is_wanted, on_broken)

    def glob(self, pattern: str) -> list[str]:
        """The files and folders that match. A folder's path ends in a slash if ``pattern`` does."""
        found = search.match(self._tree(pattern), pattern)
        return found if pattern.endswith("/") else [path.removesuffix("/") for path in found]

    def look_up(self, paths: Sequence[str]) -> list[FileInfo | None]:
        """Each file as it is now, or None. In a bucket, many files take only a listing."""
        by_bucket: dict[str, list[str]] = {}
        for path in filter(is_remote, paths):
            by_bucket.setdefault(_bucket_of(path), []).append(path)
        found: dict[str, FileInfo | None] = {}
        for own in by_bucket.values():
            found |= zip(own, BucketTree(self.store(own[0])).look_up(own), strict=True)
        return [found[path] if path in found else disk.look_up(path) for path in paths]

    def revisions_below(self, folder: str, most: int, but: str) -> dict[str, str] | None:
        """By path, for a bucket's folder without the subfolder ``but``. None if over ``most``."""
        listed = self.store(folder).list(folder.rstrip("/") + "/", is_deep=True)
        found = (file for file in listed if not file.path.startswith(f"{but}/"))
        revisions = {file.path: file.revision for file in itertools.islice(found, most + 1)}
        return revisions if len(revisions) <= most else None

    def changed(self, listed: Sequence[FileInfo]) -> list[str]:
        """The paths of the files that are no longer as they were listed."""

        def is_unchanged(file: FileInfo, now: FileInfo | None) -> bool:
            if is_remote(file.path):
                return bool(now and now.revision == file.revision)
            return disk.is_unchanged(file, now)

        pairs = zip(listed, self.look_up([file.path for file in listed]), strict=True)
        return [file.path for file, now in pairs if not is_unchanged(file, now)]

    def revision(self, path: str) -> str:
        """Text that changes whenever the file's content may have."""
        return self.store(path).stat(path).revision if is_remote(path) else disk.revision(path)

    def has_checksum(self, path: str) -> bool:
        """Whether the file's revision has its store's own checksum of the content."""
        return is_remote(path) and self.store(path).has_checksums

    def digest(self, path: str) -> str:
        """Of the file's content. If the store has a checksum, it is that."""
        if self.has_checksum(path):
            return without_identity(self.revision(path))
        if not (is_remote(path) or os.path.isfile(path)):
            return self.revision(path)
        file: Any = self.open(path)
        with file:
            return hashlib.file_digest(file, checksums.Checksum).hexdigest()

    def _tree(self, pattern: str) -> search.Tree:
        if not is_remote(pattern):
            return disk.DiskTree()
        if glob.has_magic(_bucket_of(pattern)):
            raise ShardwrightError(f"{pattern}: a bucket's name cannot be a glob. Spell it out.")
        return BucketTree(self.store(pattern))


def _bucket_of(location: str) -> str:
    return "/".join(location.split("/", 3)[:3])
