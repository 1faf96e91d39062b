"""Makes a dataset of millions of pictures at no cost in disk, by repeating the shards of one."""

import itertools
from pathlib import Path

from shardwright.core import checksums
from shardwright.dataset import manifest
from shardwright.storage import Storage


def link(source: Path, target: Path, records: int) -> manifest.Manifest:
    """A valid dataset with at least ``records`` records, and the classes of ``source``.

    ``source`` has one split. Its shards and their indexes are hard-linked under new names, again
    and again, and each gets its own entry in the manifest, as does the chunk that it came from.
    """
    small = manifest.read(Storage().folder(source))
    [(split, content)] = small.splits.items()
    copies = -(-records // small.records)
    count = copies * len(content.shards)
    target.mkdir()
    shards = []
    for number, (copy, shard) in enumerate(itertools.product(range(copies), content.shards)):
        assert shard.index and shard.unit is not None
        linked = shard.model_copy(deep=True)
        linked.name = manifest.shard_name(split, number, count, small.compression)
        linked.index = shard.index.model_copy(update={"name": manifest.index_name(split, number)})
        linked.unit = copy * len(small.units) + shard.unit
        (target / linked.name).hardlink_to(source / shard.name)
        (target / linked.index.name).hardlink_to(source / shard.index.name)
        shards.append(linked)
    for name in (*small.lists, *small.extras):
        (target / name).hardlink_to(source / name)
    large = small.model_copy(deep=True)
    large.statistics_files = []
    large.records = copies * small.records
    large.fingerprint = checksums.total(int(shard.fingerprint, 16) for shard in shards)
    large.splits = {split: manifest.Split(records=large.records, shards=shards)}
    large.units = list(small.units) * copies
    large.statistics = {name: copies * value for name, value in small.statistics.items()}
    for feature in large.features.values():
        feature.present, feature.missing = copies * feature.present, copies * feature.missing
    if large.classes:
        large.classes.counts = {split: [copies * each for each in large.classes.counts[split]]}
    (target / manifest.NAME).write_bytes(large.to_bytes())
    return large
