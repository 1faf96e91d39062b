"""From what the user typed to the files that a build reads."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence

from shardwright.core.chunk import InputFile
from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.sources.bson import mongodump
from shardwright.storage import Storage, folders
from shardwright.storage.folders import FileInfo

# The first release read only these in a folder. One that has any must keep giving the same dataset,
# so there the files of later formats are left out.
_FIRST_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")


@dataclasses.dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    warnings: list[str]

    @property
    def size(self) -> int:
        return sum(file.extent for file in self.files)


def find(
    patterns: Sequence[str],
    storage: Storage,
    format: str | None = None,
    collection: str | None = None,
    output: str | None = None,
) -> Listing:
    """The inputs of a build, numbered in order."""
    suffixes, matched, left_out = _suffixes(format), list[FileInfo](), set[str]()
    first = (*_with_gz(_FIRST_SUFFIXES), *mongodump.SUFFIXES)
    for pattern in patterns:
        found = _found(pattern, suffixes, storage)
        later = {file.path for file in found if file.is_in_folder and not _ends(file.path, first)}
        if len(later) < len(found):
            left_out |= later
            found = [file for file in found if file.path not in later]
        matched += found
    warnings = []
    if names := some(sorted(left_out.difference(file.path for file in matched))):
        warnings.append(f"{names}: left out, as the folder has other tables. Name it to read it.")
    if output and format != "bson":
        # A dataset has JSON files too, which a folder or a glob of the next build would find.
        named, own = set(map(folders.absolute, patterns)), f"{output}/"
        outside = [file for file in matched if file.path in named or not file.path.startswith(own)]
        matched = outside or matched
    files = mongodump.select(_distinct(matched), collection, storage.open)
    return Listing([dataclasses.replace(f, index=at) for at, f in enumerate(files)], warnings)


def match(patterns: Iterable[str], suffixes: tuple[str, ...], storage: Storage) -> list[InputFile]:
    """The files that ``patterns`` name, in order. In a folder, those with one of ``suffixes``."""
    return _distinct(file for pattern in patterns for file in _found(pattern, suffixes, storage))


def _found(pattern: str, suffixes: tuple[str, ...], storage: Storage) -> list[FileInfo]:
    def is_wanted(name: str) -> bool:
        return _ends(name, suffixes) and not any(part.startswith(".") for part in name.split("/"))

    if not (found := list(storage.find(pattern, is_wanted))):
        raise ShardwrightError(
            f"{pattern} matches nothing. Name a file, a glob, "
            f"or a folder with files such as *{suffixes[0]}."
        )
    return found


def _suffixes(format: str | None) -> tuple[str, ...]:
    if format == "bson":
        return mongodump.SUFFIXES
    from shardwright.sources import registry  # Imports Arrow, which rebuild may not need.

    chosen = [source for source in registry.SOURCES if format in (None, source.name)]
    of_dumps = () if format else mongodump.SUFFIXES
    return (*_with_gz(suffix for source in chosen for suffix in source.suffixes), *of_dumps)


def _with_gz(suffixes: Iterable[str]) -> Iterator[str]:
    return (suffix + gz for suffix in suffixes for gz in ("", ".gz"))


def _ends(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().endswith(suffixes)


def _distinct(files: Iterable[FileInfo]) -> list[InputFile]:
    """Each file once, where it first stands, however many patterns or links lead to it."""
    first: dict[str, FileInfo] = {}
    for file in files:
        first.setdefault(os.path.realpath(file.path) if file.path[0] == "/" else file.path, file)
    return [InputFile(file.path, file.size, file.modified) for file in first.values()]
