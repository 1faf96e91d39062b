"""Writes Java's archive of the classes that the job server loads, so that it starts sooner."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import apache_beam as beam

from pipelines import beam_flags
from pipelines.runners import job_server

_SECONDS_TO_SUBMIT = 300


def write(jar: Path) -> None:
    """Java checks the archive against itself and the jar, and does without one that differs."""
    archive = Path(job_server.class_archive(str(jar)))
    archive.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        classes = Path(folder, "classes")
        _rehearse(jar, f"-XX:DumpLoadedClassList={classes}")
        classes.write_text(classes.read_text().rpartition("\n")[0])  # The last line may be cut.
        dump = "-Xshare:dump", f"-XX:SharedClassListFile={classes}", "-cp", str(jar)
        command = ["java", *dump, f"-XX:SharedArchiveFile={archive}"]
        subprocess.run(command, check=True, capture_output=True)


def _rehearse(jar: Path, java_flag: str) -> None:
    """Submits a small pipeline, until the job server calls what it takes for a JobManager."""
    runner = job_server.BeamsRunner()
    with socket.create_server(("127.0.0.1", 0)) as manager:
        manager.settimeout(_SECONDS_TO_SUBMIT)
        flags = [
            f"--flink_master=127.0.0.1:{manager.getsockname()[1]}",
            f"--flink_job_server_jar={jar}",
            f"--job_server_jvm_property={java_flag}",
            "--use_data_stream_for_batch",
            "--environment_type=PROCESS",
            '--environment_config={"command": "unused"}',
            "--experiments=disable_logging_submission_environment",
        ]
        pipeline = beam.Pipeline(runner, beam_flags.parse(flags))
        _ = pipeline | beam.Create([1, 2]) | beam.Map(abs) | beam.CombineGlobally(sum)
        try:
            pipeline.run()
            with manager.accept()[0] as connection:
                connection.recv(1)
        finally:
            if runner.server:
                runner.server.stop()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
