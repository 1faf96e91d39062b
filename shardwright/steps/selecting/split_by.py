"""``--split-by``: takes each row's split from one of its fields."""

import dataclasses
import re
from typing import Any

import numpy as np

from shardwright.core import fields
from shardwright.core.batch import Batch, pick
from shardwright.core.cells import Columns
from shardwright.core.conditions import SPLIT_NAME, SplitBy
from shardwright.core.fields import Kind, Unreadable
from shardwright.core.step import FILTERED, Remark, Result
from shardwright.sources.arrow_rows import ArrowRows
from shardwright.sources.documents import DocumentRows
from shardwright.sources.rows import Rows
from shardwright.steps import arrow_batches, row_encoder
from shardwright.steps.selecting import fates, filters, lookup_keys

_FLAG = "--split-by"
# In `RowIds.splits`, for a value that is past the bounds of all splits.
_OUTSIDE = ""


@dataclasses.dataclass(frozen=True)
class TakeSplits:
    """The step for the `Rows` of a source, so that the field need not become a feature."""

    by: SplitBy
    stated: Kind | None = None
    is_final: bool = True
    """False if `TakeMappedSplits` follows. Then no row is dropped here."""

    def __call__(self, batch: Batch) -> Result:
        rows, result = batch.rows, Result(batch.rows)
        result.splits, faults = _splits(rows, self.by, self.stated, result)
        if self.is_final:
            fates.seek(rows, _FLAG, self.by.field, result)
            result.rejects = fates.rejects(batch, _causes(self.by, result.splits, faults))
            result.rows = fates.kept(rows, _inside(result))
        return result


@dataclasses.dataclass(frozen=True)
class TakeMappedSplits:
    """The step for rows that a user has made. One that lacks the field keeps the input's split."""

    by: SplitBy

    def __call__(self, batch: Batch) -> Result:
        result = Result(None)
        found, faults = _splits(self._field(batch), self.by, None, result)
        for row, earlier in enumerate(batch.ids.splits or ()):
            found[row] = earlier if found[row] is None and row not in faults else found[row]
        result.splits = found
        is_there = faults or any(split is not None for split in found)
        known = batch.rows.cells if isinstance(batch.rows, Columns) else batch.rows[0]
        result.observed.sought[f"{_FLAG} {self.by.field}"] = (
            None if is_there else list(map(str, known))
        )
        result.rejects = [Remark(*each) for each in _causes(self.by, found, faults).items()]
        result.rows = pick(batch.rows, np.flatnonzero(_inside(result)))
        return result

    def _field(self, batch: Batch) -> Rows:
        field, positions = self.by.field, np.arange(len(batch.rows))
        if isinstance(batch.rows, Columns):
            table = arrow_batches.from_columns(batch.rows)
            return ArrowRows(
                dict(zip(table.column_names, table.columns, strict=True)), positions, (), {}
            )
        return DocumentRows(
            [(at, {field: _value(row, field)}) for at, row in enumerate(batch.rows)], ()
        )


def _value(row: dict[str, Any], field: str) -> Any:
    try:
        return row_encoder.as_builtin(fields.get(row, field))
    except ValueError as error:
        return Unreadable(str(error))


def _splits(
    rows: Rows, by: SplitBy, stated: Kind | None, result: Result
) -> tuple[list[str | None], dict[int, str]]:
    """Each row's split or else None, and what is wrong with those values that give none."""
    found, cells = np.full(len(rows), None), rows.cells(by.field)
    counts = np.bincount(cells.owners, minlength=len(rows))[: len(rows)]
    faults = dict.fromkeys(np.flatnonzero(counts > 1).tolist(), "it is a list")
    if by.rules:
        left = counts == 1
        found[left] = _OUTSIDE
        for name, bound in by.rules.items():
            verdict = bound and filters.judged(rows, _FLAG, bound, stated, result)
            faults |= verdict.misfits if verdict else {}
            found[taken := left & verdict.matches if verdict else left] = name
            left = left & ~taken
    else:
        owners, texts = lookup_keys.of_field(rows, by.field)
        coded = texts.dictionary_encode()
        values = coded.dictionary.to_pylist()
        found[owners] = np.array(list(map(_name, values)), object)[np.asarray(coded.indices)]
        for at in np.flatnonzero(np.equal(found[owners], None)):  # type: ignore[call-overload]
            faults[int(owners[at])] = (
                f"{texts[at].as_py()[:60]!r} cannot name a split. Use letters, digits and _"
            )
    found[list(faults)] = None
    return found.tolist(), faults


def _name(text: str) -> str | None:
    """Some file systems know no letter case, and a glob for ``test-*`` must not find ``test-2``."""
    name = re.sub("[ -]", "_", text.lower())
    return name if re.fullmatch(SPLIT_NAME, name) else None


def _causes(by: SplitBy, splits: Any, faults: dict[int, str]) -> dict[int, str]:
    lacking = [row for row, split in enumerate(splits) if split is None] if None in splits else []
    return {row: f"{_FLAG} {by.field}: {faults.get(row, 'it has no value')}" for row in lacking}


def _inside(result: Result) -> Any:
    """A mask of the rows that have a split. Those outside all bounds are left out."""
    splits = np.array(result.splits, object)
    result.left_out[f"{FILTERED}{_FLAG}"] = np.flatnonzero(splits == _OUTSIDE)
    return splits.astype(bool)
