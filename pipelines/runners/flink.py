"""Submits a pipeline to Flink, with the options that the cluster itself suggests."""

import json
import secrets
import shutil
import sysconfig
import time
import urllib.parse
import urllib.request
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import loky
from apache_beam.options.pipeline_options import GoogleCloudOptions

from pipelines import beam_flags
from pipelines.runners.base import Reported
from pipelines.runners.cluster import ClusterRunner
from pipelines.runners.local import useful_workers
from shardwright.core.errors import ShardwrightError, StoreError

_WORKER = "shardwright-worker"
_EMBEDDED = ("[auto]", "[local]")
_DEFAULTS: dict[str, Any] = {
    "number_of_execution_retries": 3,
    "execution_retry_delay": 12_000,
    # Keeps a worker from one stage to the next. Shorter than the delay, so a dead one is dropped.
    "environment_cache_millis": 10_000,
    "environment_type": "PROCESS",
}
# As on Flink 2. A job on Flink 1's DataSet API ignores the options that ask for retries.
_BATCH_API = "--use_data_stream_for_batch"
_SECONDS_TO_ANSWER = 20
_SECONDS_TO_CANCEL = 10
_SECONDS_BETWEEN_LOOKS = 0.5
_ENDED = ("FINISHED", "FAILED", "CANCELED")


class FlinkRunner(ClusterRunner):
    name = "FlinkRunner"

    def __init__(self, flags: Sequence[str], packages: Sequence[str] = ()) -> None:
        given = beam_flags.given(flags)
        master = given.get("flink_master", _EMBEDDED[0]).strip()
        self._url = None
        if master not in _EMBEDDED:
            self._url = (master if "://" in master else f"http://{master}").rstrip("/")
        if "job_endpoint" not in given and not shutil.which(
            given.get("job_server_java_launcher", "java")
        ):
            raise ShardwrightError(
                "FlinkRunner starts Beam's job server, so it needs Java 11 or later."
            )

        defaults = _DEFAULTS | self._cluster_defaults()
        environment = given.get("environment_type", defaults["environment_type"]).upper()
        configured = given.keys() & {"environment_config", "environment_options"}
        if environment == "PROCESS" and not configured:
            defaults["environment_config"] = json.dumps({"command": self._worker_command()})
        self.ships_code = environment == "DOCKER" and not configured
        self._job_name = given.get("job_name", "shardwright")
        self._chosen = given.get("parallelism")
        self._slots = int(defaults["parallelism"])
        added = [f"--{name}={value}" for name, value in defaults.items() if name not in given]
        super().__init__(beam_flags.parse([_BATCH_API, *added, *flags]), packages)

    def _cluster_defaults(self) -> dict[str, Any]:
        """Every slot in use, and a Python process for each, since threads would share one core."""
        if not self._url:
            cores = loky.cpu_count()
            return {"parallelism": cores, "sdk_worker_parallelism": cores}
        managers = self._ask("taskmanagers")["taskmanagers"]
        slots = [manager["slotsNumber"] for manager in managers] or [1]
        free = sum(manager["freeSlots"] for manager in managers)
        return {
            "flink_version": ".".join(self._ask("config")["flink-version"].split(".")[:2]),
            "parallelism": free or sum(slots),
            "sdk_worker_parallelism": max(slots),
        }

    def _worker_command(self) -> str:
        """A cluster on this machine uses this very installation. Any other looks on its PATH."""
        host = urllib.parse.urlsplit(self._url or "//localhost").hostname
        if host not in ("localhost", "127.0.0.1", "::1"):
            return _WORKER
        beside_us = shutil.which(_WORKER, path=sysconfig.get_path("scripts"))
        return beside_us or shutil.which(_WORKER) or _WORKER

    def parallelism(self, size: int) -> int:
        return max(1, int(self._chosen or useful_workers(size, self._slots)))

    def _submit(self, pipeline: beam.Pipeline) -> Any:
        # A name of its own is the only way to tell which of the cluster's jobs is ours.
        self._unique_name = f"{self._job_name}-{secrets.token_hex(4)}"
        pipeline.options.view_as(GoogleCloudOptions).job_name = self._unique_name
        return super()._submit(pipeline)

    def announce(self, job: Any) -> str:
        """Also waits for the cluster to have the job, after which the launcher may exit."""
        if not self._url:
            return "Running on a Flink cluster inside Beam's job server."
        while not (found := self._job()):
            if job.state in ("FAILED", "CANCELLED"):
                job.wait_until_finish()
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return f"Submitted to Flink: {self._url}/#/job/running/{found['jid']}/overview"

    def wait(self, job: Any, reported: Reported) -> None:
        """Flink would retry the whole job even for bad input. An error of ours ends it at once."""
        while self._url and (found := self._job()) and found["state"] not in _ENDED:
            history = self._ask(f"jobs/{found['jid']}/exceptions")["exceptionHistory"]
            if history["entries"] and (failure := reported()) and failure.is_final:
                self.cancel(job)
                raise failure.to_error()
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        job.wait_until_finish()

    def cancel(self, job: Any) -> None:
        """Asks Flink itself, since Ctrl-C has ended the job server too."""
        if self._url and (found := self._job()):
            self._ask(f"jobs/{found['jid']}?mode=cancel", "PATCH")
            deadline = time.monotonic() + _SECONDS_TO_CANCEL
            while (
                time.monotonic() < deadline
                and self._ask(f"jobs/{found['jid']}")["state"] not in _ENDED
            ):
                time.sleep(_SECONDS_BETWEEN_LOOKS)

    def explain(self, error: Exception) -> ShardwrightError:
        if "error=2, No such file" in str(error):  # Java's words for a program that is not there.
            return ShardwrightError(
                f"the TaskManagers cannot start a Python worker. Put {_WORKER} on their PATH, "
                "or choose another --environment_type."
            )
        return super().explain(error)

    def _job(self) -> dict[str, Any] | None:
        jobs = self._ask("jobs/overview")["jobs"]
        return next((job for job in jobs if job["name"] == self._unique_name), None)

    def _ask(self, path: str, method: str = "GET") -> Any:
        request = urllib.request.Request(f"{self._url}/{path}", method=method)
        try:
            with urllib.request.urlopen(request, timeout=_SECONDS_TO_ANSWER) as response:
                return json.load(response)
        except (OSError, ValueError) as error:
            raise StoreError(
                f"no Flink cluster answers at {self._url} ({getattr(error, 'reason', error)}). "
                "Give --flink_master the JobManager's REST address."
            ) from None
