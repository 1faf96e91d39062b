"""Submits a pipeline to Dataflow."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.internal import cloudpickle_pickler
from apache_beam.options.pipeline_options import PipelineOptions

from pipelines import terminal
from pipelines.runners import dataflow_jobs
from pipelines.runners.base import Reported
from pipelines.runners.cluster import ClusterRunner
from shardwright.core.errors import LostJobError, StoreError, UsageError
from shardwright.core.wording import first_line
from shardwright.storage import clients
from transforms.runners import refuse_secrets, require_buckets

# The options that name files of the launcher's machine.
_LOCAL_FILES = (
    "dataflow_job_file",
    "extra_packages",
    "files_to_stage",
    "requirements_cache",
    "requirements_file",
    "setup_file",
)


class _JobOptions(PipelineOptions):
    """Beam stages files by the options' attributes, and fills the request from `get_all_options`.

    Workers know a staged file only by its name, so the request gets no more than that.
    """

    def get_all_options(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        options: dict[str, Any] = super().get_all_options(*arguments, **keywords)
        for name in _LOCAL_FILES:
            if isinstance(value := options.get(name), str):
                options[name] = os.path.basename(value)
            elif value:
                options[name] = list(map(os.path.basename, value))
        return options


class DataflowRunner(ClusterRunner):
    name = "DataflowRunner"

    def __init__(
        self, options: PipelineOptions, locations: Sequence[str], packages: Sequence[str] = ()
    ) -> None:
        refuse_secrets(options)
        super().__init__(options.view_as(_JobOptions), packages)
        self._given = given = options.get_all_options(drop_default=True)
        # Beam would guess a region from gcloud, and create a bucket in the user's project.
        if missing := [
            f"--{n}" for n in ("project", "region", "temp_location") if not given.get(n)
        ]:
            raise UsageError(f"DataflowRunner needs {' and '.join(missing)}.")
        if not given["temp_location"].startswith("gs://"):
            raise UsageError("--temp_location must be a gs:// address.")
        require_buckets(locations)
        self.starts_job = not given.keys() & {"dry_run", "template_location"}
        clients.require_library(given["temp_location"])
        # By Beam's convention, --sdk_location=container says that the image has all it needs.
        self.ships_code = not (given.get("setup_file") or given.get("sdk_location") == "container")
        self._place = given["project"], given["region"]
        self._beams_runner: Any = None

    @property
    def waits(self) -> bool:
        return super().waits and self.starts_job

    def parallelism(self, size: int) -> int:
        """Dataflow splits a chunk further whenever a worker is idle."""
        return max(1, int(self._given.get("num_workers", 1)))

    def _submit(self, pipeline: beam.Pipeline) -> Any:
        # These need the gcp extra, for whose absence the constructor has a better message.
        from apache_beam.runners.dataflow.internal.apiclient import DataflowJobAlreadyExistsError

        from pipelines.runners.dataflow_submission import BeamsRunner

        self._beams_runner = pipeline.runner = BeamsRunner()
        try:
            with _short_source_names():
                return super()._submit(pipeline)
        except Exception as error:
            if self._may_have_job() and not isinstance(error, DataflowJobAlreadyExistsError):
                raise self._unconfirmed(first_line(str(error))) from error
            raise

    def announce(self, job: Any) -> str:
        if "dry_run" in self._given:
            return "Dry run: the job is valid, and was not submitted."
        if "template_location" in self._given:
            return f"The job is described in {self._given['template_location']}."
        return f"Submitted to Dataflow: {dataflow_jobs.console(*self._place, job.job_id())}"

    def wait(self, job: Any, reported: Reported) -> None:
        followed = self._followed(job)
        if (state := followed.wait()) == "FAILED":
            raise RuntimeError(followed.cause(reported) or "Dataflow gave no cause")
        if state != "DONE":
            raise StoreError(f"the job was {state.lower()} in Dataflow, before it had published.")

    def cancel(self, job: Any) -> None:
        if job is None and self._may_have_job():
            raise self._unconfirmed("interrupted")
        if job is not None and self.starts_job:
            terminal.say("Waiting for the Dataflow job to stop, which may take minutes.")
            self._followed(job).cancel()

    def _followed(self, job: Any) -> dataflow_jobs.Job:
        return dataflow_jobs.Job(self._beams_runner.dataflow_client, *self._place, job.job_id())

    def _may_have_job(self) -> bool:
        return bool(self._beams_runner and self._beams_runner.may_have_job)

    def _unconfirmed(self, cause: str) -> LostJobError:
        return LostJobError(
            f"Dataflow may have started the job {self._beams_runner.job.proto.name}, but has not "
            f"said so ({cause}). Its files are kept. Look for it at "
            f"{dataflow_jobs.console(*self._place)} before you build again."
        )


@contextlib.contextmanager
def _short_source_names() -> Iterator[None]:
    """Beam pickles each lambda with the whole path of its file, which only tracebacks show."""
    config = cloudpickle_pickler.DEFAULT_CONFIG
    usual = config.filepath_interceptor
    config.filepath_interceptor = lambda path: path and os.path.basename(path)
    try:
        yield
    finally:
        config.filepath_interceptor = usual
