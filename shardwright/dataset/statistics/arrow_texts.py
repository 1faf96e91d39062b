"""Counts texts in Arrow, several times as quickly as Python. The light install does without."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.statistics.texts import LONGEST_VALUE, Texts


def count(parts: Sequence[Any]) -> Texts | None:
    """A `collector.TextCounter`."""
    counted = pa.chunked_array(parts, pa.large_binary()).value_counts()
    try:
        values = counted.field("values").cast(pa.large_string())
    except pa.ArrowInvalid:
        return None
    counts = counted.field("counts").to_numpy()
    if not (is_short := pc.binary_length(values).to_numpy() <= LONGEST_VALUE).all():
        values, counts = values.filter(is_short), counts[is_short]
    return Texts.counted(lambda at: values.take(at).to_numpy(zero_copy_only=False).tolist(), counts)
