"""Tells whoever listens how many input bytes this process has read.

Beam's local runner gives no metrics until it has finished, so its workers report through here.
"""

from collections.abc import Callable
from typing import IO, cast

from tqdm.utils import CallbackIOWrapper

_listener: Callable[[int], None] | None = None


def listen(listener: Callable[[int], None]) -> None:
    """From now on, calls ``listener`` with the size of each read from a watched stream."""
    global _listener
    _listener = listener


def advance(count: float) -> None:
    if _listener:
        _listener(round(count))


def watched(stream: IO[bytes], weight: float = 1.0) -> IO[bytes]:
    """``weight`` is how many bytes of the input one byte of this stream stands for."""
    wrapped = CallbackIOWrapper(lambda count: advance(count * weight), stream, "read")
    return cast(IO[bytes], wrapped) if _listener else stream
