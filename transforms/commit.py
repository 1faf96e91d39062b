"""The last step of a build, as a transform."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardwright.core.errors import Failure
from shardwright.dataset import publishing
from shardwright.dataset.commit import Commit
from shardwright.dataset.results import ChunkResult
from shardwright.sources.listing import Listing
from transforms.flow import Destination, Flow, FlowFn


@dataclasses.dataclass(eq=False, repr=False)
class CommitDataset(beam.PTransform):
    """From all results to the dataset's location. Being a step, it needs no launcher to publish.

    A launcher finds this transform in a pipeline, and learns from it what is to be built.
    """

    commit: Commit
    flow: Flow
    listing: Listing | None

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        publish = beam.ParDo(_CommitFn(self.flow.destination, self.commit))
        return results | beam.combiners.ToList() | "Publish" >> publish


class _CommitFn(FlowFn):
    def __init__(self, destination: Destination, commit: Commit) -> None:
        super().__init__(destination)
        self._commit = commit

    def work(self, element: list[ChunkResult | int], *sides: Any) -> Iterator[str]:
        run = self._commit.run
        found = [each for each in element if isinstance(each, ChunkResult)]
        try:
            self._commit(found, entered=[each for each in element if isinstance(each, int)])
        except Exception as error:
            if run.owner.is_local and Failure.of(error).is_final:
                publishing.discard(run)  # No launcher may be there to do it.
            raise
        yield run.output
