"""Serializes the rows of batches as ``tf.train.Example``, and gives each record its split."""

import dataclasses
from collections.abc import Mapping

import apache_beam as beam

from shardwright.steps.splitting import AssignSplits
from shardwright.steps.to_examples import Encode, RejectUnknownLabels
from transforms import steps
from transforms.flow import Flow


@dataclasses.dataclass(eq=False, repr=False)
class BatchesToExamples(beam.PTransform):
    """Takes and gives `Batch`. The rows that it gives are `Examples`."""

    flow: Flow
    target: str | None
    labels: RejectUnknownLabels | None
    shares: Mapping[str, float] | None

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        destination = self.flow.destination
        batches = steps.recheck_pictures(batches, self.flow)  # A plain Beam step may come before.
        batches |= steps.apply("ToExamples", Encode(self.target), destination)
        if self.labels:
            batches |= steps.apply("CheckLabels", self.labels, destination)
        if self.shares:
            batches |= steps.apply("Split", AssignSplits(self.shares), destination)
        return batches
