"""The places where a pipeline can run, behind the little that a job needs from them."""

from collections.abc import Sequence
from typing import Protocol

import apache_beam as beam

from pipelines import beam_flags
from shardwright.core.errors import UsageError
from transforms import storage


class Runner(Protocol):
    is_cluster: bool
    """Whether its workers may be on other machines."""
    shuffles_on_disk: bool
    """Whether its GroupByKey can take more than fits in memory."""

    @property
    def waits(self) -> bool:
        """False if `run` only submits the job, as for a template or a dry run."""

    def parallelism(self, size: int) -> int:
        """How many workers to plan for, given ``size`` bytes of input."""

    def pipeline(self) -> beam.Pipeline:
        """An empty pipeline with this runner's options."""

    def run(self, pipeline: beam.Pipeline, work: Sequence[int]) -> None:
        """Raises `ShardwrightError` if the job fails. ``work`` is the size of each unit."""


def pick(flags: Sequence[str], workers: int | None, locations: Sequence[str]) -> Runner:
    """The runner that Beam's flags ask for. What cannot work is refused before any job starts.

    ``locations`` are all inputs and outputs, as the user gave them.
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
