"""Where plain dicts, from any of Beam's sources, enter a flow and begin to be counted."""

import secrets
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindows

from shardwright.core import step
from shardwright.core.batch import Batch, RowIds
from shardwright.core.chunk import ChunkId
from shardwright.core.errors import UsageError
from shardwright.core.stats import Stats
from shardwright.dataset import publishing
from shardwright.steps.documents import AcceptDicts
from transforms import flow
from transforms.flow import Destination, Flow, FlowFn

_BATCH_BYTES = 256 * 1024
# What a number is taken to weigh, and how deep into an element its size is sought.
_SCALAR_BYTES, _DEPTH = 16, 4


def as_batches(pcoll: beam.PCollection) -> tuple[beam.PCollection, Flow]:
    """A PCollection of `Batch` as it is, or one of dicts gathered into batches."""
    if found := flow.find(pcoll):
        if not flow.is_marked(pcoll):
            found.destination.declare(None)  # A plain Beam step has no version.
        return pcoll, found
    if not pcoll.is_bounded:
        raise UsageError("a dataset needs a PCollection that ends, and this one is a stream.")
    destination = Destination()
    gather = beam.ParDo(_BatchFn(destination)).with_output_types(Batch)
    windowed = pcoll | beam.WindowInto(GlobalWindows())
    outputs = windowed | "Batch" >> gather.with_outputs("entered", main="batches")
    return outputs.batches, Flow(destination, entered=outputs.entered)


class _BatchFn(FlowFn):
    """Each bundle is a chunk. Its index is random, since bundles know nothing of one another."""

    def start_bundle(self) -> None:
        self._id = ChunkId(secrets.randbits(63))
        self._batches = self._rows = self._size = 0
        self._held: list[Any] = []

    def work(self, element: Any, *sides: Any) -> Iterator[Batch]:
        self._held.append(element)
        self._size += _size(element, _DEPTH)
        if self._size >= _BATCH_BYTES:
            yield self._batch()

    def finish(self) -> Iterator[Any]:
        if self._held:
            yield self._batch()
        if self._batches:
            yield Batch.closing(self._id, self._batches)
            yield beam.pvalue.TaggedOutput("entered", self._id.chunk)

    def _batch(self) -> Batch:
        run = self.destination.run
        if run and not self._batches and not run.is_registered():
            publishing.begin(run, self.destination.overwrite)
        ids = RowIds(self._rows + 1 + np.arange(len(self._held)))
        batch = step.counted_as_read(Batch(self._id, self._batches, self._held, ids, Stats()))
        self._batches, self._rows = self._batches + 1, self._rows + len(self._held)
        self._held, self._size = [], 0
        return step.apply(AcceptDicts(self.destination.split_key), batch, "the batching of dicts")


def _size(value: Any, depth: int) -> int:
    if isinstance(value, bytes | str):
        return _SCALAR_BYTES + len(value)
    if isinstance(value, dict | list | tuple) and depth:
        items = value.values() if isinstance(value, dict) else value
        return _SCALAR_BYTES + sum(_size(item, depth - 1) for item in items)
    return int(getattr(value, "nbytes", _SCALAR_BYTES))
