"""What a search for inputs has found."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardwright.core.chunk import InputFile
from shardwright.core.errors import ChangedError
from shardwright.core.wording import some
from shardwright.sources import archives
from shardwright.storage import Storage
from shardwright.storage.folders import FileInfo

# Of the files or columns that are left out for one reason, this many are named.
MAX_LEFT_OUT_NAMED = 1000


@dataclasses.dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    warnings: list[str]
    left_out: dict[str, str]
    """The files and subfolders that were found and are not read, each with the reason."""
    left_out_counts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """How many files each reason has, if ``left_out`` has only the first of them."""
    splits: Sequence[str] = ()
    """Those into which the input comes divided. Its `Rows` then say which each is in."""

    @property
    def size(self) -> int:
        return sum(file.work for file in self.files)


def as_input(file: FileInfo, **facts: Any) -> InputFile:
    facts |= {"listed_revision": file.revision, "is_gzip_encoded": file.is_gzip_encoded}
    return InputFile(file.path, file.size, file.modified, **facts)


def as_listed(file: InputFile) -> FileInfo:
    """For `Storage.open`, so that it gives the stored bytes. A source unpacks those itself.

    Only a zip archive is left to the storage to decode, since its directory is at its end.
    """
    is_decoded = file.is_gzip_encoded and file.path.lower().endswith(archives.ZIP)
    return FileInfo(file.path, file.size, file.modified, None, file.listed_revision, is_decoded)


def require_unchanged(files: Iterable[InputFile], storage: Storage) -> None:
    """Raises unless each is still as it was listed, also if all of it has been read."""
    listed = [as_listed(file) for file in files if file.listed_revision]
    if changed := storage.changed(listed):
        raise ChangedError.at(some(changed))
