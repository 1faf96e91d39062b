"""The staging folders of weight exports: the workers' reports in them, and their clean-up."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from shardwright.core.errors import ShardwrightError, lost_job
from shardwright.storage.folders import is_remote
from shardwright.weights.exporting import Outcome
from shardwright.weights.plans import Export
from shardwright.weights.sources import FolderAt


def _report(job: Export) -> str:
    return f"{job.staging}{job.run}.json"


def leave_report(job: Export, outcome: Outcome, folder_at: FolderAt) -> None:
    """Writes an outcome to a file for the launcher, since a Beam runner returns no elements."""
    with folder_at(job.destination).create(_report(job)) as file:
        file.write(json.dumps(outcome.model_dump()).encode())


def take_report(job: Export, folder_at: FolderAt) -> Outcome:
    """Reads the outcome that `leave_report` wrote."""
    try:
        with folder_at(job.destination).open(_report(job)) as file:
            return Outcome(**json.load(file))
    except FileNotFoundError:
        raise ShardwrightError(
            f"{job.source}: the job ended without word of this file. "
            f"Is another export writing to {job.destination}?"
        ) from None


def sweep(jobs: Sequence[Export], folder_at: FolderAt) -> None:
    """Deletes what this run, or one that was killed, has staged."""
    for job in jobs:
        folder_at(job.destination).delete([job.staging])


@contextlib.contextmanager
def prepared(jobs: Sequence[Export], folder_at: FolderAt) -> Iterator[None]:
    """Creates and checks local destinations. On exit, removes staged files and unused folders.

    A job that may still be running keeps both.
    """
    made: list[str] = []
    try:
        for destination in {job.destination for job in jobs if not is_remote(job.destination)}:
            path = Path(destination)
            made += [str(folder) for folder in (path, *path.parents) if not folder.exists()]
            with contextlib.suppress(FileExistsError, NotADirectoryError, PermissionError):
                os.makedirs(destination, exist_ok=True)
            if not (path.is_dir() and os.access(path, os.W_OK)):
                raise ShardwrightError(f"{path} is not a folder to write in. Name another with -o.")
        try:
            yield
        except BaseException as error:
            if lost_job(error):
                made.clear()
            else:
                sweep(jobs, folder_at)
            raise
        sweep(jobs, folder_at)
    finally:
        for folder in sorted(made, reverse=True):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
