"""Beam's WriteToTFRecord, with a sink that stages shards by unit and reports on each."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardwright.core.batch import Batch
from shardwright.core.chunk import Piece
from shardwright.tfrecord.compression import Compression
from shardwright.tfrecord.shard_writer import ShardWriter
from transforms.books import BookkeepingFn, Books, keep_books

_STEP = "WriteToTFRecord"


@dataclasses.dataclass(eq=False, repr=False)
class WriteShards(beam.PTransform):
    """Stages `Batch` elements as shards, none of which crosses a piece. Commit names them."""

    compression: Compression
    shard_size: int | None
    books: Books

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        write = beam.io.WriteToTFRecord(self.books.staging)
        # The transform takes no sink as an argument. This is our only use of the private name.
        write._sink = _sink(_StageFn(self.compression, self.shard_size, self.books), self.books)
        return batches | _STEP >> write


@beam.ptransform_fn
def _sink(batches: beam.PCollection, stage: "_StageFn", books: Books) -> beam.PCollection:
    """A transform, as an ``iobase.Sink`` is written with a side input.

    Flink fuses nothing across a side input, and every record would pass through its heap.
    """
    return keep_books(batches, stage, books)


class _StageFn(BookkeepingFn):
    label = "Stage"

    def __init__(self, compression: Compression, shard_size: int | None, books: Books) -> None:
        super().__init__(_STEP, books)
        self._compression = compression
        self._shard_size = shard_size

    def start_bundle(self) -> None:
        super().start_bundle()
        self._piece = Piece(0, 0)
        self._open: dict[str, ShardWriter] = {}

    def process(self, batch: Batch) -> None:
        assert self.staging, "shards need a staging folder"
        if batch.piece != self._piece:
            self._close_shards()
            self._piece = batch.piece
        records = batch.records
        while records:
            if batch.split not in self._open:
                self._open[batch.split] = ShardWriter(
                    self.staging, batch.split, self._compression, self._shard_size
                )
            if records := self._open[batch.split].write(records):
                self._close_shard(batch.split)

    def finish_bundle(self) -> Iterator[Any]:
        self._close_shards()
        yield from super().finish_bundle()

    def _close_shards(self) -> None:
        for split in list(self._open):
            self._close_shard(split)

    def _close_shard(self, split: str) -> None:
        shard, entry = self._open.pop(split).close(), self.ledger.entry(self._piece)
        entry.taken += shard.records
        entry.shards.append(shard)
