"""Between the `Columns` of a table and an Arrow record batch."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from shardwright.core import field_values
from shardwright.core.cells import ARROW_TYPES, Cells, Columns
from shardwright.core.fields import Kind
from shardwright.core.schema import Column
from shardwright.sources.rows import Rows
from shardwright.steps.column_types import casting

# Most of Arrow's functions do not mix large strings with Python's.
_TYPES = {**ARROW_TYPES, "text": pa.string(), "binary": pa.binary()}


def from_columns(rows: Columns) -> pa.RecordBatch:
    """A missing value is a null."""
    arrays = {
        name: _array(cells, rows.kinds[name], len(rows)) for name, cells in rows.cells.items()
    }
    return pa.RecordBatch.from_pydict(arrays)


def empty(columns: Iterable[Column]) -> pa.RecordBatch:
    """With the types that `from_columns` gives."""
    types = {c.name: pa.list_(_TYPES[c.type]) if c.list else _TYPES[c.type] for c in columns}
    return pa.RecordBatch.from_pylist([], pa.schema(types))


def _array(cells: Cells, kind: Kind, count: int) -> pa.Array:
    values = cells.items.cast(_TYPES[kind])
    if cells.sizes is not None:
        offsets = np.concatenate([[0], np.cumsum(cells.sizes)]).astype(np.int32)
        values = pa.ListArray.from_arrays(offsets, values)
    if len(values) == count:
        return values
    places = np.full(count, -1)
    places[cells.rows] = np.arange(len(values))
    return values.take(pa.array(places, mask=places < 0))


def to_columns(rows: Rows, known: Mapping[str, Kind]) -> tuple[Columns, dict[int, str]]:
    """Each column with the type of its values, and why the values of some rows do not fit it.

    Whole numbers stay floats in a column that is ``known`` to hold floats.
    """
    columns, kinds, misfits = {}, {}, dict[int, str]()
    for path in rows.paths:
        cells = rows.cells(path)
        if not (kind := cells.kind):
            if not len(cells.rows):
                continue
            found = {field_values.kind_of(item) for item in cells.items if item is not None}
            kind = field_values.widest(found) if found else known.get(path)
        kind = "float" if kind == "int" and known.get(path) == "float" else kind
        if kind:
            cast = casting.cast(cells, Column(path, path, kind, cells.sizes is not None))
            columns[path], kinds[path] = cast.cells, kind
            misfits |= {row: f"{path}: {cause}" for row, cause in cast.misfits.items()}
    return Columns(len(rows), columns, kinds), misfits
