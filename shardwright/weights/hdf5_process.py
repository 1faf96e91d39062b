"""Starts `hdf5_server` in a process of its own, and sends it requests."""

import atexit
import contextlib
import multiprocessing
import os
import pathlib
import signal
import subprocess
import sys
from collections.abc import Iterator
from multiprocessing import reduction
from typing import Any

# Processor time for one call to the library. A sound file's calls take milliseconds.
SECONDS = 5.0
_SERVER = str(pathlib.Path(__file__).with_name("hdf5_server.py"))


class LibraryError(Exception):
    """The HDF5 library has refused a file, crashed on it, or been stopped in a loop."""


class Process:
    """One server. It ends by itself when this process does."""

    def __init__(self) -> None:
        self._server, theirs = multiprocessing.Pipe()
        self._unfinished = 0
        path = os.pathsep.join(each for each in sys.path if isinstance(each, str))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", _SERVER, str(theirs.fileno()), str(SECONDS)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # So that Ctrl-C is not taken for a crash.
                env={**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            )

    @property
    def is_sound(self) -> bool:
        """False once a request has failed or been interrupted: damage may have upset it."""
        return not self._unfinished and self._process.poll() is None

    def ask(self, request: str, *arguments: Any, descriptor: int | None = None) -> Any:
        self._unfinished += 1
        try:
            self._server.send((request, arguments))
            if descriptor is not None:
                reduction.send_handle(self._server, descriptor, self._process.pid)
                # That undoes it if sockets have a default timeout, which Beam sets for Google's.
                os.set_blocking(self._server.fileno(), True)
            answer, error = self._server.recv()
        except (EOFError, ConnectionError):
            raise self._cause_of_end() from None
        if error is not None:
            raise LibraryError(error)
        self._unfinished -= 1
        return answer

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._server.close()

    def _cause_of_end(self) -> Exception:
        code = self._process.wait()
        if code == -signal.SIGPROF:
            return LibraryError(f"the HDF5 library was stuck on it for {SECONDS:g} s")
        if code == -signal.SIGKILL:
            return OSError("The process that reads HDF5 was killed, perhaps for lack of memory.")
        if code > 0:
            return OSError(f"The process that reads HDF5 exited with {code}. Does h5py import?")
        how = f" by {signal.Signals(-code).name}" if code else ""  # 0 if SIGCHLD is ignored.
        return LibraryError(f"the HDF5 library was ended{how}")


# Starting a process takes longer than reading a small model, so one is kept for the next.
_idle: list[Process] = []
os.register_at_fork(after_in_child=_idle.clear)


@contextlib.contextmanager
def borrowed() -> Iterator[Process]:
    """A process for one model."""
    try:
        process = _idle.pop()
    except IndexError:
        process = Process()
    if not process.is_sound:
        process.end()
        process = Process()
    try:
        yield process
    finally:
        if process.is_sound:
            with contextlib.suppress(LibraryError, OSError):
                process.ask("close_all")
        if process.is_sound and not _idle:
            _idle.append(process)
        else:
            process.end()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().end()
