"""Makes columns of the partition folders that a file lies in, such as ``label=cat/``."""

import dataclasses
import urllib.parse
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.core.batch import Indexes
from shardwright.core.cells import NO_CELLS, Cells
from shardwright.sources import documents, keys
from shardwright.sources.csv import spelling
from shardwright.sources.rows import Rows
from shardwright.sources.source import ReadOptions

_NULL = "__HIVE_DEFAULT_PARTITION__"
# How DuckDB spelled it before its version 1.5. Unlike the above, this may also be a value.
_DOUBTFUL_NULL = "NULL"


def parse(partition: str) -> dict[str, str]:
    """The text of each column in `InputFile.partition`, which is empty for a null."""
    pairs = (map(urllib.parse.unquote, folder.split("=")) for folder in partition.split("/"))
    return {name: "" if text == _NULL else text for name, text in pairs}


class PartitionedRows(Rows):
    """A file's rows with its partition's columns. Some writers store those in the file too."""

    def __init__(self, rows: Rows, texts: Mapping[str, str], options: ReadOptions) -> None:
        super().__init__(rows.positions, rows.unreadable)
        self.are_documents, self.left_out = rows.are_documents, rows.left_out
        self._rows, self._options, self.splits = rows, options, rows.splits
        self._style = spelling.Style(mark=".", is_stated=bool(options.decimal))
        self._given, nulls = texts, options.null or [_DOUBTFUL_NULL]
        self._texts = {name: "" if text in nulls else text for name, text in texts.items()}

    @property
    def paths(self) -> Collection[str]:
        return dict.fromkeys([*self._rows.paths, *self._texts])

    def read_column(self, path: str) -> Cells:
        if path not in self._texts:
            return self._rows.cells(path)
        if path in self._rows.paths:  # Of documents, only some may have the field.
            return self._of_documents(path) if self.are_documents else self._rows.cells(path)
        if not (text := self._texts[path]):
            is_doubtful = self._given[path] == _DOUBTFUL_NULL and not self._options.null
            return dataclasses.replace(NO_CELLS, notes=frozenset(["null:NULL"] * is_doubtful))
        count, value = len(self.positions), spelling.value(text)
        spelled = pa.repeat(pa.scalar(text, pa.large_string()), count)
        if isinstance(value, str):
            return Cells(np.arange(count), spelled)
        return Cells(np.arange(count), pa.repeat(value, count), spelled=spelled, style=self._style)

    def documents(self) -> list[dict[str, Any]]:
        values = {
            name: spelling.value(text) if text else None for name, text in self._texts.items()
        }
        return [{**values, **document} for document in self._rows.documents()]

    def only(self, indexes: Indexes) -> Rows:
        return PartitionedRows(self._rows.only(indexes), self._given, self._options)

    def conflicts(self) -> Iterator[str]:
        """A warning for each column in which the file says something else than its folder."""
        for name, text in self._texts.items():
            if self._is_stored(name) and not keys.matching(self, {name: [text]}).all():
                yield f"its own {name} differs from that of its folder. Its own was kept."

    def _is_stored(self, name: str) -> bool:
        if self.are_documents:  # Quicker than making columns of them.
            return any(name in document for document in self._rows.documents())
        return name in self._rows.paths

    def _of_documents(self, name: str) -> Cells:
        values = documents.gather({name: document[name]} for document in self.documents())
        return documents.to_cells(values.get(name, {}), self._options.null)
