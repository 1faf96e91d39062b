"""Beam's WriteToTFRecord, with a sink that stages shards and gives a result for each chunk."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from shardwright.core import batch as batches
from shardwright.core.batch import Batch
from shardwright.core.chunk import ChunkId
from shardwright.core.errors import CountError
from shardwright.dataset import results
from shardwright.dataset.results import ChunkResult, Recorder, named
from shardwright.tfrecord.compression import Compression
from shardwright.tfrecord.shard_writer import ShardSeries
from transforms.flow import Destination, FlowFn


@dataclasses.dataclass(eq=False, repr=False)
class WriteShards(beam.PTransform):
    """From batches of `Examples` to `ChunkResult`. No shard crosses a chunk. Commit names them."""

    destination: Destination
    compression: Compression
    shard_size: int | None

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        write = beam.io.WriteToTFRecord(self.destination.staging.location)
        # The transform takes no sink as an argument. This is our only use of the private name.
        # Ours is a transform, since an iobase.Sink is written with a side input. Flink fuses
        # nothing across one, and every record would pass through its heap.
        write._sink = beam.ParDo(_WriteFn(self.destination, self.compression, self.shard_size))
        return examples | "WriteToTFRecord" >> write


class RecordingFn(FlowFn):
    """Checks and stores batches. Its main output is a `ChunkResult` for those of each chunk."""

    summarizes = True
    """Whether the records that it takes count toward the statistics."""

    def take(self, batch: Batch, result: ChunkResult) -> Iterable[Any]:
        """Stores the batch's records. It may give other outputs."""
        raise NotImplementedError

    def flush(self, result: ChunkResult) -> Iterable[Any]:
        """Follows the last `take` for a result, which must then say how much was ``written``."""
        raise NotImplementedError

    def start_bundle(self) -> None:
        self._recorder: Recorder | None = None
        self._seen: set[ChunkId] = set()

    def work(self, element: Batch, *sides: Any) -> Iterator[Any]:
        batches.check(element, "the writer")
        if not (self._recorder and self._recorder.result.id == element.id):
            yield from self.finish()
            if element.id in self._seen:
                raise CountError.because(f"the batches of {named(element.id)} came out of order")
            self._seen.add(element.id)
            self._recorder = Recorder(
                element.id, self.destination.staging, element.number, self.summarizes
            )
        self._recorder.add(element)
        if len(element.rows):
            yield from self.take(element, self._recorder.result)
        if element.is_last:
            is_whole = element.ends_chunk and not (
                element.id.start or self._recorder.result.first_batch
            )
            yield from self.finish(is_whole)

    def finish(self, is_whole_chunk: bool = False) -> Iterator[Any]:
        recorder, self._recorder = self._recorder, None
        if recorder:
            yield from self.flush(recorder.result)
            result = recorder.close()
            if is_whole_chunk and self.destination.stores_work:
                results.store(result, self.destination.staging)
            yield result


class _WriteFn(RecordingFn):
    def __init__(
        self, destination: Destination, compression: Compression, shard_size: int | None
    ) -> None:
        super().__init__(destination)
        self._compression, self._shard_size = compression, shard_size

    def start_bundle(self) -> None:
        super().start_bundle()
        self._shards = ShardSeries(self.destination.staging, self._compression, self._shard_size)

    def take(self, batch: Batch, result: ChunkResult) -> Iterable[Any]:
        for split, _, examples in batch.rows.by_split:
            self._shards.write(split, examples.records, examples.label_keys)
        return ()

    def flush(self, result: ChunkResult) -> Iterable[Any]:
        result.shards = self._shards.close()
        result.written = sum(shard.records for shard in result.shards)
        return ()
