"""One module a command, named after it.

Its docstring is the help, ``add_arguments(parser)`` declares its flags, and ``run(arguments)``
returns a `Result`. ``TAKES_BEAM_FLAGS`` lets Beam's flags through, as ``arguments.beam_flags``.
All of them are imported for ``--help``, so each imports what is heavy inside ``run``.
"""

import argparse
import contextlib
import gc
import importlib
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from shardwright.core.errors import printable
from shardwright.dataset.manifest import Manifest
from shardwright.planning.settings import BuildSettings
from shardwright.storage import Storage
from shardwright.storage.folders import in_stores
from shardwright.tools import summaries


class Result(NamedTuple):
    text: str
    data: Any
    """What ``--json`` prints instead."""
    exit_code: int = 0
    error: str | None = None
    """For a failure that still has data to print."""


def count(text: str) -> int:
    """An argparse type."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Keeps the collector off what Beam's import makes, which saves a second of every run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def storage_for(locations: Iterable[str], beam_flags: Sequence[str] = ()) -> Storage:
    """Storage that can write to ``locations``. Beam is imported only if one is in a bucket."""
    if not (remote := in_stores(locations)):
        return Storage()
    from pipelines.beam_flags import parse
    from transforms import storage

    storage.connect(parse(beam_flags), remote)
    return storage.STORAGE


def build_or_plan(name: str, settings: BuildSettings, arguments: argparse.Namespace) -> Result:
    """Runs the job ``pipelines.NAME``, and reports it."""
    started, output = time.monotonic(), settings.output
    with importing():
        job = importlib.import_module(f"pipelines.{name}")
    if arguments.plan:
        from shardwright.tools import preview

        found = job.plan(settings, arguments.beam_flags)
        return Result(preview.text(found), found.model_dump(), int(bool(found.error)), found.error)
    dataset: Manifest | None = job.run(settings, arguments.beam_flags)
    seconds = time.monotonic() - started
    data = {"output": output, "seconds": round(seconds, 2)}
    if dataset is None:
        text = f"Not waiting for the job. Once it has run, its dataset is in {printable(output)}"
        return Result(text, {**data, "detached": True})
    data |= dataset.model_dump(exclude={"classes", "inputs", "units"})
    return Result(summaries.of_build(dataset, output, seconds), data)
