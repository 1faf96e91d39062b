"""From what the user typed to the files that a build reads."""

import dataclasses
import functools
import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from shardwright.core import addresses
from shardwright.core.chunk import InputFile
from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.sources import registry, warehouses
from shardwright.sources.bson import mongodump
from shardwright.sources.listing import Listing, as_input
from shardwright.sources.tfrecord import file_names as tfrecord_names
from shardwright.sources.tfrecord.datasets import Datasets
from shardwright.storage import Storage, folders
from shardwright.storage.folders import FileInfo, common_folder, start_folder

# The first release read only these in a folder. One that has any must keep giving the same dataset,
# so there the files of later formats are left out.
_FIRST_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")


_HIDDEN = "hidden"
_BOOKKEEPING = "an engine's marker, log or unfinished work"
_UNCOMMITTED = "unfinished or replaced, as the engine's log says"
_OTHER_FORMAT = "not named as a format that is read"
_LATER_FORMAT = "Arrow or TFRecord, in a folder that has other tables"
_NO_DATA = "describes the TFRecord files beside it"
_NOT_THE_COLLECTION = "not the collection's documents"


def find(
    patterns: Sequence[str],
    storage: Storage,
    format: str | None = None,
    collection: str | None = None,
    output: str | None = None,
) -> Listing:
    """The inputs of a build, numbered in order."""
    search = _Search(storage, _suffixes(format), reads_tables=format != "bson")
    # A glob finds an engine's own files too, also one that a shell has turned into names.
    markers = set(filter(warehouses.names_bookkeeping, patterns))
    patterns = [pattern for pattern in patterns if pattern not in markers] or patterns
    search.left_out |= dict.fromkeys(sorted(map(folders.absolute, markers)), _BOOKKEEPING)
    by_pattern = {folders.absolute(pattern): search.tables(pattern) for pattern in patterns}
    base = common_folder([start_folder(pattern, found[0]) for pattern, found in by_pattern.items()])
    matched = [file for found in by_pattern.values() for file in found]
    markers = {file.path for file in matched if warehouses.is_bookkeeping(file.path[len(base) :])}
    matched = search.without(matched, markers, _BOOKKEEPING)
    datasets = search.datasets(matched)
    matched = search.without(matched, datasets.descriptions, _NO_DATA)
    own = f"{output}/"
    if output and search.reads_tables:
        # A dataset has JSON files too, which a folder or a glob of the next build would find.
        outside = [f for f in matched if f.path in by_pattern or not f.path.startswith(own)]
        matched = outside or matched
    if search.reads_tables and [file.path for file in matched] != list(by_pattern)[:1]:
        parquet = (file for file in matched if _ends(file.path, (".parquet", ".parq")))
        warehouses.refuse_logs_around(
            (file.found_in or posixpath.dirname(file.path) for file in parquet), storage
        )
        unfinished = set(warehouses.uncommitted((file.path for file in matched), storage))
        matched = search.without(matched, unfinished, _UNCOMMITTED)

    distinct = _distinct(matched)
    partition = functools.cache(lambda folder: _partition(folder, base))
    files = [
        dataclasses.replace(file, index=at, partition=partition(posixpath.dirname(file.path)))
        for at, file in enumerate(mongodump.select(distinct, collection, storage.open))
    ]
    reasons = {**search.left_out, **{file.path: _NOT_THE_COLLECTION for file in distinct}}
    read = {file.path for file in files}
    left_out = {
        path: why for path, why in reasons.items() if not (path in read or path.startswith(own))
    }
    warnings = []
    if names := some(sorted(path for path, why in left_out.items() if why == _LATER_FORMAT)):
        warnings.append(f"{names}: left out, as the folder has other tables. Name it to read it.")
    listing = Listing(files, warnings, left_out)
    return datasets.divided(listing, matched) if search.reads_tables else listing


def match(patterns: Iterable[str], suffixes: tuple[str, ...], storage: Storage) -> list[InputFile]:
    """The files that ``patterns`` name, in order. In a folder, those with one of ``suffixes``."""
    search = _Search(storage, suffixes, reads_tables=False)
    return _distinct(file for pattern in patterns for file in search.files(pattern))


@dataclasses.dataclass
class _Search:
    """Looks into folders, and remembers what it has passed over."""

    storage: Storage
    suffixes: tuple[str, ...]
    reads_tables: bool
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)

    def files(self, pattern: str) -> list[FileInfo]:
        if not (found := list(self.storage.find(pattern, self._is_wanted))):
            raise ShardwrightError(
                f"{addresses.without_login(pattern)} matches nothing. Name a file, a glob, "
                f"or a folder with files such as *{self.suffixes[0]}."
            )
        return found

    def tables(self, pattern: str) -> list[FileInfo]:
        """`files`, without those that only the rest of their folder shows to be no data."""
        found = self.files(pattern)
        start = start_folder(folders.absolute(pattern), found[0])
        names = [file.path[len(start) + 1 :] for file in found]
        marked = ["_SUCCESS"] * (f"{start}/_SUCCESS" in self.left_out)
        hidden = {f"{start}/{name}" for name in warehouses.hidden_from_engines(names + marked)}
        if not all(file.path in hidden for file in found):
            found = self.without(found, hidden, _BOOKKEEPING)
        found = self.without(found, self.datasets(found).descriptions, _NO_DATA)
        records = {f.path for f in found if f.found_in and tfrecord_names.may_be_data(f.path)}
        if len(records) < len(found):
            found = self.without(found, records, _LATER_FORMAT)
        first = (*_with_gz(_FIRST_SUFFIXES), *mongodump.SUFFIXES)
        later = {file.path for file in found if file.found_in and not _ends(file.path, first)}
        if len(later) < len(found):
            found = self.without(found, later, _LATER_FORMAT)
        return found

    def datasets(self, files: list[FileInfo]) -> Datasets:
        return Datasets(files, self.left_out, self.storage)

    def without(self, files: list[FileInfo], paths: set[str], reason: str) -> list[FileInfo]:
        if not paths:
            return files
        self.left_out |= dict.fromkeys(sorted(paths), reason)
        if not (kept := [file for file in files if file.path not in paths]):
            raise ShardwrightError(f"there is only {some(sorted(paths))}, which is {reason}.")
        return kept

    def _is_data(self, folder: str, name: str) -> bool:
        if _ends(name, self.suffixes):
            return True
        return ".tfrecord" in self.suffixes and tfrecord_names.is_data(folder, name, self.storage)

    def _is_wanted(self, folder: str, name: str) -> bool:
        if self.reads_tables:
            warehouses.refuse_log(folder, name)
        if warehouses.is_bookkeeping(name):
            reason = _BOOKKEEPING
        elif "/." in f"/{name}":
            reason = _HIDDEN
        elif name.endswith("/") or self._is_data(folder, name):
            return True
        else:
            reason = _OTHER_FORMAT
        self.left_out[f"{folder}/{name}"] = reason
        return False


def _partition(folder: str, base: str) -> str:
    """A link such as ``latest`` may have led to a partition under another name."""
    found = warehouses.partition(f"{folder}/"[len(base) :])
    if found or folders.is_remote(folder):
        return found
    real, top = os.path.realpath(folder) + "/", os.path.realpath(base or "/") + "/"
    return warehouses.partition(real[len(top) :]) if real.startswith(top) else ""


def _suffixes(format: str | None) -> tuple[str, ...]:
    if format == "bson":
        return mongodump.SUFFIXES
    chosen = [registry.SOURCES[format]] if format else registry.TABLES.values()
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
    return list(map(as_input, first.values()))
