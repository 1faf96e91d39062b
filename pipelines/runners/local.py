"""Runs a pipeline on this machine, and keeps watch over it.

Beam's local runner blocks, cannot be cancelled, and waits for ever for a dead worker. So it runs
in a process of its own, the engine, and this one only listens to the engine and can end it.
"""

import contextlib
import math
import multiprocessing
import os
import pathlib
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection

import apache_beam as beam
import loky
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from pipelines.runners import engine
from pipelines.runners.base import Reported
from pipelines.terminal import Progress
from shardwright.core.errors import Failure

# Less input than this for each worker is done before more workers would have paid off.
_BYTES_A_WORKER = 16_000_000
_SECONDS_TO_END = 5


def useful_workers(size: int, available: int) -> int:
    return max(1, min(available, math.ceil(size / _BYTES_A_WORKER)))


class LocalRunner:
    starts_job = True
    waits = True

    def __init__(self, options: PipelineOptions, workers: int | None, shows_prints: bool) -> None:
        """Without ``workers`` or Beam's ``--direct_num_workers``, it uses every usable core."""
        given = options.get_all_options(drop_default=True)
        self._options, self._shows_prints = options, shows_prints
        self._workers: int | None = workers or given.get("direct_num_workers")

    def parallelism(self, size: int) -> int:
        return self._workers or useful_workers(size, loky.cpu_count())

    def pipeline(self) -> beam.Pipeline:
        return beam.Pipeline(runner=FnApiRunner(), options=self._options)

    def run(
        self, pipeline: beam.Pipeline, work: Sequence[int], reported: Reported = lambda: None
    ) -> None:
        """The engine hands over a worker's failure itself."""
        workers = self._workers or loky.cpu_count()
        if work:
            workers = min(len(work), self.parallelism(sum(work)))
        task = engine.Task.of(pipeline, workers, self._shows_prints)
        with _engine() as connection, Progress(sum(work)) as progress:
            try:
                connection.send(task)
                while isinstance(message := connection.recv(), int):
                    progress.show(message)
            except (EOFError, ConnectionError):
                message = engine.died("the process that runs the pipeline")
        if isinstance(message, Failure):
            raise message.to_error()


@contextlib.contextmanager
def _engine() -> Iterator[Connection]:
    """A pipe to a new engine. When the pipe closes, for any reason, the engine ends its workers."""
    ours, theirs = multiprocessing.Pipe()
    process: multiprocessing.process.BaseProcess | subprocess.Popen[bytes]
    if _can_fork():
        process = multiprocessing.get_context("fork").Process(target=_forked, args=(theirs, ours))
        process.start()
        wait = process.join
    else:
        process = _spawn(theirs)
        wait = process.wait  # type: ignore[assignment]
    theirs.close()
    try:
        yield ours
    finally:
        ours.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            wait(_SECONDS_TO_END)
        process.kill()
        wait()


def _can_fork() -> bool:
    """Forking saves importing Beam again, but is safe only in a process with no busy threads."""
    return (
        sys.platform == "linux"
        and threading.active_count() == 1
        and "tensorflow" not in sys.modules
    )


def _forked(connection: Connection, launchers_end: Connection) -> None:
    launchers_end.close()
    engine.serve(connection)


def _spawn(connection: Connection) -> "subprocess.Popen[bytes]":
    """Not multiprocessing's spawn, which runs the user's script again in the new process."""
    home = str(pathlib.Path(engine.__file__).parents[2])
    # The working directory comes after our packages: it often has a transforms.py of the user's.
    path = [entry for entry in map(os.path.abspath, sys.path) if entry != os.getcwd()]
    path += [home, os.getcwd()]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", engine.__name__, str(connection.fileno())],
        pass_fds=[connection.fileno()],
        stdin=subprocess.DEVNULL,
        # macOS aborts a forked child that uses a system framework, unless this is set.
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(path),
            "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        },
    )
