"""The pass of ``--stratify``, which comes before any row is read for the dataset."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList

from shardwright.core import step
from shardwright.core.batch import Batch
from shardwright.dataset import stored_work
from shardwright.dataset.stored_work import STRATIFIED
from shardwright.steps import stratifying
from transforms import flow
from transforms.flow import Destination


@dataclasses.dataclass(eq=False, repr=False)
class Stratify(beam.PTransform):
    """Takes chunks, and gives them again once the split of each key is stored.

    It reads them and takes the flow's steps once more, so it counts the very records that will be
    written. A side input from those records themselves would make the runner hold them all.
    """

    destination: Destination
    read: Callable[..., Iterator[Batch]]
    """Takes a chunk, the destination and the ``sides``."""
    sides: list[Any]

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        self.destination.passes.append(STRATIFIED)
        decided = (
            chunks
            | beam.Reshuffle()
            | "Tally" >> flow.flat_map(self.destination, _tally, self.read, *self.sides)
            | beam.combiners.ToList()
            | "Decide" >> flow.flat_map(self.destination, _decide)
        )
        return chunks | "Wait" >> beam.Map(_after, AsList(decided))


def _tally(
    chunk: Any, to: Destination, read: Callable[..., Iterator[Batch]], *sides: Any
) -> Iterator[str]:
    if STRATIFIED in to.passes_done:
        return
    *makers, _split = to.steps or []
    steps = [(name, make()) for name, make in makers]

    def through_steps(batch: Batch) -> Batch:
        for name, each in steps:
            batch = step.apply(each, batch, name)
        return batch

    yield from stratifying.tally(map(through_steps, read(chunk, to, *sides)), to.scratch_folder)
    to.store_opened()


def _decide(tallies: list[str], to: Destination) -> Iterator[bool]:
    if STRATIFIED not in to.passes_done:
        files = stratifying.decide(tallies, to.shares, to.scratch_folder)
        if to.stores_work:
            stored_work.write(to.staging, STRATIFIED, None, files)
    yield True


def _after(chunk: Any, _: list[bool]) -> Any:
    return chunk
