"""Runs ``shardwright`` commands without the time of their imports, and can pause them.

A server process imports the product once, and forks each launcher. It has a mount namespace of its
own, in which a test can mount a small disk.

The processes of a run log their *operations*: each change to a file or folder, and each request to
a store. A run can be paused at its nth operation. So the moment of a fault does not depend on the
machine's load, and can fall between any two steps of a commit.
"""

import builtins
import contextlib
import dataclasses
import fcntl
import functools
import gc
import importlib
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import boto3
import psutil
from apache_beam.options.pipeline_options import PipelineOptions
from PIL import Image

from pipelines import cli
from tests.helpers import ROOT

# Lower limits, with which 100 kB of input makes several chunks.
LIMITS = {
    "shardwright.planning.chunking._SMALLEST_TARGET": 1,
    "shardwright.sources.lines.BLOCK_SIZE": 2_000,
    "shardwright.sources.mongodb.ranges.RANGE_BYTES": 12_000,
    "shardwright.sources.pictures.listing._GROUP_BYTES": 12_000,
}
# What the product imports only when it needs it.
LIBRARIES = (
    *("apache_beam.typehints.opcodes", "grpc._server", "multiprocessing.sharedctypes"),
    *("apache_beam.io.aws.clients.s3.boto3_client", "pandas", "pyarrow.dataset", "pymongo"),
)
S3_LOGIN = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
}
SECONDS_A_RUN = 180
SECONDS_TO_END = 20
LONGEST_SLEEP = 0.005
# Lines of the log have one length, so that its size is a count.
LINE = 200
CHANGES = {"os.link", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.truncate"}


class Request(NamedTuple):
    arguments: list[str]
    folder: Path
    environment: dict[str, str]
    logs: Path
    moment: int | None


@dataclasses.dataclass
class Run:
    code: int
    stdout: str
    stderr: str
    operations: list[str]
    """Each starts with its process: launcher, engine or worker."""
    left: list[str]
    """The processes that outlived the launcher for long."""


class Launchers:
    """The tests' end of the server."""

    def __init__(self, logs):
        self._logs = logs
        self._connection, theirs = multiprocessing.Pipe()
        module = [sys.executable, "-m", __name__, str(theirs.fileno())]
        self._server = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", *module],
            cwd=ROOT,
            env=os.environ | S3_LOGIN,
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
        theirs.close()
        assert self._connection.recv() == "ready"

    def close(self):
        self._server.kill()
        self._server.wait()

    def shell(self, script, *arguments):
        """Runs a script where the launchers' mounts are seen."""
        enter = f"--target={self._server.pid}", "--user", "--mount", "--preserve-credentials"
        command = ["nsenter", *enter, "sh", "-ec", script, "-", *map(str, arguments)]
        subprocess.run(command, check=True)

    def run(self, arguments, folder, environment, moment=None, strike=None):
        """Calls ``strike(launcher)`` while operation ``moment`` and all later ones wait."""
        log = self._logs / "operations"
        log.write_bytes(b"")
        with log.open() as pause:
            fcntl.flock(pause, fcntl.LOCK_EX)
            self._connection.send(Request(arguments, folder, environment, self._logs, moment))
            pid, deadline = self._connection.recv(), time.monotonic() + SECONDS_A_RUN
            try:
                while not self._connection.poll(0.01 if strike else 1):
                    assert time.monotonic() < deadline, f"it hangs: {self._read('stderr')}"
                    if strike and log.stat().st_size > moment * LINE:
                        strike(psutil.Process(pid))
                        strike = None
                        fcntl.flock(pause, fcntl.LOCK_UN)
                deadline = time.monotonic() + SECONDS_TO_END
                while (left := _session(pid)) and time.monotonic() < deadline:
                    time.sleep(0.01)
            finally:
                for process in _session(pid):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
                code = self._connection.recv()
        operations = [line.strip() for line in self._read("operations").splitlines()]
        return Run(code, self._read("stdout"), self._read("stderr"), operations, [*map(str, left)])

    def _read(self, name):
        return (self._logs / name).read_text(errors="replace")


def _session(launcher):
    """The living processes that a launcher has started, orphans too, and itself."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.NoSuchProcess):
            if os.getsid(pid) == launcher and _is_alive(process := psutil.Process(pid)):
                found.append(process)
    return found


def _is_alive(process):
    """A killed process keeps its files and locks until the last of its threads has ended."""
    return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1


def _serve(connection):
    _import_product()
    connection.send("ready")
    with contextlib.suppress(EOFError):
        while request := connection.recv():
            if not (pid := os.fork()):
                connection.close()
                _launch(request)
            connection.send(pid)
            connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _import_product():
    for package in "pipelines", "transforms", "shardwright":
        for found in pkgutil.walk_packages([str(ROOT / package)], f"{package}."):
            if not found.name.startswith("shardwright.loading."):
                importlib.import_module(found.name)
    for name in LIBRARIES:
        importlib.import_module(name)
    for path, value in LIMITS.items():
        module, _, name = path.rpartition(".")
        assert hasattr(sys.modules[module], name), f"there is no {path}"
        setattr(sys.modules[module], name, value)
    Image.init()
    # Beam builds an argument parser for each view of its options, and all views share their values.
    PipelineOptions.view_as = functools.cache(PipelineOptions.view_as)
    # Beam starts a session for each call, and each would load the service's description anew.
    boto3.session.Session = functools.cache(boto3.session.Session)
    boto3.session.Session().client("s3")
    assert threading.active_count() == 1 and "tensorflow" not in sys.modules
    gc.freeze()


def _launch(request):
    """Does what the ``shardwright`` script does, in a session of its own."""
    code = 1
    try:
        os.setsid()
        os.chdir(request.folder)
        os.environ.update(request.environment)
        tempfile.tempdir = str(request.folder / "temp")
        for descriptor, name in (1, "stdout"), (2, "stderr"):
            with open(request.logs / name, "w") as file:
                os.dup2(file.fileno(), descriptor)
        if "AWS_ENDPOINT_URL" in request.environment:
            _hurry_in_a_bucket()
        _watch_operations(str(request.logs / "operations"), request.moment)
        sys.argv = ["shardwright", *request.arguments]
        code = cli.main()
    except SystemExit as error:
        code = error.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def _hurry_in_a_bucket():
    """Short pauses between retries, one client a process, and a fork in spite of the heartbeat."""
    sleep, session, clients = time.sleep, boto3.session.Session(), {}
    new_client = session.client

    def client(*arguments, **keywords):
        if (key := repr((os.getpid(), arguments, keywords))) not in clients:
            clients[key] = new_client(*arguments, **keywords)
        return clients[key]

    session.client = client
    time.sleep = lambda seconds: sleep(min(seconds, LONGEST_SLEEP))
    threading.active_count = lambda: 1


def _watch_operations(log, moment):
    launcher, plain_open = os.getpid(), builtins.open

    def operation(what):
        who = {os.getppid(): "engine", os.getpid(): "launcher"}.get(launcher, "worker")
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, f"{who} {what}".encode()[: LINE - 1].ljust(LINE - 1) + b"\n")
            if moment is not None and os.lseek(descriptor, 0, os.SEEK_CUR) > moment * LINE:
                fcntl.flock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    def is_data(path):
        return not isinstance(path, int) and path not in (log, os.devnull)

    def before(event, arguments):
        if event in CHANGES or (event == "os.mkdir" and not os.path.isdir(arguments[0])):
            operation(f"{event} {str(arguments[0])[-120:]}")
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and is_data(arguments[0]):
            operation(f"open {str(arguments[0])[-120:]}")
        elif event == "http.client.send" and b" HTTP/1.1\r\n" in bytes(arguments[1][:2000]):
            operation(repr(arguments[1].partition(b" HTTP/1.1")[0]))

    def open_and_pause(path, mode="r", *arguments, **keywords):
        """An audit hook comes before the call, and so never sees a file that is still empty."""
        file = plain_open(path, mode, *arguments, **keywords)
        if "w" in mode and is_data(path):
            operation(f"write {str(path)[-120:]}")
        return file

    sys.addaudithook(before)
    builtins.open = open_and_pause


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
