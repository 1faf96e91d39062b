"""Beam's job server: the Java program that makes a Flink job of a pipeline, and uploads it.

Beam would start it tuned for a long life, find it by a backoff that wastes seconds, and keep one
for each job until Python exits.
"""

import atexit
import contextlib
import os
import re
import socket
import subprocess
import tempfile
import time
from typing import Any

import grpc
from apache_beam.options.pipeline_options import FlinkRunnerOptions, PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2_grpc
from apache_beam.runners.portability import flink_runner

from pipelines.runners.cluster import last_cause
from pipelines.terminal import DEBUG
from shardwright.core.errors import ShardwrightError

EMBEDDED = ("[auto]", "[local]")
"""The values of ``--flink_master`` for a cluster inside the job server."""
_JAVA_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_CHANNEL = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    ("grpc.enable_http_proxy", 0),
)
_SECONDS_BETWEEN_LOOKS = 0.02


def class_archive(jar: str) -> str:
    """Where a jar may have Java's archive of its classes, already parsed and verified."""
    return f"{os.path.splitext(jar)[0]}.jsa"


class JobServer(flink_runner.FlinkJarJobServer):
    """Beam finds the jar and makes the command line."""

    def __init__(self, options: PipelineOptions) -> None:
        super().__init__(options)
        self._is_embedded = options.view_as(FlinkRunnerOptions).flink_master in EMBEDDED
        self._process: subprocess.Popen[bytes] | None = None
        self._held = contextlib.ExitStack()

    def local_temp_dir(self, **keywords: Any) -> str:
        return str(self._held.enter_context(tempfile.TemporaryDirectory(**keywords)))

    def start(self) -> Any:
        atexit.register(self.stop)
        (java, *arguments), endpoint = self.subprocess_cmd_and_endpoint()
        tuning = [] if self._is_embedded else _quick_start(arguments)
        if os.path.exists(archive := class_archive(arguments[arguments.index("-jar") + 1])):
            tuning.append(f"-XX:SharedArchiveFile={archive}")
        command = [java, *tuning, *map(str, arguments)]  # The user's flags come last, and win.
        log = self._held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=2 if DEBUG else log, stderr=subprocess.STDOUT
        )
        while not _listens(endpoint):
            if self.has_ended:
                log.seek(0)
                cause = _cause(log.read().decode(errors="replace"))
                raise ShardwrightError(
                    f"Beam's job server did not start ({cause}). "
                    "It needs Java 11 or later, and a whole --flink_job_server_jar."
                )
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        channel = self._held.enter_context(grpc.insecure_channel(endpoint, _CHANNEL))
        return beam_job_api_pb2_grpc.JobServiceStub(channel)

    @property
    def has_ended(self) -> bool:
        return self._process is None or self._process.poll() is not None

    def kill(self) -> None:
        """A cluster that has the job goes on with it. The files for its workers stay."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self.kill()
        self._held.close()


class BeamsRunner(flink_runner.FlinkRunner):
    """Beam's runner with that job server, for one job."""

    server: JobServer | None = None
    """None if the flags name another way to submit."""
    may_have_job = False
    """Whether the job service has been told to run the pipeline."""

    def default_job_server(self, options: PipelineOptions) -> Any:
        flink = options.view_as(FlinkRunnerOptions)
        flink.flink_master = self.add_http_scheme(flink.flink_master)
        if flink.flink_submit_uber_jar and flink.flink_master not in EMBEDDED:
            return super().default_job_server(options)
        self.server = JobServer(options)
        return self.server

    def create_job_service_handle(self, job_service: Any, options: PipelineOptions) -> Any:
        handle = super().create_job_service_handle(job_service, options)
        run = handle.run

        def noted(preparation: str) -> Any:
            self.may_have_job = True
            return run(preparation)

        handle.run = noted
        return handle


def _quick_start(arguments: list[Any]) -> list[str]:
    """For seconds of work, an optimizing compiler and a concurrent collector only take cores."""
    given = " ".join([*map(str, arguments), *(os.getenv(name, "") for name in _JAVA_VARIABLES)])
    has_collector = re.search(r"-XX:\+Use\w+GC", given)  # Java refuses two.
    return ["-XX:TieredStopAtLevel=1", *([] if has_collector else ["-XX:+UseSerialGC"])]


def _listens(endpoint: str) -> bool:
    host, _, port = endpoint.rpartition(":")
    with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=1):
        return True
    return False


def _cause(log: str) -> str:
    """The log may go on after a stack trace."""
    errors = (line for line in log.splitlines() if "Exception" in line or "Error" in line)
    return last_cause("\n".join(errors)) or last_cause(log) or "it printed nothing"
