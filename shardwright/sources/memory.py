"""Saves a list of dicts or a DataFrame as a file, which workers can read like any other."""

import contextlib
import datetime
import decimal
import json
import sys
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from bson import json_util
from bson.datetime_ms import DatetimeMS

from shardwright.core import field_values
from shardwright.core.errors import UsageError
from shardwright.storage.folders import Folder

_ROWS_A_GROUP = 65_536
_DATES = ("datetime64", "datetime", "date", "period")
_NO_JSON = (TypeError, ValueError, RecursionError)


def save(rows: Any, folder: Folder) -> str:
    """Gives the file's path."""
    if not hasattr(rows, "columns"):
        return _save_dicts(rows, folder)
    frame = _with_index_as_columns(rows)
    # Arrow refuses a column that mixes types, and bends some mixtures to its first value's.
    if not any(dtype == np.dtype(object) for dtype in frame.dtypes):
        with contextlib.suppress(pa.ArrowException, TypeError):  # The latter for sparse columns.
            table = pa.Table.from_pandas(frame, preserve_index=False)
            with folder.create("rows.parquet") as file:
                pq.write_table(table, file, row_group_size=_ROWS_A_GROUP)
            return folder.path("rows.parquet")
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return _save_dicts((dict(zip(frame.columns, row, strict=True)) for row in values), folder)


def _with_index_as_columns(frame: Any) -> Any:
    """With text for names. An index without a name is left out, unless it holds dates."""
    frame, index = frame.set_axis([str(name) for name in frame.columns], axis=1), frame.index
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    # As after set_index(drop=False).
    copies = {
        level.name
        for level in levels
        if level.name in frame.columns and level.equals(frame.set_index(level.name).index)
    }
    is_wanted = any(level.name is not None or level.inferred_type in _DATES for level in levels)
    frame = frame.drop(columns=copies).reset_index(drop=not is_wanted, allow_duplicates=True)
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise UsageError(f"two columns of the DataFrame, or one and its index, are named {name}.")
    return frame


def _save_dicts(rows: Iterable[Any], folder: Folder) -> str:
    encoder = json.JSONEncoder(default=_extended)
    with folder.create("rows.jsonl") as file:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise UsageError(f"row {number} of the input: it is not a dict.")
            try:
                file.write(encoder.encode(row).encode() + b"\n")
            except _NO_JSON as error:
                column = next((name for name in row if _fails(encoder, {name: row[name]})), "")
                raise UsageError(f"row {number} of the input, column {column}: {error}.") from None
    return folder.path("rows.jsonl")


def _fails(encoder: json.JSONEncoder, value: Any) -> bool:
    with contextlib.suppress(*_NO_JSON):
        encoder.encode(value)
        return False
    return True


def _extended(value: Any) -> Any:
    """What JSON lacks, as Extended JSON."""
    match value:
        case np.datetime64():
            return None if np.isnat(value) else DatetimeMS(int(value.astype("M8[ms]").astype(int)))
        case np.timedelta64():
            return float(value / np.timedelta64(1, "s"))
        case np.ndarray() if value.dtype.kind in "mM":
            return list(value)
        case np.generic() | np.ndarray():
            return value.tolist()
        case Mapping():
            return dict(value)
        case decimal.Decimal():
            return {"$numberDecimal": str(value)}
        case datetime.date() | datetime.time() | datetime.timedelta() | uuid.UUID():
            return field_values.plain(value) if value == value else None  # pandas has a NaT.
    if pandas := sys.modules.get("pandas"):  # Whoever has its values has imported it.
        if isinstance(value, pandas.Period):
            return value.start_time
        if isinstance(value, pandas.Interval):
            return {"left": value.left, "right": value.right}
        if value is pandas.NA:
            return None
    return json_util.default(value, json_util.CANONICAL_JSON_OPTIONS)
