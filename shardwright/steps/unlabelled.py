"""``--drop-unlabelled``."""

import dataclasses

import numpy as np

from shardwright.core.batch import Batch, pick
from shardwright.core.cells import NO_CELLS, Columns
from shardwright.core.step import Result
from shardwright.steps import row_encoder


@dataclasses.dataclass(frozen=True)
class DropUnlabelled:
    """The step that leaves out each row whose record would lack the target.

    It comes before the rows are serialized, so the manifest describes only those that are kept.
    """

    target: str

    def __call__(self, batch: Batch) -> Result:
        rows = batch.rows
        if isinstance(rows, Columns):
            labelled = np.zeros(len(rows), bool)
            labelled[rows.cells.get(self.target, NO_CELLS).rows] = True
        else:
            labelled = np.array([not row_encoder.lacks(row, self.target) for row in rows])
        if labelled.all():
            return Result(rows)
        kept = pick(rows, np.flatnonzero(labelled))
        return Result(kept, left_out={"unlabelled": np.flatnonzero(~labelled)})
