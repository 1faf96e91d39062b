"""The steps that call a user's function on each row. A row on which it raises is a reject."""

import dataclasses
from collections.abc import Callable, Generator, Mapping
from typing import Any

import numpy as np

from shardwright.core.batch import Batch, pick
from shardwright.core.cells import Columns
from shardwright.core.example import EmptyList
from shardwright.core.field_values import EXACT_DOUBLES
from shardwright.core.fields import MAX_DEPTH
from shardwright.core.step import FILTERED, Remark, Result
from shardwright.steps.documents import name_of
from shardwright.steps.mapping import calls

Row = dict[str, Any]
_IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None)})


@dataclasses.dataclass(frozen=True)
class Filter:
    function: Callable[[Row], object]
    reason: str

    def __call__(self, batch: Batch) -> Result:
        result = Result(None)
        verdicts = _call(lambda row: bool(self.function(row)), batch, result)
        dropped = [index for index, keep in verdicts.items() if not keep]
        result.left_out[FILTERED + self.reason] = dropped
        kept = np.array([index for index, keep in verdicts.items() if keep], np.int64)
        result.rows = pick(batch.rows, kept)  # A table stays in its columns.
        return result


@dataclasses.dataclass(frozen=True)
class Map:
    function: Callable[[Row], Mapping[str, Any]]

    def __call__(self, batch: Batch) -> Result:
        result = Result([])
        # A function may fill the same dict or array each time, so each is copied at once.
        mapped = _call(lambda row: _copied(self.function(row)), batch, result)
        for index, row in mapped.items():
            if isinstance(row, dict):
                result.rows.append(row)
            else:
                reason = f"the function of MapRows gave a {type(row).__name__}, and not a dict"
                result.rejects.append(Remark(index, reason))
        return result


@dataclasses.dataclass(frozen=True)
class FlatMap:
    """For a function that gives a dict, a list of dicts, or None."""

    function: Any
    """A callable, or a `UserFunction`."""
    name: str
    """For messages and counts."""

    def __call__(self, batch: Batch) -> Result:
        function, failed = calls.loaded(self.function), Result(None)
        mapped = _call(lambda row: _listed(function(row)), batch, failed)
        failures = {reject.row: reject for reject in failed.rejects}
        result, children, dropped, first = Result([]), [], [], 0
        for index in range(len(batch.rows)):
            made, count = mapped.get(index), 1
            if made is None:
                result.rejects.append(failures[index]._replace(row=first))
            elif odd := [type(row).__name__ for row in made if not isinstance(row, dict)]:
                reason = f"{self.name} gave a {odd[0]}, and not a dict, a list of dicts or None"
                result.rejects.append(Remark(first, reason))
            elif made:
                result.rows += made
                count = len(made)
            else:
                dropped.append(first)
            children.append(count)
            first += count
        result.children, result.left_out = children, {FILTERED + self.name: dropped}
        if isinstance(batch.rows, Columns):
            _keep_floats(result.rows, batch.rows)
        return result


def _listed(made: Any) -> list[Any]:
    if isinstance(made, list | tuple | Generator):
        return [_copied(row) for row in made if row is not None]
    return [] if made is None else [_copied(made)]


def _keep_floats(rows: list[Row], given: Columns) -> None:
    """So that ``row["age"] or 0`` does not give a column two types."""
    for name in (name for name, kind in given.kinds.items() if kind == "float"):
        for row in rows:
            if type(value := row.get(name)) is int and abs(value) <= EXACT_DOUBLES:
                row[name] = float(value)


def _copied(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A copy that shares nothing changeable. The pictures of a document share its lists."""
    if type(value) in _IMMUTABLE or not depth:
        return value
    if isinstance(value, Mapping):
        if _IMMUTABLE.issuperset(map(type, value.values())):
            return dict(value)
        return {name: _copied(item, depth - 1) for name, item in value.items()}
    if type(value) in (list, tuple):
        if _IMMUTABLE.issuperset(map(type, value)):
            return value[:]
        return type(value)(_copied(item, depth - 1) for item in value)
    return value.copy() if isinstance(value, np.ndarray | bytearray | EmptyList) else value


def _call(function: Callable[[Row], Any], batch: Batch, result: Result) -> dict[int, Any]:
    """What the function gives for each row on which it does not raise. It gets a copy."""
    values = {}
    with calls.PRINTS.to_stderr():
        for index, row in enumerate(batch.rows):
            value, cause = calls.attempt(function, _copied(row))
            if cause:
                details = {} if batch.ids.names else {"id": name_of(row)}
                result.rejects.append(Remark(index, cause, details))
            else:
                values[index] = value
    return values
