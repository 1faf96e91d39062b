"""Calls a user's function, and tells what went wrong in it."""

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from shardwright.core import activity

_HERE = os.path.dirname(__file__)


def loaded(function: Any) -> Callable[..., Any]:
    """A callable as it is, or that of a `UserFunction`."""
    found: Callable[..., Any] = function if callable(function) else function.function
    return found


def attempt(function: Callable[[Any], Any], argument: Any) -> tuple[Any, str | None]:
    """What the function gives, or else the `reason` why it gave nothing."""
    activity.beat()
    try:
        return function(argument), None
    except MemoryError:
        raise  # As a reject, it would make the dataset depend on the machine's memory.
    except Exception as error:
        return None, reason(error)


def reason(error: BaseException) -> str:
    """The error, and the last line that ran in the file of the user's function."""
    cause = f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not _is_plumbing(f.filename)]
    if not frames:
        return cause
    last = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    code = f", in: {last.line[:100]}" if last.line else ""
    return f"{os.path.basename(last.filename)}, line {last.lineno}: {cause[:170]}{code}"


def _is_plumbing(file: str) -> bool:
    return os.path.dirname(file) == _HERE or "importlib" in file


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
PRINTS = _Prints()
