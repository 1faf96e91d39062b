"""Keeps the earliest of the records that have one digest."""

import collections
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.core.chunk import Piece
from shardwright.core.ledger import Ledger
from shardwright.dataset import manifest
from shardwright.dataset.runs import Run
from shardwright.shuffle import sorted_files
from shardwright.shuffle.layout import Histogram
from shardwright.shuffle.sorted_files import Interval, Reader
from shardwright.shuffle.spilling import POSITION_BITS

# How many records one task judges, unless many are the same.
CLAIMS_A_TASK = 100_000
_LINES_AT_ONCE = 10_000
_LISTED = ["document", "measure", "id", "label", "split"]


def find(claims: Reader, digests: Interval) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Tables of the claims that lose, each beside a table of those that they lose to.

    It reads twice, and holds only the winners: one picture may come a million times.
    """
    winners = _earliest(sorted_files.merged(claims.read(digests)))
    for table in sorted_files.merged(claims.read(digests)):
        kept = winners.take(pc.index_in(table["digest"], winners["digest"]))
        lost = pc.not_equal(table["serial"], kept["serial"])
        if pc.any(lost).as_py():
            yield table.filter(lost), kept.filter(lost)


def _earliest(tables: Iterable[pa.Table]) -> pa.Table:
    winners: list[pa.Table] = []
    for table in tables:
        rivals = pa.concat_tables([*winners, table]).sort_by("serial")
        first = pc.index_in(rivals["digest"], rivals["digest"]).to_numpy()
        winners = [rivals.filter(first == np.arange(len(rivals)))]
    return winners[0] if winners else None


def removals(lost: pa.Table) -> Iterator[tuple[str, pa.Table, Histogram]]:
    """For each split: the sorted orders to leave out, and what that takes from its histogram."""
    for split in lost["split"].unique().to_pylist():
        own = lost.filter(pc.equal(lost["split"], split))
        sizes = own["size"].to_numpy()
        histogram = Histogram.of(own["bin"].to_numpy(), -np.ones_like(sizes), -sizes)
        yield split, pa.table({"order": np.sort(own["target"].to_numpy())}), histogram


def write_down(lost: pa.Table, kept: pa.Table, run: Run, ledger: Ledger, piece: Piece) -> None:
    """Counts and lists the duplicates, and takes them out of the counts of their classes."""
    counts = ledger.entry(piece).counts
    for start in range(0, len(lost), _LINES_AT_ONCE):
        copies, originals = (_rows(table.slice(start, _LINES_AT_ONCE)) for table in (lost, kept))
        labels: dict[str, collections.Counter[Any]] = collections.defaultdict(collections.Counter)
        for copy, original in zip(copies, originals, strict=True):
            counts["duplicates"] += 1
            counts["duplicates_across_splits"] += copy["split"] != original["split"]
            counts["duplicates_with_another_label"] += copy["label"] != original["label"]
            labels[copy["split"]][copy["label"]] -= 1
            line = {**_described(copy, run), "kept": _described(original, run)}
            ledger.write(manifest.DUPLICATES, piece, line)
        for split, change in labels.items():
            ledger.count_classes(piece, split, change)


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    columns = {name: table[name].to_numpy().tolist() for name in _LISTED}
    for name in "id", "label":
        columns[name] = json.loads(f"[{','.join(columns[name])}]")
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _described(claim: dict[str, Any], run: Run) -> dict[str, Any]:
    file, position = divmod(claim["document"], 1 << POSITION_BITS)
    known = {name: claim[name] for name in ("id", "label", "split") if claim[name] is not None}
    return {"file": run.files[file].path, claim["measure"]: position, **known}
