"""Gives each record its order, and gathers records into sorted tables.

A record's *serial* is its place in the input. Its *order* is its place in the dataset: the serial
itself, or under ``--shuffle`` a permutation of it. Neither depends on how the input was divided.
A *bin* is the least order of an interval of orders, and the unit in which records are counted.
"""

import collections
import dataclasses
import json
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shardwright.core.batch import Batch
from shardwright.core.errors import ShardwrightError
from shardwright.dataset.runs import Run
from shardwright.shuffle.layout import Histogram
from shardwright.shuffle.sorted_files import TABLE_BYTES
from shardwright.tfrecord import framing

# A serial is a file's number and a position in it.
POSITION_BITS = 44
MAX_FILES = 2 ** (64 - POSITION_BITS)
# 65,536 bins are cheap to add up, and one holds 16 MB of a terabyte.
_SHUFFLED_BIN = np.uint64(0xFFFF << 48)
# What Python and the index spend on a record beside its bytes.
_ROW_BYTES = 150

Orders = NDArray[np.uint64]


@dataclasses.dataclass
class Spill:
    """Some records of one split."""

    split: str
    records: pa.Table
    """``order`` and ``record``, sorted."""
    histogram: Histogram
    claims: pa.Table | None
    """Under ``--dedupe``: all that `duplicates` needs of each record, sorted by its digest."""


def permute(serials: Orders, seed: int) -> Orders:
    """SplitMix64's output function. It is a bijection, so no two records get the same order."""
    orders: Orders = serials * np.uint64(0x9E3779B97F4A7C15)
    orders += np.uint64(xxhash.xxh3_64_intdigest(str(seed).encode()))
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        orders = (orders ^ (orders >> np.uint64(shift))) * np.uint64(factor)
    return orders ^ (orders >> np.uint64(31))


class Spiller:
    def __init__(self, run: Run) -> None:
        if len(run.files) > MAX_FILES:
            raise ShardwrightError(f"at most {MAX_FILES:,} files can be shuffled or deduplicated.")
        self._settings = run.settings
        self._numbers = {file.path: number for number, file in enumerate(run.files)}
        self._batches: list[Batch] = []
        self._size = 0

    def add(self, batch: Batch) -> Iterator[Spill]:
        # Unshuffled, a table is one bin, so it must hold one unbroken stretch of the input.
        if self._size >= TABLE_BYTES or (self._batches and self._batches[0].piece != batch.piece):
            yield from self.flush()
        self._batches.append(batch)
        self._size += sum(map(len, batch.records)) + _ROW_BYTES * len(batch.records)

    def flush(self) -> Iterator[Spill]:
        by_split = collections.defaultdict(list)
        for batch in self._batches:
            by_split[batch.split].append(batch)
        self._batches, self._size = [], 0
        while by_split:
            yield self._spill(*by_split.popitem())

    def _spill(self, split: str, batches: Sequence[Batch]) -> Spill:
        records = [record for batch in batches for record in batch.records]
        sizes = np.fromiter(map(len, records), np.int64) + framing.OVERHEAD
        documents = np.concatenate([self._documents(batch) for batch in batches])
        # The pictures of a document follow it one by one. It has more bytes than pictures.
        ordinals = np.arange(len(documents)) - np.searchsorted(documents, documents)
        orders = serials = documents + ordinals.astype(np.uint64)
        bins = np.full_like(serials, serials[0])
        if self._settings.shuffle:
            orders = permute(serials, self._settings.seed)
            bins = orders & _SHUFFLED_BIN
        ranks = np.argsort(orders)
        ordered = pa.array([records[at] for at in ranks.tolist()], pa.large_binary())
        table = pa.table({"order": orders[ranks], "record": ordered})
        claims = None
        if self._settings.dedupe:
            facts = {"serial": serials, "document": documents, "target": orders}
            claims = _claims(batches, {**facts, "bin": bins, "size": sizes})
        return Spill(split, table, Histogram.of(bins, np.ones_like(sizes), sizes), claims)

    def _documents(self, batch: Batch) -> Orders:
        positions = np.array(batch.positions, np.uint64)
        if positions[-1] >> np.uint64(POSITION_BITS):
            raise ShardwrightError(f"{batch.path} is past the limit of 16 TiB for a shuffled file.")
        return positions + np.uint64(self._numbers[batch.path] << POSITION_BITS)


def _claims(batches: Sequence[Batch], facts: dict[str, object]) -> pa.Table:
    contents = (content for batch in batches for content in batch.contents or batch.records)
    digests = list(map(xxhash.xxh3_128_digest, contents))
    table = pa.table({"order": np.frombuffer(b"".join(digests), np.uint64)[::2], **facts})
    columns = {
        "digest": pa.array(digests, pa.binary(16)),
        "split": pa.repeat(batches[0].split, len(table)),
        "measure": pa.array([b.measure for b in batches for _ in b.records]),
        "label": _spelled(batches, "labels"),
        "id": _spelled(batches, "ids"),
    }
    for name, column in columns.items():
        table = table.append_column(name, column)
    return table.sort_by("order")


def _spelled(batches: Sequence[Batch], column: str) -> pa.Array:
    """A column that a batch may lack, as JSON, so that all tables have one schema."""
    values = [v for batch in batches for v in getattr(batch, column) or [None] * len(batch.records)]
    spellings = {value: json.dumps(value) for value in set(values)}
    return pa.array(map(spellings.__getitem__, values), pa.string())
