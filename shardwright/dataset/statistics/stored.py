"""The summary of a published dataset: from the file beside its manifest, or else by reading."""

from collections.abc import Collection, Iterable

from shardwright.core.errors import ShardwrightError
from shardwright.core.examples import in_groups
from shardwright.core.record_values import RecordValues
from shardwright.dataset import checked_reading
from shardwright.dataset.manifest import STATISTICS, Manifest, Shard
from shardwright.dataset.statistics.collector import Collector
from shardwright.dataset.statistics.summary import SplitSummary, Summary
from shardwright.storage.folders import Folder
from shardwright.tfrecord.compression import Compression

_PARSED_AT_ONCE = 4 * 1024 * 1024


def of_splits(
    folder: Folder, dataset: Manifest, splits: Collection[str]
) -> dict[str, SplitSummary]:
    if STATISTICS in dataset.statistics_files:
        summary = read(folder, dataset, STATISTICS)
    else:
        shards = ((split, shard) for split in splits for shard in dataset.splits[split].shards)
        summary = of_shards(folder, shards, dataset.compression)
    return {split: summary.splits.get(split, SplitSummary()) for split in splits}


def of_whole(folder: Folder, dataset: Manifest) -> SplitSummary:
    """Of all splits together."""
    return SplitSummary.total(of_splits(folder, dataset, dataset.splits).values())


def read(folder: Folder, dataset: Manifest, name: str) -> Summary:
    """One of the dataset's ``statistics_files``. Raises if it is damaged."""
    try:
        with folder.open(name) as file:
            summary = Summary.from_bytes(file.read())
    except FileNotFoundError:
        cause = "is missing"
    else:
        if summary and (name != STATISTICS or describes(summary, dataset)):
            return summary
        cause = "is of other records" if summary else "is damaged"
    raise ShardwrightError(f"{folder.path(name)} {cause}. Restore the dataset, or build it again.")


def describes(summary: Summary, dataset: Manifest) -> bool:
    """Whether it has as many records as the dataset in each split."""
    return summary.records == {n: s.records for n, s in dataset.splits.items() if s.records}


def of_shards(
    folder: Folder, shards: Iterable[tuple[str, Shard]], compression: Compression
) -> Summary:
    """Reads them. Each comes with the name of its split."""
    collector = Collector()
    for split, shard in shards:
        try:
            read = checked_reading.records(folder, split, shard, compression)
            for records in in_groups(read, _PARSED_AT_ONCE):
                collector.add(split, RecordValues(records))
        except FileNotFoundError:
            path = folder.path(shard.name)
            raise ShardwrightError(f"{path} is missing. Run shardwright verify.") from None
    return collector.close()
