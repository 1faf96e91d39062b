"""Tells pictures from the other files in a folder by their names, and counts the others."""

import collections
import re

from shardwright.sources.listing import MAX_LEFT_OUT_NAMED

# In the order in which WebDataset members are preferred. Some of the last ones are only there to be
# rejected with advice, since passing over an iPhone's pictures would be a surprise.
SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".jpe", ".jfif"),
    *(".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".heic", ".heif", ".jxl"),
)
EMPTY = "empty"
_HIDDEN = "hidden"
_OF_THE_SYSTEM = "left there by macOS, Windows or a NAS"
_SYSTEM_NAME = re.compile(
    r"/(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$|@eaDir/|\$RECYCLE\.BIN/)", re.IGNORECASE
)
# Names that end in a number or a hash would each be a kind of their own.
_MOST_KINDS = 20


def clutter(name: str) -> str | None:
    """Why a relative path is none of the user's data, if it is not. A folder's ends in a slash."""
    if _SYSTEM_NAME.search(path := f"/{name}"):
        return _OF_THE_SYSTEM
    return _HIDDEN if "/." in path else None


def is_picture(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


class PassedOver:
    """The files that are not read. All are counted, and the first of each kind are named."""

    def __init__(self) -> None:
        self.named: dict[str, str] = {}
        self.counts = collections.Counter[str]()

    def add(self, path: str, reason: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= MAX_LEFT_OUT_NAMED:
            self.named[path] = reason

    def add_other_kind(self, path: str, wanted: str) -> None:
        """``wanted`` is what the file is not, such as "a picture"."""
        _, dot, suffix = path.rpartition("/")[2].rpartition(".")
        reason = f"not {wanted} ({dot + suffix.lower() if dot else 'no suffix'})"
        is_listed = reason in self.counts or len(self.counts) < _MOST_KINDS
        self.add(path, reason if is_listed else f"not {wanted} (other suffixes)")
