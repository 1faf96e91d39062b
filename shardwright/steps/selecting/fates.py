"""What the steps of this package share in making their `Result`."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from shardwright.core import fields
from shardwright.core.batch import Batch
from shardwright.core.cells import Mask
from shardwright.core.step import Remark, Result
from shardwright.sources import keys
from shardwright.sources.rows import Rows


def kept(rows: Rows, wanted: Mask, exactly: bool = False) -> Rows:
    """``exactly`` also leaves out the rows past ``--limit``, which `Rows` otherwise hold on to."""
    is_whole = wanted.all() and not (exactly and len(rows) < len(rows.positions))
    return rows if is_whole else rows.only(np.flatnonzero(wanted))


def rejects(batch: Batch, causes: Mapping[int, str]) -> list[Remark]:
    return [
        Remark(row, cause, {} if batch.ids.names else {"id": keys.name(batch.rows, row)})
        for row, cause in causes.items()
    ]


def seek(rows: Rows, flag: str, field: str, result: Result, later: Sequence[str] = ()) -> None:
    """Notes whether these rows have the field. It is an error if no row of the input has."""
    plain = re.sub(r"\.\d+(?=\.|$)", "", field)
    is_there = field in rows.paths or any(fields.is_below(path, plain) for path in rows.paths)
    result.observed.sought[f"{flag} {field}"] = None if is_there else [*rows.paths, *later]
