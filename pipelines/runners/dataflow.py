"""Submits a pipeline to Dataflow."""

from collections.abc import Sequence
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from pipelines.runners.cluster import ClusterRunner
from shardwright.core.errors import UsageError
from shardwright.storage import clients
from transforms.runners import require_buckets


class DataflowRunner(ClusterRunner):
    name = "DataflowRunner"

    def __init__(
        self, options: PipelineOptions, locations: Sequence[str], packages: Sequence[str] = ()
    ) -> None:
        super().__init__(options, packages)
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

    @property
    def waits(self) -> bool:
        return super().waits and self.starts_job

    def parallelism(self, size: int) -> int:
        """Dataflow splits a chunk further whenever a worker is idle."""
        return max(1, int(self._given.get("num_workers", 1)))

    def announce(self, job: Any) -> str:
        if "dry_run" in self._given:
            return "Dry run: the job is valid, and was not submitted."
        if "template_location" in self._given:
            return f"The job is described in {self._given['template_location']}."
        return (
            "Submitted to Dataflow: https://console.cloud.google.com/dataflow/jobs/"
            f"{self._given['region']}/{job.job_id()}?project={self._given['project']}"
        )
