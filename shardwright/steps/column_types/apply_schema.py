"""The first step for the rows of a table: ``--where``, and the cast of each column to its type."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from shardwright.core import field_values, fields
from shardwright.core.batch import Batch, Indexes
from shardwright.core.cells import Columns
from shardwright.core.schema import Schema
from shardwright.core.step import Remark, Result
from shardwright.sources import keys
from shardwright.sources.rows import Rows
from shardwright.steps.column_types import casting
from shardwright.steps.column_types.selection import Selection

# A reason is cut short, and its cause comes last.
_LONGEST_PATH = 80


class ApplySchema:
    """Turns the `Rows` of a source into `Columns`."""

    def __init__(self, schema: Schema, selection: Selection, split_key: str | None) -> None:
        """``split_key`` is None if there are no splits."""
        self._schema, self._selection, self._split_key = schema, selection, split_key
        self._kinds = {column.name: column.type for column in schema.columns}
        self._described = [dataclasses.asdict(column) for column in schema.columns]

    def __call__(self, batch: Batch) -> Result:
        rows: Rows = batch.rows
        result, kept = Result(None), rows.within_limit
        result.observed.columns = self._described
        warnings = result.observed.warnings = list(self._schema.warnings)
        if self._schema.given:
            warnings += self._new_columns(rows)
        if self._selection.where:
            matching = keys.matching(rows, self._selection.conditions)
            result.left_out["filtered"] = np.flatnonzero(kept & ~matching)
            kept &= matching
        columns = {}
        for column in self._schema.columns:
            cast = casting.cast(rows.cells(column.path).keep(kept), column)
            columns[column.name] = cast.cells
            if cast.holes:
                warnings.append(f"missing items were left out of the lists of {column.name}.")
            for row, cause in cast.misfits.items():
                kept[row] = False
                reason = f"column {column.path[:_LONGEST_PATH]}: {cause}"
                result.rejects.append(
                    Remark(row, reason, {"id": _id(rows, row), "column": column.path})
                )
        result.rows, indexes = Columns(len(kept), columns, self._kinds), np.flatnonzero(kept)
        if len(indexes) < len(kept):
            result.rows = result.rows.take(indexes)
        if self._split_key and len(indexes):
            result.keys = _keys(rows, indexes, self._split_key, warnings)[: len(rows)]
        return result

    def _new_columns(self, rows: Rows) -> Iterator[str]:
        selection, known = self._selection, {column.path for column in self._schema.columns}
        named = [selector.path for selector in selection.selectors]
        for path in rows.paths:
            if path not in known and not selection.drops(path):
                wanted = selection.takes(path) or any(fields.is_below(path, name) for name in named)
                if wanted and len(rows.cells(path).items):
                    yield f"column {path} is not in the schema, and was left out."


def _id(rows: Rows, row: int) -> int | str | None:
    value = rows.documents()[row].get(keys.DEFAULT_KEY) if rows.are_documents else None
    return value if value is None or isinstance(value, int) else str(field_values.key(value))[:200]


def _keys(rows: Rows, kept: Indexes, path: str, warnings: list[str]) -> list[str | None]:
    """A row without the field is split by all its values, also those that become no feature."""
    found = keys.of_field(rows, path)
    if None not in found:
        return found
    if path != keys.DEFAULT_KEY and any(found[row] is None for row in kept):
        warnings.append(f"rows without {path} were split by their content.")
    contents = keys.of_content(rows)
    return [content if key is None else key for key, content in zip(found, contents, strict=True)]
