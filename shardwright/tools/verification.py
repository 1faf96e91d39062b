"""``verify``: reads every record, and checks the files against the manifest."""

import collections
import concurrent.futures
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import counted
from shardwright.dataset import checked_reading, label_maps, manifest, side_files
from shardwright.dataset.statistics import stored
from shardwright.storage.folders import Folder
from shardwright.tools import record_files
from shardwright.tools.index_check import IndexCheck

# Threads help, since decompression and hashing release the GIL and requests to a bucket mostly
# wait.
_THREADS = 4
_NUMBERED = re.compile(r"(.*)-(\d{5,})-of-(\d{5,})([^/]*)")
_Item = TypeVar("_Item")


@dataclasses.dataclass
class Verdict:
    """The result of `verify`. The files are sound if ``problems`` is empty."""

    files: int = 0
    records: int = 0
    fingerprint: str | None = None
    """None for files without a manifest, where there is no fingerprint to check."""
    problems: list[str] = dataclasses.field(default_factory=list)


def verify(location: str) -> Verdict:
    """Checks a dataset, or TFRecord files that others wrote. It reports every bad file."""
    if found := record_files.dataset_at(location):
        return _verify_dataset(*found)
    files = record_files.loose_files(location)
    verdict = _check_each(files, lambda file: sum(1 for _ in file.records()))
    if all(file.folder.location.rstrip("/") == location.rstrip("/") for file in files):
        verdict.problems += _gaps_in_numbering([file.path for file in files])
    return verdict


def _check_each(items: Sequence[_Item], check: Callable[[_Item], int]) -> Verdict:
    verdict = Verdict(files=len(items))
    pool = concurrent.futures.ThreadPoolExecutor(_THREADS)
    try:
        for future in [pool.submit(check, item) for item in items]:
            try:
                verdict.records += future.result()
            except (ShardwrightError, OSError) as error:
                verdict.problems.append(str(error))
    finally:
        pool.shutdown(cancel_futures=True)
    return verdict


def _verify_dataset(folder: Folder, dataset: manifest.Manifest) -> Verdict:
    sizes = folder.list()
    shards = [
        (split, shard)
        for split, content in dataset.splits.items()
        for shard in content.shards
        if shard.name in sizes
    ]

    def check(item: tuple[str, manifest.Shard]) -> int:
        split, shard = item
        index = IndexCheck(folder, shard) if shard.index and shard.index.name in sizes else None
        on_read = index.update if index else None
        records = checked_reading.records(folder, split, shard, dataset.compression, on_read)
        count = sum(1 for _ in records)
        if index:
            index.finish()
        return count

    verdict = _check_each(shards, check)
    verdict.fingerprint = dataset.fingerprint
    for name in sorted(dataset.files - sizes.keys()):
        verdict.problems.append(f"{folder.path(name)} is missing")
    for name in sorted(filter(manifest.looks_like_shard, sizes.keys() - dataset.files)):
        verdict.problems.append(
            f"{folder.path(name)} is a stray shard: the manifest does not list it"
        )
    for name in sorted(dataset.lists.keys() & sizes.keys()):
        with folder.open(name) as file:
            if (lines := sum(1 for _ in file)) != dataset.lists[name]:
                verdict.problems.append(
                    f"{folder.path(name)} has {counted(lines, 'line')}, not {dataset.lists[name]:,}"
                )
    for described in dataset.side_files.values():
        try:
            if described.name in sizes:
                side_files.read(folder, described)
        except ShardwrightError as error:
            verdict.problems.append(str(error))
    for name in sorted(sizes.keys() & dataset.statistics_files):
        try:
            stored.read(folder, dataset, name)
        except ShardwrightError as error:
            verdict.problems.append(str(error))
    if dataset.boxes and label_maps.NAME in sizes:
        with folder.open(label_maps.NAME) as file:
            if file.read() != label_maps.to_text(dataset.classes):
                path = folder.path(label_maps.NAME)
                verdict.problems.append(f"{path} does not match the manifest's classes")
    if not checked_reading.adds_up(dataset):
        verdict.problems.append(f"{folder.path(manifest.NAME)}: its totals differ from its shards'")
    return verdict


def _gaps_in_numbering(paths: Sequence[str]) -> Iterator[str]:
    """Reports missing and stray shards among files named like ``NAME-00001-of-00004``."""
    series: dict[tuple[str, str], dict[str, set[int]]] = collections.defaultdict(dict)
    for found in filter(None, map(_NUMBERED.fullmatch, paths)):
        prefix, index, count, suffix = found.groups()
        series[prefix, suffix].setdefault(count, set()).add(int(index))
    for (prefix, suffix), counts in series.items():
        if len(counts) > 1:
            totals = " and ".join(f"-of-{count}" for count in sorted(counts))
            yield f"{prefix}-*{suffix}: there are stray shards, since the files are {totals}"
            continue
        [(count, present)] = counts.items()
        first = 1 if int(count) in present else 0  # Some writers count from one.
        if lacking := int(count) - len(present - {first - 1}):
            gap = next(n for n in range(first, first + len(present) + 1) if n not in present)
            more = f", and {lacking - 1:,} more of its series" if lacking > 1 else ""
            yield f"{prefix}-{gap:0{len(count)}d}-of-{count}{suffix} is missing{more}"
