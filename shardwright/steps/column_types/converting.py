"""From the rows of a unit to batches of records, with every row accounted for."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.core import field_values, fields, stats
from shardwright.core.batch import Batch
from shardwright.core.cells import Cells, Rows
from shardwright.core.chunk import Piece, Place, Unit
from shardwright.core.errors import ShardwrightError
from shardwright.core.ledger import Entry, Ledger
from shardwright.core.strings import Indexes
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources.reading import Found, Reader
from shardwright.steps import column_encoder
from shardwright.steps.column_types import casting, keys
from shardwright.steps.column_types.schema import Schema

_BATCH_BYTES = 512 * 1024
# For each unit. An input that has gone wrong can have a new column in every row.
_MOST_WARNINGS = 50
# A reason is cut short, and its cause comes last.
_LONGEST_PATH = 80


@dataclasses.dataclass
class Table:
    """Neighbouring rows of one file, cast to the schema."""

    place: Place
    """Of no row in particular."""
    positions: Indexes
    kept: Indexes
    """The rows that become records. No other has a value in any column."""
    columns: dict[str, Cells]
    keys: list[str] | None
    """One for each kept row."""

    def to_dicts(self) -> Iterator[tuple[Place, dict[str, Any]]]:
        rows: dict[int, dict[str, Any]] = {row: {} for row in self.kept.tolist()}
        for name, cells in self.columns.items():
            values = cells.items.to_pylist()
            if cells.sizes is not None:
                ends = np.cumsum(cells.sizes)
                values = [values[a:b] for a, b in zip(ends - cells.sizes, ends, strict=True)]
            for row, value in zip(cells.rows.tolist(), values, strict=True):
                rows[row][name] = value
        for row, features in rows.items():
            yield self.place._replace(offset=int(self.positions[row])), features


def read(
    unit: Unit, reader: Reader, schema: Schema, ledger: Ledger, split_key: str | None
) -> Iterator[Table]:
    """``split_key`` is the field to take keys from, if any are wanted."""
    if schema.surveyed is not None and unit.index not in schema.surveyed:
        raise ShardwrightError(f"the type pass missed unit {unit.index}. Run the build again.")
    piece = Piece(unit.index, 0)
    entry = ledger.entry(piece)
    for found in reader.read(unit):
        if schema.given:
            _note_new_columns(found.rows, schema, reader.settings, entry)
        table = _cast(
            found, Place(found.path, 0, piece, found.measure), schema, reader.settings, ledger
        )
        if len(table.kept):
            if split_key:
                table.keys = _keys(found.rows, table.kept, split_key, entry)
            entry.given += len(table.kept)
            yield table
    entry.spans += reader.spans
    entry.columns = schema.describe()
    entry.warnings[:0] = [*schema.warnings, *reader.notes[:_MOST_WARNINGS]]


def _cast(
    found: Found, place: Place, schema: Schema, settings: ReadSettings, ledger: Ledger
) -> Table:
    rows, entry = found.rows, ledger.entry(place.piece)
    kept = found.wanted & keys.matching(rows, settings.conditions)
    entry.taken += int(found.wanted.sum()) + len(rows.broken)
    if settings.where:
        entry.counts["filtered"] += int(found.wanted.sum() - kept.sum())
    rejects: list[tuple[int, str, Any, dict[str, str]]] = [(*row, None, {}) for row in rows.broken]
    columns = {}
    for column in schema.columns:
        cast = casting.cast(rows.cells(column.path).keep(kept), column)
        columns[column.name] = cast.cells
        if cast.holes:
            _warn(entry, f"missing items were left out of the lists of {column.name}.")
        for row, cause in cast.misfits.items():
            kept[row] = False
            position, reason = (
                int(rows.positions[row]),
                f"column {column.path[:_LONGEST_PATH]}: {cause}",
            )
            rejects.append((position, reason, _id(rows, row), {"column": column.path}))
    for position, reason, id, more in sorted(rejects, key=lambda reject: reject[0]):
        ledger.reject(place._replace(offset=position), reason, id, **more)
    if rejects:
        columns = {name: cells.keep(kept) for name, cells in columns.items()}
    return Table(place, rows.positions, np.flatnonzero(kept), columns, None)


def _id(rows: Rows, row: int) -> int | str | None:
    value = rows.documents[row].get(keys.DEFAULT_KEY) if rows.documents else None
    return value if value is None or isinstance(value, int) else str(field_values.key(value))[:200]


def _keys(rows: Rows, kept: Indexes, path: str, entry: Entry) -> list[str]:
    found = keys.of_field(rows, path)
    if None in found:
        if path != keys.DEFAULT_KEY and any(found[row] is None for row in kept):
            _warn(entry, f"rows without {path} were split by their content.")
        contents = keys.of_content(rows)
        return [contents[row] if (key := found[row]) is None else key for row in kept.tolist()]
    return [found[row] or "" for row in kept.tolist()]


def _note_new_columns(rows: Rows, schema: Schema, settings: ReadSettings, entry: Entry) -> None:
    known = {column.path for column in schema.columns}
    named = [selector.path for selector in settings.selectors]
    for path in rows.paths:
        if path not in known and not settings.drops(path):
            wanted = settings.takes(path) or any(fields.is_below(path, name) for name in named)
            if wanted and len(rows.cells(path).items):
                _warn(entry, f"column {path} is not in the schema, and was left out.")


def _warn(entry: Entry, line: str) -> None:
    if line not in entry.warnings and len(entry.warnings) < _MOST_WARNINGS:
        entry.warnings.append(line)


def to_batches(table: Table, target: str | None, ledger: Ledger) -> Iterator[Batch]:
    place, kept, count = table.place, table.kept, len(table.positions)
    entry = ledger.entry(place.piece)
    entry.taken += len(kept)
    stats.add(
        entry.features, {n: column_encoder.tally(cells) for n, cells in table.columns.items()}
    )
    records = column_encoder.encode(table.columns, count)
    if len(kept) < count:
        records = records.take(kept)
    labels = _labels(table.columns[target], count) if target in table.columns else None
    step = max(1, _BATCH_BYTES * len(records) // records.nbytes)
    for start in range(0, len(kept), step):
        rows = kept[start : start + step]
        batch = Batch(
            place.piece,
            place.path,
            place.measure,
            table.positions[rows].tolist(),
            records.slice(start, step).to_numpy(zero_copy_only=False).tolist(),
            labels=None if labels is None else labels[rows].tolist(),
            keys=None if table.keys is None else table.keys[start : start + step],
        )
        entry.given += len(batch.records)
        yield batch


def _labels(cells: Cells, count: int) -> Any:
    """An array of `Label` and None, if the column holds classes."""
    if cells.sizes is not None or cells.items.type == pa.float32():
        return None
    items = cells.items
    if items.type != pa.int64():
        try:
            items = items.cast(pa.large_string())
        except pa.ArrowInvalid:
            return None
    labels = np.full(count, None)
    labels[cells.rows] = items.to_numpy(zero_copy_only=False)
    return labels
