"""``--join``: gives each row the columns of the side table's row with the same key."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from shardwright.core.batch import Batch, Indexes
from shardwright.core.cells import Cells
from shardwright.core.errors import ReadError
from shardwright.core.step import FILTERED, Result
from shardwright.core.wording import some
from shardwright.sources.arrow_rows import ArrowRows
from shardwright.sources.rows import Rows
from shardwright.steps.selecting import fates, lookup_keys
from shardwright.steps.selecting.key_index import ABSENT
from shardwright.steps.selecting.lookup_keys import Key
from shardwright.steps.selecting.side_table import SideTable

UNMATCHED = "unmatched"


@dataclasses.dataclass(frozen=True)
class Join:
    table: SideTable
    path: str
    key: Key
    unmatched: str = "reject"
    """What becomes of a row without a match: ``reject``, ``keep`` or ``drop``."""
    prefix: str = ""

    @property
    def columns(self) -> list[str]:
        return [self.prefix + name for name in self.table.columns]

    def __call__(self, batch: Batch) -> Result:
        rows, result = batch.rows, Result(None, joined=self.columns)
        if shared := [name for name in self.columns if name in rows.paths]:
            raise ReadError(
                f"it has {some(shared)}, and so has {self.path}. "
                "To tell them apart, pass --join-prefix, as in --join-prefix new_."
            )
        result.observed.warnings += self.table.warnings
        owners, keys = self.key.of(batch, result)
        single = lookup_keys.single(owners, len(rows))
        numbers = np.full(len(rows), ABSENT)
        numbers[owners[single]] = self.table.index.find(keys.take(single))
        kept = numbers != ABSENT
        lacking = np.flatnonzero(~kept)
        if self.unmatched == "keep":
            kept[:], result.observed.counts[UNMATCHED] = True, len(lacking)
        elif self.unmatched == "drop":
            result.left_out[f"{FILTERED}--join"] = lacking
        elif len(lacking):
            known = dict(zip(owners[single].tolist(), keys.take(single).to_pylist(), strict=True))
            field = next(iter(self.key.fields(rows.paths)), self.key.field or "id")
            causes = {row: self._cause(field, known.get(row)) for row in lacking.tolist()}
            result.rejects = fates.rejects(batch, causes)
        own = fates.kept(rows, kept, exactly=True)
        arrays = dict(zip(self.columns, self.table.take(numbers[kept]).columns, strict=True))
        result.rows = JoinedRows(own, ArrowRows(arrays, own.positions, (), {}))
        return result

    def _cause(self, field: str, key: str | None) -> str:
        name = self.path.rpartition("/")[2]
        cause = f"{name} has no row for {field} {key[:100]}" if key else f"it has no single {field}"
        return f"--join: {cause}. To keep such rows, pass --unmatched keep"


class JoinedRows(Rows):
    def __init__(self, own: Rows, added: Rows) -> None:
        super().__init__(own.positions)
        self.are_documents, self.left_out = own.are_documents, own.left_out
        self._own, self._added = own, added

    @property
    def paths(self) -> Collection[str]:
        return dict.fromkeys([*self._own.paths, *self._added.paths])

    @property
    def content(self) -> Rows:
        return self._own

    def read_column(self, path: str) -> Cells:
        cells = self._added.cells(path)
        return cells if len(cells.rows) or path in self._added.paths else self._own.cells(path)

    def documents(self) -> list[dict[str, Any]]:
        return self._documents

    @functools.cached_property
    def _documents(self) -> list[dict[str, Any]]:
        pairs = zip(self._own.documents(), self._added.documents(), strict=True)
        return [own | added for own, added in pairs]

    def only(self, indexes: Indexes) -> Rows:
        return JoinedRows(self._own.only(indexes), self._added.only(indexes))
