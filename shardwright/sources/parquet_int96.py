"""Chooses the unit in which Arrow reads INT96, the timestamp of Spark, Hive and Impala.

In nanoseconds, a date outside the years 1677 to 2262 wraps around. So they are read in
milliseconds. But before its version 23, pyarrow wrote a time before 1970 with a negative time of
day, which in any other unit than nanoseconds comes out 2**64 ns, or 584 years, too late.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.core.errors import ReadError
from shardwright.sources import arrow_values

USUAL_UNIT = "ms"
_FIRST_SOUND_PYARROW = 23


def unit(file: pq.ParquetFile, group: int, reopen: Callable[[str], pq.ParquetFile]) -> str:
    """For one row group. ``reopen`` opens the file with a unit."""
    writer = re.match(r"parquet-cpp\S* version (\d+)", file.metadata.created_by or "")
    if not (writer and int(writer[1]) < _FIRST_SOUND_PYARROW):
        return USUAL_UNIT
    if not (columns := [at for at, c in enumerate(file.schema) if c.physical_type == "INT96"]):
        return USUAL_UNIT
    needs_ns = needs_ms = False
    readings = (_ticks(each, group, columns) for each in (file, reopen("ns")))
    for ms, ns in zip(*readings, strict=True):
        wraps = np.rint((ms * 1e6 - ns) / 2.0**64).astype(np.int64)
        # A date that does not fit nanoseconds was written in whole microseconds. 2**64 ns is not.
        is_late = (wraps != 0) & ((ns % 1000 + wraps * (2**64 % 1000)) % 1000 != 0)
        needs_ns |= is_late.any()
        needs_ms |= (wraps != is_late).any()
    if needs_ns and needs_ms:
        raise ReadError(
            "it has INT96 times before 1970, which its pyarrow wrote wrongly, and dates outside "
            f"the years 1677 to 2262. Write it again, with pyarrow {_FIRST_SOUND_PYARROW} or later."
        )
    return "ns" if needs_ns else USUAL_UNIT


def _ticks(file: pq.ParquetFile, group: int, columns: list[int]) -> Iterator[np.ndarray]:
    for batch in file.reader.iter_batches(65_536, [group], columns, use_threads=False):
        for leaf in arrow_values.leaves(batch.columns):
            if pa.types.is_timestamp(leaf.type):
                yield np.asarray(leaf.view(pa.int64()).drop_null())
