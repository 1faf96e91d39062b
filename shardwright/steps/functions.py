"""The steps that call a user's function on each row. A row on which it raises is a reject."""

import contextlib
import dataclasses
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from shardwright.core.batch import Batch, pick
from shardwright.core.example import EmptyList
from shardwright.core.fields import MAX_DEPTH
from shardwright.core.step import REASON_MARK, Remark, Result
from shardwright.steps.documents import name_of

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
        result.left_out[f"filtered{REASON_MARK}{self.reason}"] = dropped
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
    with _PRINTS.to_stderr():
        for index, row in enumerate(batch.rows):
            try:
                values[index] = function(_copied(row))
            except MemoryError:
                raise  # As a reject, it would make the dataset depend on the machine's memory.
            except Exception as error:
                details = {} if batch.ids.names else {"id": name_of(row)}
                result.rejects.append(Remark(index, _reason(error), details))
    return values


def _reason(error: Exception) -> str:
    """The error, and the line of the user's function from which it came."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [(frame.f_code.co_filename, line) for frame, line in frames]
    places = [
        f"{os.path.basename(file)}, line {line}: " for file, line in lines if file != __file__
    ]
    return f"{places[0] if places else ''}{type(error).__name__}: {error}"


class _Prints:
    """Like ``contextlib.redirect_stdout``, but several of a worker's threads may be inside."""

    def __init__(self) -> None:
        self._lock, self._inside, self._stdout = threading.Lock(), 0, sys.stdout

    @contextlib.contextmanager
    def to_stderr(self) -> Iterator[None]:
        with self._lock:
            if not self._inside:
                self._stdout, sys.stdout = sys.stdout, sys.stderr
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    sys.stdout = self._stdout


# Stdout is for a build's result, which a script may parse.
_PRINTS = _Prints()
