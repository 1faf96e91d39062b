"""Submits a pipeline to Flink, with the options that the cluster itself suggests.

Once the JobManager has the job, the job server is ended, and only the JobManager is asked.
"""

import contextlib
import json
import re
import secrets
import shutil
import sysconfig
import time
import urllib.parse
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import grpc
import loky
from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.runners.runner import PipelineState

from pipelines import beam_flags, terminal
from pipelines.runners import flink_api, polling
from pipelines.runners.base import Reported
from pipelines.runners.cluster import ClusterRunner, last_cause, worker_failure
from pipelines.runners.flink_api import JobManager, Slots
from pipelines.runners.job_server import EMBEDDED, BeamsRunner
from pipelines.runners.local import useful_workers
from shardwright.core import credentials
from shardwright.core.errors import Failure, LostJobError, ShardwrightError, StoreError, UsageError

_WORKER = "shardwright-worker"
_DEFAULTS: dict[str, Any] = {
    "number_of_execution_retries": 3,
    "execution_retry_delay": 12_000,
    # Keeps a worker from one stage to the next. Shorter than the delay, so a dead one is dropped.
    "environment_cache_millis": 10_000,
    "environment_type": "PROCESS",
}
# As on Flink 2. A job on Flink 1's DataSet API ignores the options that ask for retries.
_BATCH_API = "--use_data_stream_for_batch"
# A job's failures are dear to list, and its state shows most restarts.
_SECONDS_BETWEEN_LISTS_OF_FAILURES = 10.0
# The end of a long job need not be seen at once.
_LONGEST_PAUSE, _PAUSE_A_SECOND = 2.0, 0.01
# How long a JobManager may take to list a job whose upload has ended.
_SECONDS_TO_APPEAR = 10.0
# Java's words for a request that may have arrived, although no answer has.
_NO_ANSWER = re.compile("Timeout|Connection|Channel|IOException|Gateway|Unavailable")


class FlinkRunner(ClusterRunner):
    name = "FlinkRunner"

    def __init__(self, flags: Sequence[str], packages: Sequence[str] = ()) -> None:
        given = beam_flags.given(flags)
        master = given.get("flink_master", EMBEDDED[0]).strip()
        self._manager = None
        if master not in EMBEDDED:
            url = master if "://" in master else f"http://{master}"
            if credentials.has_web_login(url):
                raise UsageError(f"--flink_master: {credentials.NO_WEB_LOGIN}")
            self._manager = JobManager(url.rstrip("/"))
        if "job_endpoint" not in given and not shutil.which(
            given.get("job_server_java_launcher", "java")
        ):
            raise ShardwrightError(
                "FlinkRunner starts Beam's job server, so it needs Java 11 or later."
            )

        # Every slot in use, and a Python process for each, since threads would share one core.
        self._slots, defaults = self._look_at_cluster()
        defaults["parallelism"] = self._slots.for_job
        defaults["sdk_worker_parallelism"] = self._slots.of_task_manager
        environment = given.get("environment_type", defaults["environment_type"]).upper()
        configured = given.keys() & {"environment_config", "environment_options"}
        if environment == "PROCESS" and not configured:
            defaults["environment_config"] = json.dumps({"command": self._worker_command()})
        self.ships_code = environment == "DOCKER" and not configured
        self._job_name = self._unique_name = given.get("job_name", "shardwright")
        self._chosen = given.get("parallelism")
        self._secrets = credentials.holders(given) if self._manager else []
        self._submitter = BeamsRunner()
        self._job: flink_api.Job | None = None
        added = [f"--{name}={value}" for name, value in defaults.items() if name not in given]
        super().__init__(beam_flags.parse([_BATCH_API, *added, *flags]), packages)

    def _look_at_cluster(self) -> tuple[Slots, dict[str, Any]]:
        """It asks only once, so that a wrong address is refused at once."""
        if not (manager := self._manager):
            return Slots(loky.cpu_count(), loky.cpu_count()), dict(_DEFAULTS)
        try:
            return manager.slots(), _DEFAULTS | {"flink_version": manager.version()}
        except (StoreError, LookupError, TypeError) as error:
            cause = error if isinstance(error, StoreError) else "the answer is not Flink's"
            raise StoreError(
                f"no Flink cluster answers at {manager.url} ({cause}). "
                "Give --flink_master the JobManager's REST address."
            ) from None

    def _worker_command(self) -> str:
        """A cluster on this machine uses this very installation. Any other looks on its PATH."""
        host = urllib.parse.urlsplit(self._manager.url).hostname if self._manager else "localhost"
        if host not in ("localhost", "127.0.0.1", "::1"):
            return _WORKER
        beside_us = shutil.which(_WORKER, path=sysconfig.get_path("scripts"))
        return beside_us or shutil.which(_WORKER) or _WORKER

    def parallelism(self, size: int) -> int:
        return max(1, int(self._chosen or useful_workers(size, self._slots.for_job)))

    def run(
        self,
        pipeline: beam.Pipeline,
        work: Sequence[int],
        reported: Reported = lambda: None,
        stall_timeout: float = 0,
    ) -> None:
        self._submitter = pipeline.runner = BeamsRunner()
        self._job = None
        if self._slots.reason and not self._chosen:
            terminal.say(f"{self._slots.reason} Set another with --parallelism.")
        while self._secrets:
            terminal.say(
                f"--{self._secrets.pop()} holds a secret, which Flink stores with the job. "
                "Set it in the TaskManagers' environment instead."
            )

        def final_failure() -> Failure | None:
            """Any other may be from before a restart. The latest is in Flink's stack trace."""
            return failure if (failure := reported()) and failure.is_final else None

        goes_on = False
        try:
            super().run(pipeline, work, final_failure, stall_timeout)
            goes_on = not self.waits
        finally:
            # A job that goes on may need the server's files, or run inside it.
            if self._submitter.server and not goes_on:
                self._submitter.server.stop()

    def _submit(self, pipeline: beam.Pipeline) -> Any:
        # A name of its own is the only way to tell which of the cluster's jobs is ours.
        self._unique_name = f"{self._job_name}-{secrets.token_hex(4)}"
        pipeline.options.view_as(GoogleCloudOptions).job_name = self._unique_name
        try:
            return super()._submit(pipeline)
        except Exception as error:
            if self._is_embedded or not self._submitter.may_have_job or _is_refusal(error):
                raise
            self._find_after_doubt(_cause(error))
            return None

    def announce(self, job: Any) -> str:
        """Also waits for the cluster to have the job, after which the launcher may exit."""
        if not (manager := self._manager):
            return "Running on a Flink cluster inside Beam's job server."
        while not (found := self._job or self._find(manager)):
            try:
                has_ended = PipelineState.is_terminal(job.state)
            except Exception as error:
                self._find_after_doubt(_cause(error))
                continue
            if has_ended and not self._find(manager):
                self._raise_unless_it_arrived(job)
            time.sleep(flink_api.SECONDS_BETWEEN_LOOKS)
        if self._submitter.server:
            self._submitter.server.kill()
        return f"Submitted to Flink: {found.page}"

    def _raise_unless_it_arrived(self, job: Any) -> None:
        """For a job that the job server is done with, and that the JobManager does not list."""
        try:
            job.wait_until_finish()
        except Exception as error:
            if not (isinstance(error, grpc.RpcError) or _NO_ANSWER.search(str(error))):
                raise
            self._find_after_doubt(_cause(error))
        else:
            raise ShardwrightError("Beam's job server has not submitted the job to this cluster.")

    def wait(self, job: Any, reported: Reported) -> None:
        if self._is_embedded:
            job.wait_until_finish()
        elif not (ours := self._job):
            super().wait(job, reported)
        elif (state := self._follow(ours, reported)) == "FAILED":
            raise RuntimeError(ours.cause())
        elif state == "CANCELED":
            raise StoreError(f"the job was cancelled in Flink: {ours.page}")

    def _follow(self, job: flink_api.Job, reported: Reported) -> str:
        """Gives the job's last state. Flink would retry even for bad input, so that cancels it."""
        started = listed = time.monotonic()
        handled = None
        while (state := job.state()) not in flink_api.ENDED:
            now, latest = time.monotonic(), None
            if state == "RESTARTING" or now - listed >= _SECONDS_BETWEEN_LISTS_OF_FAILURES:
                listed, latest = now, job.latest_failure()
            if latest and latest[0] != handled:
                handled, trace = latest
                if (failure := worker_failure(trace, reported)) and failure.is_final:
                    try:
                        job.cancel()
                    except LostJobError as lost:
                        raise LostJobError(f"{failure.message} Also, {lost}") from lost
                    raise failure.to_error()
                if state not in ("FAILING", "CANCELLING"):
                    cause = failure.message if failure else last_cause(trace)
                    self.progress.start_again(f"Flink runs the job again, after: {cause}")
            pause = min((now - started) * _PAUSE_A_SECOND, _LONGEST_PAUSE)
            time.sleep(max(pause, flink_api.SECONDS_BETWEEN_LOOKS))
        return state

    def cancel(self, job: Any) -> None:
        """Asks Flink itself if it can, since Ctrl-C has ended the job server too."""
        if self._is_embedded or not self._submitter.may_have_job:
            return
        if self._manager:
            (self._job or self._find_after_doubt("interrupted")).cancel()
        else:
            super().cancel(job)

    @property
    def _is_embedded(self) -> bool:
        """Whether the cluster is inside the launcher's own job server, and ends with it."""
        return bool(self._submitter.server and not self._manager)

    def explain(self, error: Exception) -> ShardwrightError:
        if isinstance(error, grpc.Call):
            return StoreError(f"Beam's job server has failed ({error.details()}).")
        if "error=2, No such file" in str(error):  # Java's words for a program that is not there.
            return ShardwrightError(
                f"the TaskManagers cannot start a Python worker. Put {_WORKER} on their PATH, "
                "or choose another --environment_type."
            )
        if "NoResourceAvailableException" in str(error):
            return StoreError(
                f"Flink found no {self._chosen or self._slots.for_job} free slots for the job. "
                "Start more TaskManagers, or give a lower --parallelism."
            )
        return super().explain(error)

    def _find(self, manager: JobManager) -> flink_api.Job | None:
        where = f"the Flink job {self._unique_name} at {manager.url}"
        self._job = polling.patiently(lambda: manager.find(self._unique_name), where)
        return self._job

    def _find_after_doubt(self, cause: str) -> flink_api.Job:
        """Ends a submission that may or may not have arrived. Raises unless it has."""
        if self._submitter.server:
            self._submitter.server.kill()
        deadline = time.monotonic() + _SECONDS_TO_APPEAR
        while self._manager and time.monotonic() < deadline:
            with contextlib.suppress(Exception):
                self._job = self._manager.find(self._unique_name)
            if self._job:
                return self._job
            time.sleep(flink_api.SECONDS_BETWEEN_LOOKS)
        where = f"at {self._manager.url}" if self._manager else "on the cluster"
        raise LostJobError(
            f"Flink may have started the job {self._unique_name}, but has not said so ({cause}). "
            f"Its files are kept. Look for it {where} before you build again."
        )


def _is_refusal(error: Exception) -> bool:
    """Whether the job server has answered that it does not run the pipeline."""
    codes = grpc.StatusCode
    answers = codes.INVALID_ARGUMENT, codes.NOT_FOUND, codes.INTERNAL
    return isinstance(error, grpc.Call) and error.code() in answers


def _cause(error: Exception) -> str:
    if isinstance(error, grpc.RpcError):
        return "Beam's job server does not answer"
    return last_cause(str(error) or type(error).__name__)
