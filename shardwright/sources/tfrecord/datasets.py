"""TFRecord files as the shards of datasets: which files only describe them, and their splits."""

import collections
import contextlib
import dataclasses
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from shardwright.core.errors import ShardwrightError
from shardwright.core.examples import DEFAULT_SPLIT
from shardwright.core.wording import some
from shardwright.sources import named_splits
from shardwright.sources.listing import Listing
from shardwright.sources.tfrecord import file_names
from shardwright.storage import Storage
from shardwright.storage.folders import FileInfo

# Shardwright's and that of TensorFlow Datasets. Either makes a folder with shards a dataset.
_MANIFESTS = ("manifest.json", "dataset_info.json")
# All that those two write beside shards.
_DESCRIPTION = re.compile(
    r"(manifest|dataset_info|features|metadata|(feature|parent)_statistics|.*\.image)\.json"
    r"|(rejects|repairs|duplicates|inputs|units|reuse)\.jsonl"
    r"|index\..+\.\d+\.bin|.*\.labels\.txt|label_map\.pbtxt|LICENSE"
)
# What ``rebuild`` writes beside its versions.
_OF_VERSIONS = re.compile(r"current\.json|runs/[^/]+\.json")
_SHARDS_JUDGED = 3
_NUMBERED = re.compile(r"(.*)-\d+-of-(\d+)([^/]*)")


class Datasets:
    """Those among the files that a search has found."""

    def __init__(
        self, found: Sequence[FileInfo], passed_over: Iterable[str], storage: Storage
    ) -> None:
        self._storage = storage
        shards = collections.defaultdict(list)
        for file in found:
            if file_names.may_be_data(file.path):
                shards[posixpath.dirname(file.path)].append(file)
        seen = {*(file.path for file in found), *passed_over} if shards else set()
        self._folders = {
            folder
            for folder, own in shards.items()
            if any(f"{folder}/{name}" in seen for name in _MANIFESTS) and self._have_records(own)
        }
        self._roots = {folder.rpartition("/versions/")[0] for folder in self._folders} - {""}
        others = {f.path for f in found if self._folders and not file_names.may_be_data(f.path)}
        self.descriptions = others if all(map(self._describes, others)) else set()
        """The files that are no data. Beside other tables, they count as tables too."""

    def _have_records(self, files: Iterable[FileInfo]) -> bool:
        """Beam names its shards of text in the same way."""
        judged = itertools.islice((file for file in files if file.size), _SHARDS_JUDGED)
        return any(file_names.has_records(file.path, self._storage) for file in judged)

    def _describes(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if folder in self._folders and _DESCRIPTION.fullmatch(name):
            return True
        return any(_OF_VERSIONS.fullmatch(path.removeprefix(f"{root}/")) for root in self._roots)

    def divided(self, listing: Listing, found: Sequence[FileInfo]) -> Listing:
        """With each shard in its split or, where names do not tell that for sure, a warning."""
        shards = [file for file in found if file_names.may_be_data(file.path)]
        if not self._have_records(shards):
            return listing
        self._refuse_several(shards)
        warnings = [*listing.warnings, *_missing_shards(shards)]
        paths = [file.path for file in listing.files]
        splits = list(dict.fromkeys(map(file_names.split_of, paths)))
        if self._are_splits(splits, paths):
            files = [
                dataclasses.replace(file, split=file_names.split_of(file.path))
                for file in listing.files
            ]
            named = sorted(filter(None, splits))
            return dataclasses.replace(listing, files=files, warnings=warnings, splits=named)
        return dataclasses.replace(
            listing, warnings=[*warnings, *named_splits.warnings(listing.files)]
        )

    def _are_splits(self, names: list[str | None], paths: list[str]) -> bool:
        if None in names or names == [DEFAULT_SPLIT]:
            return False
        folders = set(map(posixpath.dirname, paths))
        if len(names) == 1:  # A glob for one split asks for its records, and not for its name.
            return folders <= self._folders
        if all(map(file_names.is_usual_split, filter(None, names))):
            return True
        return all(f in self._folders or _has_manifest(f, self._storage) for f in folders)

    def _refuse_several(self, found: Sequence[FileInfo]) -> None:
        """They may be versions of one, with the same records."""
        below = collections.defaultdict(set)
        for file in found:
            if file.found_in:
                below[file.found_in].add(posixpath.dirname(file.path))
        for top, folders in below.items():
            if len(folders) > 1 and folders & self._folders:
                names = sorted(posixpath.relpath(folder, top) for folder in folders)
                raise ShardwrightError(
                    f"{top} holds several datasets: {some(names)}. "
                    "Name the folder or the files of each one that is to be read."
                )


def _has_manifest(folder: str, storage: Storage) -> bool:
    for name in _MANIFESTS:
        with contextlib.suppress(FileNotFoundError):
            storage.open(f"{folder}/{name}").close()
            return True
    return False


def _missing_shards(found: Sequence[FileInfo]) -> Iterator[str]:
    """Only in a folder: a glob may ask for some."""
    numbered = (_NUMBERED.fullmatch(path) for path in {f.path for f in found if f.found_in})
    series = collections.Counter(match.groups() for match in numbered if match)
    for (start, total, end), count in sorted(series.items()):
        if count < int(total):
            yield f"{start}-*-of-{total}{end}: only {count} of these {int(total)} files are there."
