"""Which statistics a model's inputs go by: those of the records that it was trained on."""

import re

from shardwright.core.errors import ShardwrightError
from shardwright.core.examples import DEFAULT_SPLIT
from shardwright.core.wording import some
from shardwright.dataset import manifest, versions
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.statistics import stored
from shardwright.dataset.statistics.summary import SplitSummary
from shardwright.storage import Storage
from shardwright.storage.folders import Folder

# Datasets that were overwritten can name each other in a circle.
_LONGEST_CHAIN = 20
_VERSION = re.compile(f"/{versions.VERSIONS}{versions.NAME_PATTERN.strip('^$')}/?$")


def summary(folder: Folder, dataset: Manifest, storage: Storage) -> SplitSummary:
    """That of ``train`` or the only split: the dataset's own, or its first parent's."""
    location = folder.location
    for _ in range(_LONGEST_CHAIN):
        if manifest.PARENT_STATISTICS in dataset.statistics_files:
            [split] = stored.read(folder, dataset, manifest.PARENT_STATISTICS).splits.values()
            return split
        if not (parent := _parent(folder, dataset)):
            name = _training_split(folder, dataset)
            return stored.of_splits(folder, dataset, [name])[name]
        try:
            folder = versions.resolve(storage.folder(parent))
            dataset = manifest.read(folder)
        except ShardwrightError:
            break
    raise ShardwrightError(
        f"{location} has no copy of the statistics of {parent}, its --schema-from, and they "
        "cannot be read there. Build it again from the dataset that the model was trained on."
    )


def _parent(folder: Folder, dataset: Manifest) -> str | None:
    """None for a nightly version that only keeps the schema of the one before."""
    parent: str | None = dataset.options.get("schema_from")
    if dataset.inherited:
        return None if dataset.inherited.may_grow else parent
    # Without ``inherited``, only the paths tell. A build with statistics copies any other parent's.
    may_be_nightly = dataset.statistics_files or _VERSION.search(folder.location)
    return None if may_be_nightly and _VERSION.search(parent or "") else parent


def _training_split(folder: Folder, dataset: Manifest) -> str:
    name = next(iter(dataset.splits)) if len(dataset.splits) == 1 else DEFAULT_SPLIT
    if name not in dataset.splits or not dataset.splits[name].records:
        filled = some([name for name, split in dataset.splits.items() if split.records])
        raise ShardwrightError(
            f"{folder.location} has records in {filled}, and none in a split {DEFAULT_SPLIT!r} to "
            "take statistics from. Build it with a split of that name."
        )
    return name
