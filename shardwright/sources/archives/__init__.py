"""Zip and tar archives, which are read in place. Nothing is unpacked under a member's name."""

import posixpath

from shardwright.core import wording
from shardwright.core.errors import ReadError

ZIP = (".zip",)
GZIPPED_TAR = (".tgz", ".tar.gz")
TAR = (".tar", *GZIPPED_TAR)
SUFFIXES = (*ZIP, *TAR)
# These have no reader here.
OTHERS = (".7z", ".rar", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")

# The largest file that is taken into memory, from an archive or from a folder.
MAX_MEMBER = 256 * 1024 * 1024
# Pictures hardly shrink. Plain bitmaps can, so a small archive is not held to this.
_MAX_RATIO = 100


def check_unpacked_size(unpacked: int, stored: int) -> None:
    if unpacked > (limit := max(MAX_MEMBER, _MAX_RATIO * stored)):
        raise ReadError(
            f"it unpacks past the limit of {wording.size(limit)} for an archive of its size. "
            "If you trust it, unpack it, and name the folder."
        )


def too_large(size: int) -> str | None:
    """The reason to reject a file of this size, if there is one."""
    if size <= MAX_MEMBER:
        return None
    return f"a file of {wording.size(size)} is past the limit of {MAX_MEMBER >> 20} MiB"


def relative(name: str) -> str:
    """A member's name without a leading ``./`` or ``/``."""
    return posixpath.normpath(f"/{name}").lstrip("/")


def stem(path: str) -> str:
    """An archive's name without its suffix."""
    name = posixpath.basename(path)
    return name[: -len(next(filter(name.lower().endswith, SUFFIXES)))]
