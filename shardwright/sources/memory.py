"""Saves a list of dicts or a DataFrame as a file, which workers can read like any other."""

import contextlib
import datetime
import decimal
import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from bson import json_util

from shardwright.core import field_values
from shardwright.core.errors import UsageError
from shardwright.storage.folders import Folder

_ROWS_A_GROUP = 65_536


def save(rows: Any, folder: Folder) -> str:
    """Gives the file's path."""
    if not hasattr(rows, "columns"):
        return _save_dicts(rows, folder)
    frame = rows.reset_index(drop=not any(rows.index.names)).rename(columns=str)
    if frame.columns.has_duplicates:
        raise UsageError("two columns of the DataFrame have the same name.")
    # Arrow refuses a column that mixes types, and bends some mixtures to its first value's.
    if not any(dtype == np.dtype(object) for dtype in frame.dtypes):
        with contextlib.suppress(pa.ArrowException):
            table = pa.Table.from_pandas(frame, preserve_index=False)
            with folder.create("rows.parquet") as file:
                pq.write_table(table, file, row_group_size=_ROWS_A_GROUP)
            return folder.path("rows.parquet")
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return _save_dicts((dict(zip(frame.columns, row, strict=True)) for row in values), folder)


def _save_dicts(rows: Iterable[Any], folder: Folder) -> str:
    encoder = json.JSONEncoder(default=_extended)
    with folder.create("rows.jsonl") as file:
        for number, row in enumerate(rows, 1):
            try:
                if not isinstance(row, Mapping):
                    raise TypeError("it is not a dict")
                file.write(encoder.encode(row).encode() + b"\n")
            except (TypeError, ValueError, RecursionError) as error:
                raise UsageError(f"row {number} of the input: {error}.") from None
    return folder.path("rows.jsonl")


def _extended(value: Any) -> Any:
    """What JSON lacks, as Extended JSON."""
    match value:
        case np.datetime64():
            return value.astype("datetime64[ms]").tolist()
        case np.generic() | np.ndarray():
            return value.tolist()
        case Mapping():
            return dict(value)
        case decimal.Decimal():
            return {"$numberDecimal": str(value)}
        case datetime.date() | datetime.time() | datetime.timedelta() | uuid.UUID():
            return field_values.plain(value) if value == value else None  # pandas has a NaT.
    return json_util.default(value, json_util.CANONICAL_JSON_OPTIONS)
