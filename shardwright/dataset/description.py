"""Turns the audited ledger entries of a run into its manifest and its lists."""

import collections
import heapq
import importlib.metadata
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shardwright.core import checksums, stats
from shardwright.core.errors import ShardwrightError
from shardwright.core.ledger import CLASS_COUNTS, NO_UNIT, Entry
from shardwright.core.wording import some
from shardwright.dataset import manifest, tfds, vocabulary
from shardwright.dataset.runs import Run
from shardwright.planning.settings import BuildSettings
from shardwright.steps.splitting import DEFAULT_SPLIT
from shardwright.storage.folders import Folder
from shardwright.tfrecord.shard_writer import StagedShard

# The libraries that decide, beside input and options, which bytes a record or a shard has.
_LIBRARIES = ("shardwright", "isal", "pillow", "pymongo", "simplejpeg")
_LISTS = {manifest.REJECTS: "rejected", manifest.REPAIRS: "repaired"}
# Settings that decide where and how a build runs, and not what it writes.
_CIRCUMSTANCES = {"inputs", "output", "overwrite", "temp_dir", "workers"}


def describe(
    run: Run, read: str, entries: Sequence[Entry], staging: Folder
) -> tuple[manifest.Manifest, dict[str, str]]:
    """The manifest, and the published name of each staged shard. ``read`` is the first step."""
    settings, entries = run.settings, sorted(entries, key=lambda entry: entry.piece)
    by_unit: dict[int, list[Entry]] = collections.defaultdict(
        list, {u.index: [] for u in run.units}
    )
    for entry in entries:
        by_unit[entry.piece.unit].append(entry)
    numbers = {unit: index for index, unit in enumerate(sorted(by_unit.keys() - {NO_UNIT}))}
    splits, names = _splits(run, entries, numbers)
    statistics, features = _statistics(read, entries), _features(entries)
    if run.pipeline == "images":
        features[manifest.PICTURE].picture = True
    lists = {**_LISTS, manifest.DUPLICATES: "duplicates"} if settings.dedupe else _LISTS
    classes, warnings = _classes(run, entries, staging, splits, features)
    warnings += [f"{name} got no records" for name, split in splits.items() if not split.records]
    warnings += [f"no record has {n}" for n in settings.named_features if n not in features]
    described = manifest.Manifest(
        format_version=1,
        pipeline=run.pipeline,
        run=run.id,
        records=sum(split.records for split in splits.values()),
        fingerprint=checksums.total(s.fingerprint for entry in entries for s in entry.shards),
        compression=settings.compression,
        features=features,
        target=settings.target if settings.target in features else None,
        columns=next((entry.columns for entry in entries if entry.columns), None),
        warnings=[*dict.fromkeys(line for entry in entries for line in entry.warnings), *warnings],
        statistics=statistics,
        lists={name: statistics.get(count, 0) for name, count in lists.items()},
        extras=[tfds.INFO, tfds.FEATURES] if settings.tfds else [],
        options=options(settings),
        versions=versions(),
        splits=splits,
        inputs=[manifest.Input(path=f.path, bytes=f.size, modified=f.modified) for f in run.files],
        units=[_unit(read, by_unit[unit]) for unit in numbers],
        classes=classes,
    )
    return described, names


def options(settings: BuildSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=_CIRCUMSTANCES)


def _splits(
    run: Run, entries: Sequence[Entry], units: dict[int, int]
) -> tuple[dict[str, manifest.Split], dict[str, str]]:
    names, splits = {}, {}
    for split in run.settings.split or [DEFAULT_SPLIT]:
        staged = [
            (units.get(e.piece.unit), s) for e in entries for s in e.shards if s.split == split
        ]
        for index, (_, shard) in enumerate(staged):
            names[shard.name] = manifest.shard_name(
                split, index, len(staged), run.settings.compression
            )
        shards = [_shard(names[shard.name], unit, shard) for unit, shard in staged]
        splits[split] = manifest.Split(records=sum(s.records for s in shards), shards=shards)
    return splits, names


def _classes(
    run: Run,
    entries: Sequence[Entry],
    staging: Folder,
    splits: dict[str, manifest.Split],
    features: dict[str, manifest.Feature],
) -> tuple[manifest.Classes | None, list[str]]:
    """The classes, and what to warn about."""
    name = run.settings.target
    target = features.get(name or "")
    if run.settings.classes and target and (target.shape or target.type == "float"):
        raise ShardwrightError(f"--classes needs {name} to be one whole number or text a record.")
    counts = vocabulary.add_up(staged_lines(CLASS_COUNTS, entries, staging))
    if counts is None:
        return None, [f"{name} has over {vocabulary.MAX_CLASSES:,} values, so it has no classes"]
    classes = vocabulary.describe(run.classes, counts, splits, target)
    if not classes:
        return None, []
    filled = {split: own for split, own in classes.counts.items() if splits[split].records}
    warnings = list(vocabulary.gaps(classes.values, filled))
    words = [repr(value) for value in classes.values if isinstance(value, str)]
    if words and target and target.type == "int64":
        warnings.append(f"{name} holds whole numbers, but its classes include {some(words)}")
    return classes, warnings


def staged_lines(name: str, entries: Iterable[Entry], staging: Folder) -> Iterator[bytes]:
    """What the entries staged of one list, an entry at a time."""
    for entry in entries:
        if name in entry.lists:
            with staging.open(entry.lists[name]) as file:
                yield from file


def lines(name: str, run: Run, entries: Sequence[Entry], staging: Folder) -> Iterator[bytes]:
    """The lines of one list in input order, merged from what each step staged."""
    order = {file.path: index for index, file in enumerate(run.files)}

    def position(line: bytes) -> tuple[int, int]:
        listed = json.loads(line)
        return order[listed["file"]], listed.get("offset", listed.get("row"))

    listing = sorted((e for e in entries if name in e.lists), key=lambda e: (e.piece, e.step))
    for _, piece in itertools.groupby(listing, key=lambda entry: entry.piece):
        yield from heapq.merge(*(staged_lines(name, [e], staging) for e in piece), key=position)


def _shard(name: str, unit: int | None, staged: StagedShard) -> manifest.Shard:
    return manifest.Shard(
        name=name,
        records=staged.records,
        bytes=staged.bytes,
        checksum=staged.checksum,
        fingerprint=checksums.total([staged.fingerprint]),
        unit=unit,
    )


def _unit(read: str, entries: Sequence[Entry]) -> manifest.Unit:
    spans = (span for entry in entries for span in entry.spans if span.stop > span.start)
    ranges = []
    for path, group in itertools.groupby(spans, key=lambda span: span.path):
        run = list(group)
        digest = checksums.total(span.digest for span in run)
        ranges.append(
            manifest.Range(path=path, start=run[0].start, stop=run[-1].stop, digest=digest)
        )
    return manifest.Unit(inputs=ranges, statistics=_statistics(read, entries))


def _statistics(read: str, entries: Iterable[Entry]) -> dict[str, int]:
    counts = collections.Counter(dict.fromkeys(("documents", *_LISTS.values()), 0))
    for entry in entries:
        counts.update(entry.counts)
        counts["documents"] += entry.taken if entry.step == read else 0
    return dict(sorted(counts.items()))


def _features(entries: Iterable[Entry]) -> dict[str, manifest.Feature]:
    total: dict[str, stats.Tally] = {}
    made = 0
    for entry in entries:
        stats.add(total, entry.features)
        made += entry.given if entry.features else 0
    return {
        name: manifest.Feature(
            type=tally.type or "bytes",
            shape=list(tally.shape),
            present=tally.present,
            missing=made - tally.present,
            range=tally.range,
            picture=False,
        )
        for name, tally in total.items()
    }


def versions() -> dict[str, str]:
    installed = (d for name in _LIBRARIES for d in importlib.metadata.distributions(name=name))
    return {found.name.lower(): found.version for found in installed}
