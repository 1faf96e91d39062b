"""Examples as rows. Unlike the fields of documents, their features are kept just as they are."""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.core import example, example_reading
from shardwright.core.batch import Indexes, pick
from shardwright.core.cells import ARROW_TYPES, NO_CELLS, Cells
from shardwright.core.example import EmptyList, FeatureType, StoredNaN
from shardwright.core.fields import Kind
from shardwright.sources.rows import Rows
from shardwright.sources.tfrecord.columns import FeatureColumns

_LONGEST_NAME = 200
_KINDS: dict[type, Kind] = {int: "int", float: "float", StoredNaN: "float", bytes: "binary"}
_KINDS_OF_LISTS: dict[FeatureType, Kind] = {"int64": "int", "float": "float", "bytes": "binary"}


class ExampleRows(Rows):
    def __init__(
        self,
        positions: Indexes,
        records: list[bytes],
        unreadable: Sequence[tuple[int, str]] = (),
        named: bool = False,
    ) -> None:
        """``records`` are `example_reading.normalized`. Names are slow to find for a table."""
        super().__init__(positions, unreadable)
        self._records = records
        self.names = list(map(_name, self._documents)) if named else None

    @functools.cached_property
    def _columns(self) -> FeatureColumns:
        return FeatureColumns(self._records)

    @functools.cached_property
    def _documents(self) -> list[dict[str, Any]]:
        return list(map(example_reading.as_row, self._records))

    @property
    def paths(self) -> Collection[str]:
        return self._columns.entries

    def read_column(self, path: str) -> Cells:
        if path in self.paths:
            return self._columns.cells(path) or _cells(self._values(path))
        name, _, index = path.rpartition(".")  # As in boxes.0
        if not (name in self.paths and index.isdecimal()):
            return NO_CELLS
        lists = ((row, _listed(value)) for row, value in self._values(name).items())
        picked = {row: items[int(index)] for row, items in lists if int(index) < len(items)}
        return _cells(picked) if picked else NO_CELLS

    def _values(self, name: str) -> dict[int, Any]:
        return {row: found[name] for row, found in enumerate(self._documents) if name in found}

    def documents(self) -> list[dict[str, Any]]:
        return self._documents

    def only(self, indexes: Indexes) -> Rows:
        records = pick(self._records, indexes)
        return ExampleRows(self.positions[indexes], records, named=self.names is not None)


def _name(features: dict[str, Any]) -> str | None:
    """By which the user can find a reject."""
    name = features.get("image/filename", features.get("_id"))
    if isinstance(name, bytes):
        return name[:_LONGEST_NAME].decode(errors="backslashreplace")
    return str(name) if isinstance(name, int) else None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _cells(column: dict[int, Any]) -> Cells:
    """What `FeatureColumns` does for the usual features, for any."""
    rows, items = np.fromiter(column, np.int64), list(column.values())
    if (types := set(map(type, items))) <= _KINDS.keys():
        kinds = frozenset(_KINDS[each] for each in types)
        return Cells(rows, _packed(items, kinds), stored_as=kinds)
    lists = list(map(_listed, items))
    own = list(map(_kind, lists))
    kinds = frozenset(filter(None, own))
    return Cells(
        rows,
        _packed(list(itertools.chain.from_iterable(lists)), kinds),
        sizes=np.fromiter(map(len, lists), np.int64),
        stored_as=kinds,
        typed=np.fromiter(map(bool, own), bool),
    )


def _kind(values: list[Any]) -> Kind | None:
    if values:
        return _KINDS[type(values[0])]
    return _KINDS_OF_LISTS[values.type] if isinstance(values, EmptyList) else None


def _packed(items: list[Any], kinds: frozenset[Kind]) -> Any:
    if len(kinds) != 1:
        return items
    if kinds == {"float"}:
        return pa.array(np.frombuffer(example.pack_floats(items), "<f4"))
    return pa.array(items, ARROW_TYPES[min(kinds)])
