"""Tells whoever listens how many input bytes this process has read.

Beam's local runner gives no metrics until it has finished, so its workers report through here.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

_listener: Callable[[int], None] | None = None
_finder: Callable[[int], None] | None = None
_of_thread = threading.local()


def listen(listener: Callable[[int], None]) -> None:
    """From now on, calls ``listener`` with the number of bytes of each `advance`."""
    global _listener
    _listener = listener


@contextlib.contextmanager
def listening(listener: Callable[[int], None]) -> Iterator[None]:
    """As `listen`, but meanwhile and for this thread: a cluster's worker may serve other jobs."""
    before, _of_thread.listener = getattr(_of_thread, "listener", None), listener
    try:
        yield
    finally:
        _of_thread.listener = before


def advance(count: float) -> None:
    if listener := getattr(_of_thread, "listener", None) or _listener:
        listener(round(count))


@contextlib.contextmanager
def finding(listener: Callable[[int], None]) -> Iterator[None]:
    """Meanwhile, calls ``listener`` with the number of files of each `find`."""
    global _finder
    before, _finder = _finder, listener
    try:
        yield
    finally:
        _finder = before


def find(count: int) -> None:
    """The listing of the inputs has come upon that many more files."""
    if _finder:
        _finder(count)
