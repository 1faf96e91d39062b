"""The places where a pipeline can run, behind the little that a job needs from them."""

from collections.abc import Callable, Sequence
from typing import Protocol

import apache_beam as beam

from pipelines import beam_flags
from shardwright.core.errors import Failure, UsageError
from transforms import storage

# Gives the failure that a worker on a cluster has left for the launcher, if any has.
Reported = Callable[[], Failure | None]


class Runner(Protocol):
    @property
    def starts_job(self) -> bool:
        """False if `run` only describes the job, as for a template or a dry run."""

    @property
    def waits(self) -> bool:
        """Whether `run` returns only once the job has ended."""

    def parallelism(self, size: int) -> int:
        """How many workers to plan for, given ``size`` bytes of input."""

    def pipeline(self) -> beam.Pipeline:
        """An empty pipeline with this runner's options."""

    def run(
        self, pipeline: beam.Pipeline, work: Sequence[int], reported: Reported = lambda: None
    ) -> None:
        """Raises `ShardwrightError` if the job fails. ``work`` is each chunk's size, if known."""


def pick(flags: Sequence[str], workers: int | None, locations: Sequence[str] = ()) -> Runner:
    """The runner that Beam's flags ask for. What cannot work is refused before any job starts.

    ``locations`` are inputs and outputs to try. `WriteDataset` tries its own.
    """
    options = beam_flags.parse(flags)
    name = beam_flags.runner_name(options)
    runner: Runner
    match name:
        case "direct":
            from pipelines.runners.local import LocalRunner

            runner = LocalRunner(options, workers)
        case "flink" | "dataflow" if workers:
            instead = "--parallelism" if name == "flink" else "--max_num_workers"
            raise UsageError(f"--workers is for local runs. On {name.title()}, use {instead}.")
        case "flink":
            from pipelines.runners.flink import FlinkRunner

            runner = FlinkRunner(flags)
        case "dataflow":
            from pipelines.runners.dataflow import DataflowRunner

            runner = DataflowRunner(options, locations)
        case _:
            raise UsageError("--runner must be DirectRunner, FlinkRunner or DataflowRunner.")
    storage.connect(options, locations)
    return runner
