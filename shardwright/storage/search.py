"""Finds the files that a path, a folder or a glob names. It is the same for disks and buckets."""

import fnmatch
import glob
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from shardwright.storage.folders import FileInfo, IsWanted, OnBroken, absolute, is_remote


class Tree(Protocol):
    """The folders and files of one store. A folder's path ends in a slash, or is empty."""

    def exists(self, path: str) -> list[str]:
        """Of ``path`` as a file and as a folder, those that are there. A bucket can have both."""

    def entries(self, folder: str, start: str = "") -> list[str]:
        """The names in a folder. Those that do not begin with ``start`` may be left out."""

    def expect(self, folders: Sequence[str], is_deep: bool) -> None:
        """Hears that these folders are about to be listed and, if deep, all below them."""

    def first_visits(self, top: str) -> Callable[[str], bool]:
        """Tells whether a folder is new to a walk from ``top``, whatever link has led to it."""

    def leads_up(self, path: str) -> bool:
        """Whether this is a link to a folder that it is in."""

    def describe(self, path: str, on_broken: OnBroken) -> FileInfo | None:
        """For a file that was seen to exist. None if ``on_broken`` was told of it."""


def find(tree: Tree, pattern: str, is_wanted: IsWanted, on_broken: OnBroken) -> Iterator[FileInfo]:
    """See `Storage.find`."""
    matches = match(tree, pattern)
    tree.expect([each for each in matches if each.endswith("/")], is_deep=True)
    seen: set[str] | None = set() if "**" in pattern else None  # Only then can matches overlap.
    for found in matches:
        folder = absolute(found) if found.endswith("/") else None
        for path in _below(tree, found, is_wanted) if folder else [absolute(found)]:
            if seen is not None:
                if path in seen:
                    continue
                seen.add(path)
            if file := tree.describe(path, on_broken):
                yield file._replace(found_in=folder) if folder else file


def match(tree: Tree, pattern: str) -> list[str]:
    """The files and folders that match, in order. A name that exists is not taken for a glob."""
    if (found := tree.exists(pattern)) or not glob.has_magic(pattern):
        return found
    top, rest = literal_start(pattern)
    matches = {path for path in _glob(tree, [top], rest.split("/")) if not tree.leads_up(path)}
    is_of_folders = pattern.endswith("/")
    return sorted(matches, key=lambda path: (path if is_of_folders else path.rstrip("/"), path))


def literal_start(pattern: str) -> tuple[str, str]:
    """The folders before the first wildcard, and the rest."""
    cut = pattern.rfind("/", 0, len(_before_wildcard(pattern))) + 1
    return pattern[:cut], pattern[cut:]


def _before_wildcard(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern, maxsplit=1)[0]


def _glob(tree: Tree, folders: list[str], parts: list[str]) -> Iterator[str]:
    """A level at a time, so that a bucket can list the folders of a level together."""
    part, *rest = parts
    if part == "**":
        tree.expect(folders, is_deep=True)
        folders = [top for folder in folders for top in tree.exists(folder or "./")]
        yield from () if rest else folders
        below = [top + name for top in folders for name in _visible_subfolders(tree, top)]
        yield from _glob(tree, folders + below, rest if any(rest) else ["*"])
    elif "**" in part:  # As Beam and gsutil read ``**.csv``.
        head, tail = re.split(r"\*\*+", part, maxsplit=1)
        yield from _glob(tree, folders, [f"{head}*{tail}", *rest])
        yield from _glob(tree, folders, [f"{head}*", "**", f"*{tail}", *rest])
    elif rest and not glob.has_magic(part):
        yield from _glob(tree, [f"{folder}{part}/" for folder in folders], rest)
    else:
        tree.expect(folders, is_deep=False)
        found = [path for folder in folders for path in _matching(tree, folder, part)]
        yield from _glob(tree, [f for f in found if f.endswith("/")], rest) if rest else found


def _matching(tree: Tree, folder: str, part: str) -> list[str]:
    """As in a shell, a wildcard matches no hidden name, and nothing in an unreadable folder."""
    if not glob.has_magic(part):
        return tree.exists(folder + part)
    try:
        names = tree.entries(folder, _before_wildcard(part))
    except OSError:
        return []
    matches = re.compile(fnmatch.translate(part)).match
    visible = (name for name in names if part[0] == "." or name[0] != ".")
    return [folder + name for name in visible if matches(name.removesuffix("/"))]


def _visible_subfolders(tree: Tree, top: str) -> Iterator[str]:
    names = _walk(tree, top, lambda name: not name[:-1].rpartition("/")[2].startswith("."))
    return (name for name in names if name.endswith("/"))


def _below(tree: Tree, found: str, is_wanted: IsWanted) -> Iterator[str]:
    """In a bucket, ``a//`` is another folder than ``a/``."""
    folder = absolute(found)
    top = found if is_remote(found) else folder.rstrip("/") + "/"
    names = _walk(tree, top, lambda name: is_wanted(folder, name))
    return (top + name for name in names if name[-1] != "/" and is_wanted(folder, name))


def _walk(tree: Tree, top: str, enters: Callable[[str], bool]) -> Iterator[str]:
    """The paths from ``top`` to all that is below it, in order. A subfolder's ends in a slash."""

    def last_first(subfolder: str) -> list[str]:
        return sorted((subfolder + name for name in tree.entries(top + subfolder)), reverse=True)

    is_new, pending = tree.first_visits(top), last_first("")
    while pending:
        if (name := pending.pop()).endswith("/"):
            if not (enters(name) and is_new(top + name)):
                continue
            pending += last_first(name)
        yield name
