"""The few ways in which the runner decides what a pipeline looks like."""

import dataclasses
import os
from collections.abc import Iterable

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DirectOptions,
    FlinkRunnerOptions,
    PipelineOptions,
    WorkerOptions,
)
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner, DirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from shardwright.core import credentials
from shardwright.core.errors import UsageError
from shardwright.storage.folders import is_remote


@dataclasses.dataclass(frozen=True)
class Traits:
    is_local: bool = False
    """Whether its workers are on this machine, and end with this process."""
    workers: int = 1
    """How many its options ask for."""
    splits_running_work: bool = True
    """Whether a splittable DoFn is of any use."""
    has_costly_stages: bool = False
    """Whether even a stage with no work adds noticeably to a job's time."""
    shuffles_on_disk: bool = False
    """Whether its GroupByKey can take more than fits in memory."""
    has_only_buckets: bool = False
    """Whether its workers can see no disk of the launcher."""


def traits(pipeline: beam.Pipeline) -> Traits:
    runner, options = pipeline.runner, pipeline.options
    if isinstance(runner, FnApiRunner | DirectRunner | BundleBasedDirectRunner):
        return Traits(
            True, options.view_as(DirectOptions).direct_num_workers or os.cpu_count() or 1
        )
    # A local run is spared these imports.
    from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
    from apache_beam.runners.portability.flink_runner import FlinkRunner
    from apache_beam.runners.portability.prism_runner import PrismRunner

    if isinstance(runner, DataflowRunner):
        workers = options.view_as(WorkerOptions).num_workers or 1
        return Traits(workers=workers, shuffles_on_disk=True, has_only_buckets=True)
    if isinstance(runner, FlinkRunner):
        # It groups in keyed state, which is on the heap unless the cluster says otherwise.
        workers = max(1, options.view_as(FlinkRunnerOptions).parallelism)
        return Traits(workers=workers, splits_running_work=False, has_costly_stages=True)
    return Traits(is_local=isinstance(runner, PrismRunner))


def refuse_secrets(options: PipelineOptions) -> None:
    """Dataflow stores all options in clear, also those that Beam does not know."""
    given = options.get_all_options(drop_default=True, retain_unknown_options=True)
    if not (names := credentials.holders(given)):
        return
    instead = "Give the workers an image whose entry point takes it from a store of secrets"
    if credentials.is_key(names[0]):
        instead = (
            "Name a secret with --aws_credentials_secret_manager (Beam 2.78), or set "
            "AWS_SECRET_ACCESS_KEY here and in the entry point of the workers' image"
        )
    raise UsageError(
        f"--{names[0]} holds a secret, which all who can view the Dataflow job could read. "
        f"{instead}. See docs/dataflow.md."
    )


def require_buckets(locations: Iterable[str]) -> None:
    for location in locations:
        if not is_remote(location):
            raise UsageError(
                f"{location} is a local path, which Dataflow's workers cannot reach. "
                "Use a gs:// address."
            )
