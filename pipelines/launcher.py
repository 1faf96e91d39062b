"""Runs a pipeline that writes a dataset: a command's, or your own.

A bare ``beam.Pipeline`` is exact too. The launcher adds local workers, a progress bar, the lock on
the output, a second attempt after a wrong guess, errors of one line, and the clean-up after them.
"""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import apache_beam as beam
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor

from pipelines import commands, runners, terminal
from pipelines.runners.base import Runner
from pipelines.terminal import DEBUG
from shardwright.core.chunk import InputFile
from shardwright.core.errors import (
    Failure,
    ShardwrightError,
    UsageError,
    WrongGuessError,
    printable,
)
from shardwright.core.wording import some
from shardwright.dataset import manifest, publishing, staged_plan
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.runs import Proof
from shardwright.dataset.staged_plan import Header, PlannedChunk
from shardwright.planning import chunking
from shardwright.planning.settings import BuildSettings
from shardwright.storage import disk
from shardwright.storage.folders import Folder
from transforms.commit import CommitDataset
from transforms.convert import ConvertShards

__all__ = ["run"]

_Settings = TypeVar("_Settings", bound=BuildSettings)
_Published = TypeVar("_Published")
# Plans files for a shard size and a number of workers. It may put files into the staging folder.
Planner = Callable[[Sequence[InputFile], int, int, Folder], list[PlannedChunk]]


def run(
    transform: beam.PTransform, beam_flags: Sequence[str] = (), *, workers: int | None = None
) -> Manifest | None:
    """Runs ``Read(...) | ... | WriteDataset(...)``, and returns the dataset's manifest.

    Raises `ShardwrightError`, whose message is one line.

    Args:
        transform: everything from a source to one `WriteDataset`. It may be applied twice.
        beam_flags: Beam's own, as on a command line. If they say not to wait for a cluster's job,
            the result is None.
        workers: local worker processes. By default, as many cores as the input's size can use.
    """
    if not isinstance(transform, beam.PTransform):
        raise UsageError("run takes a transform, as in run(Read(...) | WriteDataset(...)).")
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise UsageError(f"workers={workers!r}: give a whole number of 1 or more.")
    try:
        return launch(transform, runners.pick(beam_flags, workers, shows_prints=True))
    except OSError as error:  # An input cannot be listed, or the output cannot be made.
        raise Failure.of(error).to_error() from error


def for_inputs(settings: _Settings, beam_flags: Sequence[str]) -> _Settings:
    """`BuildSettings.for_inputs`, with progress and with errors of one line."""
    storage = commands.storage_for(settings.inputs, beam_flags)
    try:
        with terminal.listing("Looking for the input's format"):
            return settings.for_inputs(storage)
    except OSError as error:
        raise Failure.of(error).to_error() from error


def _read_all(
    files: Sequence[InputFile], shard_size: int, workers: int, staging: Folder
) -> list[PlannedChunk]:
    return list(map(PlannedChunk, chunking.plan(files, shard_size, workers)))


def launch(
    transform: beam.PTransform, runner: Runner, plan: Planner = _read_all
) -> Manifest | None:
    return launch_and_read(transform, runner, manifest.read, plan)


def launch_and_read(
    transform: beam.PTransform,
    runner: Runner,
    read: Callable[[Folder], _Published],
    plan: Planner = _read_all,
) -> _Published | None:
    """Runs a build or a `ConvertShards`. If the runner waits, it reads the output's manifest."""
    attempt = _Attempt(transform, runner)
    output = attempt.run.folder
    if not runner.starts_job:  # If the job is ever run, it will plan for itself.
        publishing.check_room(attempt.run, attempt.commit.overwrite)
        runner.run(attempt.pipeline, [])
        return None
    with disk.locked(output.location) as has_lock:
        proof = Proof.LOCK if has_lock else Proof.NO_OWNER
        try:
            attempt.launch(plan, proof)
        except WrongGuessError:
            _say("A worker could not find its first document. Reading again with --exact-split.")
            _Attempt(transform, runner).launch(plan, proof, exact_split=True)
        return read(output) if runner.waits else None


class _Attempt:
    """One pipeline, and the run whose files it stages."""

    def __init__(self, transform: beam.PTransform, runner: Runner) -> None:
        self._runner, self.pipeline = runner, runner.pipeline()
        # With pipeline | transform, Beam would refuse the transform for a second attempt.
        with terminal.listing():
            _ = beam.pvalue.PBegin(self.pipeline) | transform
        self._end = _find_commit(self.pipeline)
        self.commit, self.run = self._end.commit, self._end.commit.run

    def launch(self, plan: Planner, proof: Proof, exact_split: bool = False) -> None:
        """The launcher writes to the output too, so its errors get the same words as a worker's."""
        try:
            self._launch(plan, proof, exact_split)
        except Exception as error:
            if DEBUG or isinstance(error, ShardwrightError):
                raise
            raise Failure.of(error).to_error() from error

    def _launch(self, plan: Planner, proof: Proof, exact_split: bool) -> None:
        runner, must_clear = self._runner, True
        try:
            publishing.begin(self.run, self.commit.overwrite, proof)
            if others := publishing.other_runs(self.run):
                _say(f"{some(others)} may belong to a job that is still running, so it is kept.")
            if (work := self._stage_plan(plan, exact_split)) is None:
                self.commit([])
            else:
                runner.run(self.pipeline, work, self.run.failure)
            must_clear = runner.waits
        except ShardwrightError:
            if not (runner.waits and self.commit.is_done()):
                raise
        finally:
            if must_clear:
                publishing.discard(self.run)
        if runner.waits and not self.commit.is_done():
            raise ShardwrightError(
                f"the job ended, but {self.run.output} does not hold its dataset."
            )

    def _stage_plan(self, plan: Planner, exact_split: bool) -> list[int] | None:
        """Gives the size of each chunk or shard that is to be read. None if all are reused."""
        if isinstance(self._end, ConvertShards):
            return self._end.shard_sizes
        flow, listing, staging = self._end.flow, self._end.listing, self.run.staging
        if not (listing and flow.request):
            return []
        workers = self._runner.parallelism(listing.size)
        planned = plan(listing.files, flow.destination.shard_size, workers, staging)
        header = Header.of(listing, exact_split or flow.request.exact_split)
        staged_plan.write(staging, header, planned)
        return [chunk.work for chunk, reused in planned if not reused] or None


def _find_commit(pipeline: beam.Pipeline) -> CommitDataset | ConvertShards:
    found = []

    class Finder(PipelineVisitor):
        def enter_composite_transform(self, applied: AppliedPTransform) -> None:
            if isinstance(applied.transform, CommitDataset | ConvertShards):
                found.append(applied.transform)

    pipeline.visit(Finder())
    if len(found) != 1:
        raise UsageError(f"the pipeline must have one WriteDataset, and has {len(found)}.")
    return found[0]


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
