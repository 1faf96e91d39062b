"""What every job that writes a dataset shares: the plan, the write, the commit and the clean-up."""

import dataclasses
import sys
import tempfile
from collections.abc import Callable, Sequence

import apache_beam as beam

from pipelines.runners import Runner
from shardwright.core import chunk
from shardwright.core.errors import ShardwrightError, UsageError, WrongGuessError
from shardwright.dataset import class_lists, manifest, publishing
from shardwright.dataset.runs import CARRIED, Run
from shardwright.planning.settings import BuildSettings
from shardwright.sources.inputs import InputFile
from shardwright.storage import folders
from shardwright.storage.folders import Folder
from transforms.arrange import Arrange
from transforms.books import Books
from transforms.commit import Commit, clear_up, commit, is_committed
from transforms.route import Route
from transforms.storage import STORAGE
from transforms.write_shards import WriteShards


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    settings: BuildSettings
    inputs: Sequence[InputFile]
    batches: Callable[[beam.Pipeline, Run, Books], beam.PCollection]
    """Wires the steps that read ``run.units``, up to a PCollection of `Batch`."""
    plan: Callable[[Sequence[InputFile], int, int], list[chunk.Unit]] = chunk.plan
    """Cuts some of the inputs into units, given the shard size and the number of workers."""
    prepare: Callable[[Run, Folder], Run] = lambda run, staging: run
    """Has the last word on a run, and may stage files for it."""


def build(job: Job, runner: Runner) -> manifest.Manifest | None:
    """Runs a job, and runs it again with exact boundaries if a range guessed wrongly.

    Returns None if the runner only submits the job.
    """
    settings = _with_temp_dir(job.settings, runner)
    folder = STORAGE.folder(folders.absolute(settings.output))
    with publishing.claimed(folder, settings.overwrite):
        try:
            _attempt(job, settings, runner, folder)
        except WrongGuessError:
            print(
                "A range could not find its first document. Reading again with --exact-split.",
                file=sys.stderr,
            )
            _attempt(job, settings.model_copy(update={"exact_split": True}), runner, folder)
        return manifest.read(folder) if runner.waits else None


def _attempt(job: Job, settings: BuildSettings, runner: Runner, folder: Folder) -> None:
    size = sum(file.extent for file in job.inputs)
    planned = job.plan(job.inputs, settings.shard_size, runner.parallelism(size))
    run = Run(job.name, settings, folder.location, job.inputs, planned, class_lists.of(settings))
    try:
        run = job.prepare(run, STORAGE.folder(folder.path(run.staging)))
        if planned:
            runner.run(_pipeline(job, run, runner), [unit.size for unit in planned])
        else:
            commit([], [CARRIED], run)
    except ShardwrightError:
        if not (runner.waits and is_committed(run)):
            raise
    finally:
        if runner.waits:
            clear_up(run)
    if runner.waits and not is_committed(run):
        raise ShardwrightError(f"the job ended, but {folder.location} does not hold its dataset.")


def _pipeline(job: Job, run: Run, runner: Runner) -> beam.Pipeline:
    settings, books = run.settings, Books(f"{run.output}/{run.staging}")
    pipeline = runner.pipeline()
    batches = job.batches(pipeline, run, books) | Route(run, books)
    if settings.arranged:
        batches |= Arrange(run, books, runner.shuffles_on_disk)
    cap = None if settings.arranged else settings.shard_size
    _ = batches | WriteShards(settings.compression, cap, books) | Commit(run, books)
    return pipeline


def _with_temp_dir(settings: BuildSettings, runner: Runner) -> BuildSettings:
    """Local workers read all over their spill, so it must be on a disk."""
    if runner.is_cluster or not folders.is_remote(settings.temp_dir or settings.output):
        temp_dir = settings.temp_dir and folders.absolute(settings.temp_dir)
    elif settings.temp_dir:
        raise UsageError("--temp-dir must be a folder on a disk, unless the runner is a cluster.")
    else:
        temp_dir = tempfile.gettempdir()
    return settings.model_copy(update={"temp_dir": temp_dir})
