"""Files and folders, on a disk or in a bucket, behind one interface."""

import glob
import hashlib
import os
from collections.abc import Iterator
from typing import IO

from shardwright.core import checksums
from shardwright.storage import buckets, disk
from shardwright.storage.folders import FileInfo, Folder, IsWanted, OnBroken, is_remote


class Storage:
    """Reaches files by their paths or addresses.

    This class needs no Beam, and in a bucket it only opens files and lists folders, which is all
    that reading a dataset takes. Builds use its subclass, `transforms.storage.BeamStorage`.
    """

    def folder(self, location: str | os.PathLike[str]) -> Folder:
        location = os.path.expanduser(location)
        return self._in_bucket(location) if is_remote(location) else disk.LocalFolder(location)

    def open(self, path: str) -> IO[bytes]:
        """The stored bytes, whatever the name says of compression."""
        if path.startswith("/"):  # Quicker, which counts among a million small files.
            return open(path, "rb")
        parent, _, name = path.rpartition("/")
        return self.folder(parent or "/").open(name)

    def find(
        self, pattern: str, is_wanted: IsWanted, on_broken: OnBroken = None
    ) -> Iterator[FileInfo]:
        """The files that a path, a folder or a glob names, in order.

        Of the files in a folder, it gives those that ``is_wanted`` accepts. A bucket has no
        subfolders to ask about.
        """
        return disk.find(pattern, is_wanted, on_broken)

    def glob(self, pattern: str) -> list[str]:
        """The paths that match, without looking into folders."""
        return glob.glob(pattern)

    def revision(self, path: str) -> str:
        """Text that changes whenever the file's content may have."""
        return disk.revision(path)

    def digest(self, path: str) -> str:
        """Of the file's content. In a bucket, the revision already is the store's checksum."""
        if is_remote(path) or not os.path.isfile(path):
            return self.revision(path)
        with open(path, "rb") as file:
            return hashlib.file_digest(file, checksums.Checksum).hexdigest()

    def _in_bucket(self, location: str) -> Folder:
        return buckets.folder_at(location)
