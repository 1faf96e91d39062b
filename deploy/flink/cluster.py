"""A standalone Flink cluster on loopback: a JobManager and two TaskManagers, as processes."""

import contextlib
import dataclasses
import json
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deploy.flink import fetch
from deploy.ports import free_ports

JOB_MANAGER = "entrypoint.StandaloneSessionClusterEntrypoint"
TASK_MANAGER = "taskexecutor.TaskManagerRunner"
_TASK_MANAGERS = 2
_SECONDS_TO_START = 120
_CONFIGURATION = """\
jobmanager.rpc.address: {job_manager}
jobmanager.rpc.port: {rpc}
jobmanager.bind-host: {bind}
rest.address: {job_manager}
rest.bind-address: {bind}
rest.port: {rest}
taskmanager.host: {host}
taskmanager.bind-host: {bind}
taskmanager.numberOfTaskSlots: 1
io.tmp.dirs: {folder}
web.tmpdir: {folder}
# A dead TaskManager is noticed in seconds.
heartbeat.interval: 2s
heartbeat.timeout: 30s
# Flink's start scripts would work these out.
taskmanager.cpu.cores: 1
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.task.heap.size: 640m
taskmanager.memory.task.off-heap.size: 256m
taskmanager.memory.managed.size: 128m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
"""
_LOGGING = """\
rootLogger.level = INFO
rootLogger.appenderRef.out.ref = out
appender.out.name = out
appender.out.type = Console
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{1} %m%n
"""
# What Flink's own configuration opens up on Java 17.
_OPENED = ("lang", "net", "io", "nio", "util", "util.concurrent", "util.concurrent.atomic", "time")


def configuration(
    folder: Path, rpc: int, rest: int, job_manager: str = "127.0.0.1", host: str = "127.0.0.1"
) -> dict[str, str]:
    """The files that a process on ``host`` needs in its ``folder``, by their names."""
    # A JobManager that listens on one other address fails, since it calls itself at localhost.
    bind = host if host == "127.0.0.1" else "0.0.0.0"
    addresses = {"job_manager": job_manager, "host": host, "rpc": rpc, "rest": rest}
    return {
        "config.yaml": _CONFIGURATION.format(folder=folder, bind=bind, **addresses),
        "log4j.properties": _LOGGING,
    }


def java_command(main: str, folder: Path, jars: Path = fetch.FLINK_JARS) -> list[str]:
    return [
        *("java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
        "-XX:+ExitOnOutOfMemoryError",  # Beam would wait for ever for what was dropped.
        *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in _OPENED),
        f"-Dlog4j.configurationFile={folder}/log4j.properties",
        *("-cp", f"{jars}/*", f"org.apache.flink.runtime.{main}"),
        *("--configDir", str(folder)),
    ]


@dataclasses.dataclass
class Cluster:
    folder: Path
    """Holds the configuration, and a log for each process."""
    port: int
    processes: list[subprocess.Popen[bytes]] = dataclasses.field(default_factory=list)
    """The JobManager, and then the TaskManagers."""
    host: str = "127.0.0.1"
    """The JobManager's."""

    @property
    def flags(self) -> list[str]:
        """What a Shardwright command needs to run here."""
        return [
            *("--runner", "FlinkRunner"),
            *("--flink_master", f"{self.host}:{self.port}"),
            *("--flink_job_server_jar", str(fetch.JOB_SERVER)),
        ]

    def ask(self, path: str) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.host}:{self.port}/{path}", timeout=30) as response:
            return json.load(response)

    def command(self, main: str) -> list[str]:
        return java_command(main, self.folder)

    def start(self, main: str) -> None:
        command = self.command(main)
        with open(self.folder / f"{len(self.processes)}.log", "wb") as log:
            # In a session of its own, so that Ctrl-C leaves it time to cancel the job.
            process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self.processes.append(process)

    def fill(self) -> None:
        """Starts the TaskManagers that are missing, and waits until all have a free slot."""
        while sum(process.poll() is None for process in self.processes[1:]) < _TASK_MANAGERS:
            self.start(TASK_MANAGER)
        deadline = time.monotonic() + _SECONDS_TO_START
        while time.monotonic() < deadline and self.processes[0].poll() is None:
            with contextlib.suppress(OSError):
                overview = self.ask("overview")
                if overview["slots-available"] == overview["slots-total"] == _TASK_MANAGERS:
                    return
            time.sleep(0.25)
        logs = "\n".join(log.read_text()[-3000:] for log in sorted(self.folder.glob("*.log")))
        raise RuntimeError(f"Flink did not start:\n{logs}")


@contextlib.contextmanager
def running() -> Iterator[Cluster]:
    fetch.fetch()
    with tempfile.TemporaryDirectory(prefix="flink-", ignore_cleanup_errors=True) as folder:
        rpc, rest = free_ports(2)
        cluster = Cluster(Path(folder), rest)
        for name, text in configuration(cluster.folder, rpc, rest).items():
            (cluster.folder / name).write_text(text)
        try:
            cluster.start(JOB_MANAGER)
            cluster.fill()
            yield cluster
        finally:
            for process in cluster.processes:
                process.kill()
                process.wait()
