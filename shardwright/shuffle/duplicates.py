"""``--dedupe``: of the records with the same digest, keeps only the first in input order."""

import collections
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.core.batch import NO_FILE
from shardwright.core.chunk import InputFile
from shardwright.core.examples import classes_in
from shardwright.dataset import manifest
from shardwright.dataset.results import Recorder
from shardwright.shuffle import sorted_files
from shardwright.shuffle.layout import Histogram
from shardwright.shuffle.sorted_files import Interval, Reader

# About how many records one task compares. Copies of one record all go to the same task.
RECORDS_A_TASK = 100_000
_LINES_AT_ONCE = 10_000
_LISTED = ["file", "position", "measure", "id", "label", "split"]


def find(digests: Reader, interval: Interval) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yields pairs of tables: duplicates and, row for row, the records that are kept instead.

    The digests are read twice, so that only the first record of each digest stays in memory: one
    picture may occur a million times.
    """
    earliest = _earliest(sorted_files.merged(digests.read(interval)))
    for table in sorted_files.merged(digests.read(interval)):
        kept = earliest.take(pc.index_in(table["digest"], earliest["digest"]))
        lost = pc.not_equal(table["serial"], kept["serial"])
        if pc.any(lost).as_py():
            yield table.filter(lost), kept.filter(lost)


def _earliest(tables: Iterable[pa.Table]) -> pa.Table:
    earliest: list[pa.Table] = []
    for table in tables:
        both = pa.concat_tables([*earliest, table]).sort_by("serial")
        first = pc.index_in(both["digest"], both["digest"]).to_numpy()
        earliest = [both.filter(first == np.arange(len(both)))]
    return earliest[0] if earliest else None


def removals(lost: pa.Table) -> Iterator[tuple[str, pa.Table, Histogram]]:
    """For each split: the sorted orders of its duplicates, and their negated histogram."""
    for split in lost["split"].unique().to_pylist():
        own = lost.filter(pc.equal(lost["split"], split))
        sizes = own["size"].to_numpy()
        histogram = Histogram.of(own["bin"].to_numpy(), -np.ones_like(sizes), -sizes)
        yield split, pa.table({"order": np.sort(own["record_order"].to_numpy())}), histogram


def record(
    lost: pa.Table, kept: pa.Table, files: Mapping[int, InputFile], recorder: Recorder
) -> None:
    """Counts and lists the duplicates, and takes them out of the counts of their classes.

    ``files`` are the inputs, by their indexes.
    """
    counts = recorder.result.stats.counts
    for start in range(0, len(lost), _LINES_AT_ONCE):
        copies, originals = (_rows(table.slice(start, _LINES_AT_ONCE)) for table in (lost, kept))
        labels: dict[str, collections.Counter[Any]] = collections.defaultdict(collections.Counter)
        for copy, original in zip(copies, originals, strict=True):
            counts["duplicates"] += 1
            counts["duplicates_across_splits"] += copy["split"] != original["split"]
            counts["duplicates_with_another_label"] += copy["label"] != original["label"]
            labels[copy["split"]].subtract(classes_in([copy["label"]]))
            line = {**_described(copy, files), "kept": _described(original, files)}
            recorder.write(manifest.DUPLICATES, line)
        for split, change in labels.items():
            recorder.count_classes(split, change)


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    columns = {name: table[name].to_numpy().tolist() for name in _LISTED}
    for name in "id", "label":
        columns[name] = json.loads(f"[{','.join(columns[name])}]")
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _described(row: dict[str, Any], files: Mapping[int, InputFile]) -> dict[str, Any]:
    known = {name: row[name] for name in ("id", "label", "split") if row[name] is not None}
    file = files.get(row["file"]) or InputFile(NO_FILE, 0)
    return {**file.place(row["measure"], row["position"], row["id"]), **known}
