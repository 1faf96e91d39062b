"""Serializes the rows of batches as ``tf.train.Example``, and gives each record its split."""

import dataclasses
import functools

import apache_beam as beam

from shardwright.sources.keys import DEFAULT_KEY
from shardwright.steps.boxes.finish import FinishBoxes
from shardwright.steps.documents import TakeKeys, seek_id
from shardwright.steps.pictures import for_tfds
from shardwright.steps.selecting.split_by import TakeMappedSplits
from shardwright.steps.splitting import AssignSplits, KeepSplits, drop_outside_splits
from shardwright.steps.to_examples import Encode, RejectUnknownLabels
from shardwright.steps.unlabelled import DropUnlabelled
from transforms import steps
from transforms.flow import Flow


@dataclasses.dataclass(eq=False, repr=False)
class BatchesToExamples(beam.PTransform):
    """Takes and gives `Batch`. The rows that it gives are `Examples`."""

    flow: Flow
    target: str | None
    id: str | None
    labels: RejectUnknownLabels | None
    keys: TakeKeys | None
    splits: AssignSplits | KeepSplits | None
    unlabelled: DropUnlabelled | None
    tfds: bool

    @property
    def key_when_read(self) -> str | None:
        """The field from which rows must take their split keys as they enter the flow."""
        if self.keys or not isinstance(self.splits, AssignSplits):
            return None
        return self.splits.split_key or DEFAULT_KEY

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        destination, boxes = self.flow.destination, self.flow.boxes
        batches = steps.recheck_pictures(batches, self.flow)  # A plain Beam step may come before.
        if self.id:
            batches |= steps.apply("SeekId", functools.partial(seek_id, self.id), destination)
        if destination.split_by and destination.maps_splits:
            batches |= steps.apply(
                "TakeSplits", TakeMappedSplits(destination.split_by), destination
            )
        elif isinstance(self.splits, KeepSplits):
            batches |= steps.apply("DropOutsideSplits", drop_outside_splits, destination)
        if self.unlabelled and not boxes:
            batches |= steps.apply("DropUnlabelled", self.unlabelled, destination)
        if self.tfds and self.flow.pictures:
            names, defaults = self.flow.pictures.names, self.flow.pictures.defaults
            convert = functools.partial(for_tfds.convert, names.data, defaults.keeps_name)
            batches |= steps.apply("ConvertForTfds", convert, destination)
        if boxes:
            finish = FinishBoxes(boxes.label_map, drop_unlabelled=bool(self.unlabelled))
            batches |= steps.apply("FinishBoxes", finish, destination)
        if self.keys:
            batches |= steps.apply("TakeKeys", self.keys, destination)
        batches |= steps.apply("ToExamples", Encode(self.target, bool(boxes)), destination)
        if self.labels:
            batches |= steps.apply("CheckLabels", self.labels, destination)
        if self.splits:
            batches |= steps.apply("Split", self.splits, destination)
        return batches
