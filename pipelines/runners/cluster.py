"""What Flink and Dataflow have in common: a job is submitted, and goes on without us."""

import contextlib
import sys
import tempfile
import traceback
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DebugOptions,
    PipelineOptions,
    SetupOptions,
    StandardOptions,
)

from pipelines.runners import shipping
from pipelines.runners.base import Reported
from pipelines.terminal import DEBUG
from shardwright.core.errors import Failure, ShardwrightError, UsageError


class ClusterRunner:
    name: str
    """Beam's name for the runner."""
    starts_job = True
    ships_code = False
    """Whether the workers lack Shardwright until the job brings it."""

    def __init__(self, options: PipelineOptions, packages: Sequence[str]) -> None:
        self.options, self._packages = options, packages
        # Workers import all that they run, and a list of the launcher's packages takes seconds.
        options.view_as(SetupOptions).save_main_session = False
        options.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")

    @property
    def waits(self) -> bool:
        return not self.options.view_as(StandardOptions).no_wait_until_finish

    def pipeline(self) -> beam.Pipeline:
        try:
            return beam.Pipeline(self.name, self.options)
        except ValueError as error:  # Beam's validation of its options.
            raise UsageError(" ".join(str(error).split())) from None

    def run(
        self,
        pipeline: beam.Pipeline,
        work: Sequence[int],
        reported: Reported = lambda: None,
        stall_timeout: float = 0,
    ) -> None:
        job = None
        try:
            job = self._submit(pipeline)
            print(self.announce(job), file=sys.stderr, flush=True)
            if self.waits:
                self.wait(job, reported)
        except KeyboardInterrupt:
            with contextlib.suppress(Exception):
                self.cancel(job)
            raise
        except ShardwrightError:
            raise
        except Exception as error:
            if DEBUG:
                traceback.print_exc()
            failure = reported() if job else None
            raise failure.to_error() if failure else self.explain(error) from error

    def _submit(self, pipeline: beam.Pipeline) -> Any:
        setup = pipeline.options.view_as(SetupOptions)
        given = setup.extra_packages
        with tempfile.TemporaryDirectory() as folder:
            if self.ships_code:
                setup.extra_packages = [
                    *(given or []),
                    shipping.write_wheel(folder, self._packages),
                ]
            try:
                return pipeline.run()
            finally:
                setup.extra_packages = given

    def announce(self, job: Any) -> str:
        """A line that says where to follow the job."""
        raise NotImplementedError

    def wait(self, job: Any, reported: Reported) -> None:
        job.wait_until_finish()

    def cancel(self, job: Any) -> None:
        """``job`` is None if the submission itself was interrupted."""
        if job:
            job.cancel()

    def explain(self, error: Exception) -> ShardwrightError:
        """For a failure that no worker reported. A traceback's last line has its cause."""
        lines = [line for line in str(error).splitlines() if line[:1].strip()]
        return Failure.unforeseen(lines[-1] if lines else type(error).__name__).to_error()
