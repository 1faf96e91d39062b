"""Restores what pandas keeps in the metadata of Parquet and Arrow: its index, and its periods."""

import calendar
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.core.cells import ARROW_TYPES
from shardwright.core.errors import ReadError
from shardwright.sources import arrow_values
from shardwright.sources.rows import distinct

# Where pandas keeps an index that has no name, or the name of a column.
_INDEX = re.compile(r"__index_level_(\d+)__")
_PERIOD = "pandas.period"
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# NumPy's unit for a frequency, in the spellings of pandas before and since its 2.2.
_UNITS = {"H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_UNITS |= {unit: unit for unit in ("M", "D", "h", "s", "ms", "us", "ns")}


class _Range(NamedTuple):
    name: str
    start: int
    step: int


class PandasColumns:
    """Names the columns of one file's batches. A file that pandas did not write passes too."""

    def __init__(
        self, schema: pa.Schema, count_rows: Callable[[], int], warn: Callable[[str], None]
    ) -> None:
        self.left_out: dict[str, str] = {}
        self._warn = warn
        self._frequencies = [_frequency(field) for field in schema]
        self._twins: dict[int, int] = {}
        """For an index with the name of a column: the places of both."""
        indexes, index_names = _metadata(schema)
        names = [self._name(schema, at, index_names, len(indexes)) for at in range(len(schema))]
        kept = [at for at, name in enumerate(names) if name is not None]
        self._places = dict(zip(distinct(names[at] or "" for at in kept), kept, strict=True))
        self._ranges = [
            found for index in indexes if (found := self._range(index, count_rows)) is not None
        ]

    def __call__(self, batch: pa.RecordBatch, first_row: int) -> dict[str, pa.Array]:
        """``first_row`` counts from 1."""
        arrays = [arrow_values.unwrapped(array) for array in batch.columns]
        for index, column in self._twins.items():
            if not arrays[index].equals(arrays[column]):
                self._warn_of_twin(batch.schema.field(column).name)
        for at, frequency in enumerate(self._frequencies):
            arrays[at] = _starts(arrays[at], frequency) if frequency else arrays[at]
        columns = {name: arrays[at] for name, at in self._places.items()}
        for name, start, step in self._ranges:
            index = pa.array(start + step * (first_row - 1 + np.arange(batch.num_rows)))
            if not columns.setdefault(name, index).equals(index):
                self._warn_of_twin(name)
        return columns

    def _name(self, schema: pa.Schema, at: int, given: dict[str, Any], levels: int) -> str | None:
        """None for a column that is left out."""
        field = schema.field(at)
        if not (level := _INDEX.fullmatch(field.name)):
            return str(field.name)
        name = given.get(field.name)
        if name is not None and name != field.name:
            if str(name) not in schema.names:
                return str(name)
            self._twins[at] = schema.names.index(str(name))
            return None
        type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if self._frequencies[at] or pa.types.is_timestamp(type) or pa.types.is_date(type):
            return f"level_{level[1]}" if levels > 1 else "index"  # As reset_index names it.
        self.left_out[field.name] = "a pandas index without a name"
        return None

    def _range(self, index: Any, count_rows: Callable[[], int]) -> _Range | None:
        match index:
            case {"name": name, "start": int(start), "stop": int(stop), "step": int(step)}:
                if name is None or not step:
                    return None
                if len(range(start, stop, step)) == count_rows():
                    return _Range(str(name), start, step)
                self._warn(
                    f"the pandas index {name} was left out: it is stored as a range, which does "
                    "not fit the file's rows. Write the file with index=True."
                )
        return None

    def _warn_of_twin(self, name: str) -> None:
        self._warn(f"the pandas index {name} was left out, as another column has that name.")


def _metadata(schema: pa.Schema) -> tuple[list[Any], dict[str, Any]]:
    """The levels of the index, and the name that pandas has for each stored column."""
    try:
        found = schema.pandas_metadata or {"index_columns": [], "columns": []}
        names = {each.get("field_name"): each["name"] for each in found["columns"]}
        return list(found["index_columns"]), names
    except (ValueError, LookupError, TypeError, AttributeError):
        return [], {}  # Any program can write this key, and the columns do not depend on it.


def _frequency(field: pa.Field) -> str | None:
    """For a column of periods. Arrow gives it a type of its own only where pandas is in use."""
    type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    metadata = field.metadata or {}
    if isinstance(type, pa.ExtensionType) and type.extension_name == _PERIOD:
        return str(type.freq)
    if metadata.get(b"ARROW:extension:name") == _PERIOD.encode():
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def _starts(periods: pa.Array, frequency: str) -> pa.Array:
    """When each period starts. pandas stores how many lie between it and the one of 1970-01-01."""
    ordinals = np.asarray(periods.fill_null(0), np.int64)
    # A year, a quarter or a week is named after the month or the day with which it ends.
    kind, _, end = frequency.lstrip("0123456789").partition("-")
    if kind in ("Y", "A", "Q") and end in _MONTHS:
        counts, unit = ordinals * (3 if kind == "Q" else 12) + _MONTHS.index(end) - 11, "M"
    elif kind == "W" and end in _WEEKDAYS:
        counts, unit = ordinals * 7 + _WEEKDAYS.index(end) - 10, "D"
    elif kind == "B":
        weeks, days = np.divmod(ordinals + calendar.THURSDAY, 5)
        counts, unit = weeks * 7 + days - calendar.THURSDAY, "D"
    elif kind in _UNITS:
        counts, unit = ordinals, _UNITS[kind]
    else:
        raise ReadError(f"periods of {frequency} are not known. Convert them with to_timestamp().")
    starts = counts.astype(f"datetime64[{unit}]").astype("datetime64[ms]").view(np.int64)
    return pa.array(starts, ARROW_TYPES["date"], mask=np.asarray(periods.is_null()))
