"""One attempt at a build: where it stages its files, and how others can tell that it is dead."""

import dataclasses
import datetime
import enum
import json
import os
import secrets
import socket
from typing import Self

from shardwright.core import checksums
from shardwright.core.errors import Failure
from shardwright.dataset import manifest
from shardwright.storage import Storage
from shardwright.storage.folders import Folder

_OWNER = "owner.json"
# Kept apart, so that the failures which one error sets off in other workers do not hide it.
_FINAL_FAILURE, _OTHER_FAILURE = "error.json", "failure.json"


def new_id() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def staging_folder(id: str) -> str:
    """Its name in the run's output."""
    return f"{manifest.STAGING}{id}/"


def staging_folders(output: Folder) -> list[str]:
    return [manifest.STAGING + name for name in output.list(manifest.STAGING) if name[-1] == "/"]


def has_ended(host: str, pid: int) -> bool:
    """Whether a process is known to be gone. Nothing is known of another machine's."""
    if host != socket.gethostname():
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@dataclasses.dataclass(frozen=True)
class Owner:
    """The process that started a run."""

    host: str
    pid: int
    is_local: bool
    """Whether the run ends with the process. A cluster's job goes on without it."""
    has_lock: bool = False
    """Whether it holds the output's lock for as long as it lives."""

    @classmethod
    def this_process(cls, is_local: bool) -> Self:
        """A cluster's job names no process, since its life does not depend on one."""
        return cls(socket.gethostname(), os.getpid(), True) if is_local else cls("", 0, False)


@dataclasses.dataclass(frozen=True)
class Run:
    storage: Storage
    output: str
    owner: Owner
    temporary: str | None = None
    """The folder that has a subfolder for each run's `scratch`. See `temporary_folder`."""
    id: str = dataclasses.field(default_factory=new_id)
    manifest_name: str = manifest.NAME
    """The file that is published last. It tells whether the output is a dataset or an export."""

    @property
    def folder(self) -> Folder:
        return self.storage.folder(self.output)

    @property
    def subfolder(self) -> str:
        """The name of `staging` in the output."""
        return staging_folder(self.id)

    @property
    def staging(self) -> Folder:
        """Holds this run's files until they are published."""
        return self.storage.folder(f"{self.output}/{self.subfolder}")

    @property
    def scratch(self) -> Folder:
        """For files that are never published."""
        if self.temporary:
            return self.storage.folder(f"{self.temporary}/{self.id}")
        return self.storage.folder(f"{self.output}/{self.subfolder}scratch")

    def is_registered(self) -> bool:
        return _OWNER in self.staging.list()

    def register(self, has_lock: bool = False, only_scratch: bool = False) -> None:
        """Says whose the run's folders are. It comes before any other file in them."""
        owner = json.dumps({**vars(self.owner), "has_lock": has_lock}).encode()
        if self.temporary:
            self.scratch.write(_OWNER, owner)
        if not (self.temporary and only_scratch):
            self.staging.write(_OWNER, owner)

    def unregister(self) -> None:
        """From then on, a launcher counts the run as dead."""
        self.staging.delete([_OWNER])

    def report(self, failure: Failure) -> None:
        """For the launcher, to which a cluster hands back only the text of a traceback."""
        name = _FINAL_FAILURE if failure.is_final else _OTHER_FAILURE
        self.staging.write(name, json.dumps(vars(failure)).encode())

    def failure(self) -> Failure | None:
        """What a worker reported, if any did."""
        for name in _FINAL_FAILURE, _OTHER_FAILURE:
            try:
                with self.staging.open(name) as file:
                    return Failure(**json.load(file))
            except (FileNotFoundError, ValueError):
                continue
        return None


def has_final_failure(output: Folder) -> bool:
    """Whether a worker of a run in ``output`` has reported what no retry can mend."""
    return any(_FINAL_FAILURE in output.list(run) for run in staging_folders(output))


def temporary_folder(temp_dir: str, output: str) -> str:
    """Builds of one output share it, so that each can clear up after a dead one."""
    return f"{temp_dir}/shardwright-{checksums.Checksum(os.fsencode(output)).hexdigest()[:12]}"


class Proof(enum.Enum):
    """What a run can go by to tell that another is dead. Each has the ones above it too."""

    PROCESS = enum.auto()
    """The other ended with its process, which was on this machine."""
    NO_OWNER = enum.auto()
    """For a launcher: its folder names no owner, as after a clean-up that was cut off."""
    LOCK = enum.auto()
    """For a launcher that has the output's lock: the other would hold it if it were alive."""


def dead_runs(parent: Folder, proof: Proof) -> list[str]:
    """The subfolders whose runs are proven dead."""
    return [run for run in parent.list() if run.endswith("/") and is_dead(parent, run, proof)]


def is_dead(parent: Folder, run: str, proof: Proof) -> bool:
    try:
        with parent.open(run + _OWNER) as file:
            owner = Owner(**json.load(file))
    except (FileNotFoundError, ValueError, TypeError):
        return proof is not Proof.PROCESS
    lost_its_lock = owner.has_lock and proof is Proof.LOCK
    return owner.is_local and (lost_its_lock or has_ended(owner.host, owner.pid))
