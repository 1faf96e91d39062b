"""Lists the pictures in folders and archives, as inputs that each have many `Members`."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import xxhash

from shardwright.core import progress
from shardwright.core.chunk import InputFile
from shardwright.core.errors import ShardwrightError
from shardwright.core.members import Member, Members
from shardwright.core.wording import some
from shardwright.sources import archives
from shardwright.sources.archives import zip as zip_archives
from shardwright.sources.archives.tar import Tar
from shardwright.sources.listing import Listing, as_input
from shardwright.sources.pictures import file_names, levels
from shardwright.sources.pictures.file_names import PassedOver
from shardwright.sources.source import Search, explaining
from shardwright.storage import folders
from shardwright.storage.folders import FileInfo

# A group of files ends after about this many bytes, or files, and after four times that at most.
_GROUP_BYTES = 16_000_000
_GROUP_FILES = 2_000
# The name of one part of a dataset, as opposed to that of a class such as class_1 or n01440764.
_PART = re.compile(
    r"(part|shard|batch|chunk|archive|images|data|dataset)[-_. ]?\d+"
    r"|.*[-_.]\d{3,}|.*\d-of-\d+|\d{3,}",
    re.IGNORECASE,
)


def of_pictures(search: Search) -> Listing:
    """Archives are read if they are named, or if the folder has more of them than of pictures."""
    walk, found = Walk(search, file_names.SUFFIXES, "a picture"), set[str]()
    files = list(walk.groups(found))
    loose = sum(file.members.count for file in files if file.members)
    for archive in walk.archives:
        if archive.found_in and len(walk.archives) <= loose:
            walk.passed.add(archive.path, "an archive among pictures. Name it to read it")
        elif members := _pictures_in(archive, walk, is_alone=len(walk.archives) + loose == 1):
            found.update(member.name.rpartition("/")[0] for member in members)
            own = Members.of(members, None)
            files.append(as_input(archive, members=own))
    layout = levels.find(found)
    files = [
        dataclasses.replace(file, members=dataclasses.replace(file.members, levels=layout.levels))
        for file in files
        if file.members
    ]
    return dataclasses.replace(walk.listing(files), warnings=layout.warnings, splits=layout.splits)


class Walk:
    """One pass over the inputs, for the files that have some suffixes. It holds few at a time."""

    def __init__(self, search: Search, suffixes: tuple[str, ...], noun: str) -> None:
        """``noun`` is what such a file is, as in "a picture"."""
        self.search, self._suffixes, self._noun = search, suffixes, noun
        self.passed = PassedOver()
        self.archives: list[FileInfo] = []
        self.base = ""
        """The folder that all the inputs are in. It is known once `groups` has begun."""

    def groups(self, found: set[str]) -> Iterator[InputFile]:
        """Neighbouring files as one input. The folders that hold any are added to ``found``.

        A file's name and size decide whether a group ends with it. So a new file changes only its
        own group, and ``rebuild`` reuses the others.
        """
        group, size, modified = list[tuple[Any, ...]](), 0, 0.0
        for name, file in self._files():
            found.add(name.rpartition("/")[0])
            is_tied = folders.is_remote(self.base) and not file.is_gzip_encoded
            group.append((name, file.size, file.revision) if is_tied else (name, file.size))
            size, modified = size + file.size, max(modified, file.modified)
            chance = file.size / _GROUP_BYTES + 1 / _GROUP_FILES
            draw = xxhash.xxh3_64_intdigest(name.encode(errors="surrogateescape")) / 2**64
            if draw < chance or size >= 4 * _GROUP_BYTES or len(group) >= 4 * _GROUP_FILES:
                progress.find(len(group))
                yield self._group(group, modified)
                group, size, modified = [], 0, 0.0
        if group:
            yield self._group(group, modified)

    def listing(self, files: Iterable[InputFile]) -> Listing:
        numbered = [dataclasses.replace(file, index=at) for at, file in enumerate(files)]
        if not numbered:
            kinds = [f"{count:,} {reason}" for reason, count in self.passed.counts.most_common()]
            others = f" Files passed over: {some(kinds)}." if kinds else ""
            if any(path.lower().endswith(archives.SUFFIXES) for path in self.passed.named):
                others += " An archive inside another is not read: unpack the outer one."
            raise ShardwrightError(
                f"{some(list(self.search.patterns))}: there is no file that is {self._noun}, "
                f"such as *{self._suffixes[0]}.{others}"
            )
        return Listing(numbered, [], self.passed.named, left_out_counts=self.passed.counts)

    def wants(self, folder: str, name: str, size: int = 1) -> bool:
        """Counts the file as passed over if not."""
        if reason := file_names.clutter(name):
            self.passed.add(f"{folder}/{name}", reason)
        elif not name.lower().endswith(self._suffixes):
            self.passed.add_other_kind(f"{folder}/{name}", self._noun)
        elif not size:
            self.passed.add(f"{folder}/{name}", file_names.EMPTY)
        else:
            return True
        return False

    def _group(self, group: list[tuple[Any, ...]], modified: float) -> InputFile:
        """Its path is no file's, but tells the user which files it stands for."""
        first, last = group[0][0], group[-1][0]
        path = f"{self.base}/{first}" if first == last else f"{self.base}/{{{first}..{last}}}"
        members = Members.of(group, self.base)
        return InputFile(path, members.size, modified, members=members)

    def _files(self) -> Iterator[tuple[str, FileInfo]]:
        """Each with its path from `base`."""
        matches, starts = [], []
        for pattern in self.search.patterns:
            own = self.search.storage.find(pattern, self._enters, self._pass_over_link)
            if first := next(own, None):
                matches.append(itertools.chain([first], own))
                starts.append(folders.start_folder(folders.absolute(pattern), first))
            elif len(self.search.patterns) > 1:
                raise ShardwrightError(f"{pattern} matches nothing that is {self._noun}.")
        self.base, seen = folders.common_folder(starts), set()
        for file in itertools.chain.from_iterable(matches):
            if len(matches) > 1:
                if file.path in seen:
                    continue
                seen.add(file.path)
            name = file.path[len(self.base) + 1 :]
            # A folder that the user has spelled out may be a hidden one.
            folder, _, last = file.path.rpartition("/")
            if last.lower().endswith(archives.SUFFIXES) and not file_names.clutter(last):
                self.archives.append(file)
            elif (file.found_in and file.size) or self.wants(folder, last, file.size):
                yield name, file

    def _pass_over_link(self, path: str) -> None:
        self.passed.add(path, "a link to a file that is not there")

    def _enters(self, folder: str, name: str) -> bool:
        """A `folders.IsWanted`."""
        if f"{folder}/{name}".startswith(f"{self.search.output}/") and folder != self.search.output:
            return False
        if name.endswith("/") or name.lower().endswith(archives.SUFFIXES):
            if reason := file_names.clutter(name):
                self.passed.add(f"{folder}/{name}", reason)
            return not reason
        return self.wants(folder, name)


def _pictures_in(archive: FileInfo, walk: Walk, is_alone: bool) -> list[Member]:
    """With the names that they would have in the folder that the archive was made of."""
    by_name: dict[str, Member] = {}
    opened = contextlib.closing(walk.search.storage.open(archive.path, archive))
    with explaining(archive.path), opened as stream:
        is_zip = archive.path.lower().endswith(archives.ZIP)
        for member in (zip_archives.members if is_zip else _in_tar)(stream, archive.size):
            progress.find(1)
            if walk.wants(archive.path, member.name, member.size):
                if by_name.pop(member.name, None):
                    walk.passed.add(f"{archive.path}/{member.name}", "replaced by a later copy")
                by_name[member.name] = member
    tops = {"".join(name.partition("/")[:2]) for name in by_name}
    wrapper = tops.pop() if len(tops) == 1 and min(tops).endswith("/") else ""
    prefix = "" if is_alone else _as_folder(archive.path[len(walk.base) + 1 :], wrapper)
    members = list(by_name.values())
    by_name.clear()
    for at, (name, size, place) in enumerate(members if prefix != wrapper else ()):
        members[at] = Member(prefix + name.removeprefix(wrapper), size, place)
    return members


def _as_folder(name: str, wrapper: str) -> str:
    """The folder that stands for one of several archives. A part's number names no class."""
    parent, stem = "".join(name.rpartition("/")[:2]), archives.stem(name)
    is_part = _PART.fullmatch(stem) and not levels.split_of(stem)
    return parent + ("" if is_part or wrapper == f"{stem}/" else f"{stem}/") + wrapper


def _in_tar(stream: IO[bytes], size: int) -> Iterator[Member]:
    """A link or the like has no place."""
    for header in Tar(stream, size).headers():
        name = archives.relative(header.name)
        if header.isfile() and not header.issparse():
            yield Member(name, header.size, header.offset_data)
        elif not header.isdir():
            yield Member(name, 1)
