"""The lock on the output of ``rebuild``. It admits one run, and cleans up after crashed runs.

A run works in ``ROOT/.shardwright/<run>/``. A lock file there names its host and process, and the
run may replace the pointer (``current.json``) only while that file exists. On a disk, the operating
system's file lock tells whether a run is alive. In a bucket, a heartbeat file does. Each run writes
its lock file before it lists the others, so of two runs that start together, at least one sees the
other.

A run that loses sight of its job on a cluster leaves its lock file behind, so that the job can
still publish. Whoever takes over deletes that file first, after which the job cannot.
"""

import contextlib
import dataclasses
import json
import os
import socket
import time
from collections.abc import Iterable, Iterator

import pydantic

from shardwright.core import heartbeats
from shardwright.core.errors import LockedError, ShardwrightError
from shardwright.dataset import backups, manifest, runs, versions
from shardwright.nightly import status
from shardwright.storage import disk
from shardwright.storage.folders import Folder

_LOCK_FILE, _BEAT, _STAGED = "claim.json", "beat", "staged"
# The suffixes of the empty files by which a run names the versions whose folders may have to go.
_UNLISTED, _EXPIRED = ".unlisted", ".expired"
# The suffix of the file that names the version of a job that may still be running. It has the time.
_AWAITED = ".awaited"
_SECONDS_BETWEEN_BEATS = 30
# A run without a heartbeat for this long counts as dead. It allows for a short outage of the object
# store, and for clock skew.
SECONDS_TO_EXPIRE = 300
# How long such a job holds the output: enough for most builds, and over before the next night.
SECONDS_TO_AWAIT = 6 * 3600
# How many seconds the clock of a live run may be ahead of ours.
_MOST_AHEAD = 3600


class _Holder(pydantic.BaseModel):
    """The content of a lock file."""

    run: str
    host: str
    pid: int = pydantic.Field(gt=0, lt=2**31)
    time: float


@dataclasses.dataclass
class Lock:
    root: Folder
    run: str
    _is_left: bool = dataclasses.field(default=False, init=False)

    @property
    def _own(self) -> str:
        return f"{manifest.STAGING}{self.run}/"

    def delete_unless_listed(self, version: str) -> None:
        """Has a new version's folder deleted when this run is over, unless the pointer lists it.

        A folder that holds staged work only loses its manifest, so that a later run can resume.
        """
        self.root.write(f"{self._own}{version}{_UNLISTED}", b"")

    def delete_expired(self, version: str) -> None:
        """The same, whatever the folder holds."""
        self.root.write(f"{self._own}{version}{_EXPIRED}", b"")

    def leave_to_job(self, version: str) -> None:
        """Keeps the lock and all files past this run's end, for a job that may publish ``version``.

        If the store is out of reach too, the lock lapses as after a crash.
        """
        self._is_left = True
        with contextlib.suppress(Exception):
            self.root.write(f"{self._own}{version}{_AWAITED}", str(time.time()).encode())

    def require_held(self) -> None:
        if _LOCK_FILE not in self.root.list(self._own):
            raise ShardwrightError(
                f"a later run has taken {self.root.location} over from this one."
            )

    def replace(self, name: str, parts: Iterable[bytes]) -> None:
        """Replaces a file of the output and syncs it, unless another run has taken over.

        A run that takes over deletes this run's lock file first, and its staged file next. So
        either the check or the move below fails, or the move happens before the other run reads the
        pointer.
        """
        staged = self._own + _STAGED
        self.root.write_all(staged, parts)
        self.root.sync([staged])
        self.require_held()
        self.root.move({staged: name})
        self.root.sync([name[: name.rfind("/") + 1]])

    def replace_pointer(self, pointer: versions.Pointer) -> None:
        """The copies come first, so that none is older than the pointer.

        The first pointer comes before its copy, or a kill between them would look like its loss.
        """
        for version in pointer.in_use:
            folder = versions.folder_of(self.root, version)
            for name, parts in backups.lacking(self.root, version, folder):
                self.replace(name, parts)
        names = [backups.POINTER, versions.POINTER]
        for name in names if versions.has_pointer(self.root) else reversed(names):
            self.replace(name, [pointer.to_bytes()])
        backups.delete_all_but(self.root, pointer.in_use)

    def release(self) -> None:
        """Deletes the run's staging folder, and its unpublished or expired versions' folders."""
        if self._is_left:
            return
        root, names = self.root, self.root.list(self._own)
        root.delete([self._own + _LOCK_FILE])
        root.delete([self._own + _STAGED, self._own + versions.POINTER])  # As older runs name it.
        new, expired = (
            {name.removesuffix(suffix) for name in names if name.endswith(suffix)}
            for suffix in (_UNLISTED, _EXPIRED)
        )
        pointer = versions.read(root) if new or expired else versions.Pointer()
        for version in sorted((new | expired).difference(pointer.names)):
            folder = f"{versions.VERSIONS}{version}/"
            root.delete([folder + manifest.NAME])
            if version in expired or not versions.has_work(root, version):
                root.delete([folder])
        if new.difference(pointer.names):
            backups.delete_all_but(root, pointer.in_use)
        # A run killed just after it has moved the pointer leaves staged files in its version.
        root.delete(f"{versions.VERSIONS}{n}/{manifest.STAGING}" for n in new & {*pointer.names})
        root.delete([self._own])


@contextlib.contextmanager
def held(root: Folder, run: str) -> Iterator[Lock]:
    """Takes the lock and cleans up after dead runs. Raises `LockedError` if another is alive."""
    lock = Lock(root, run)
    with contextlib.ExitStack() as stack:
        try:
            is_locked = stack.enter_context(disk.locked(root.location))
        except LockedError:
            raise _held_by(root, [_holder(root, other) for other in _others(root, run)]) from None
        if manifest.NAME in root.list():
            raise ShardwrightError(f"{root.location} holds a plain dataset. Name another folder.")
        me = _Holder(run=run, host=socket.gethostname(), pid=os.getpid(), time=time.time())
        root.write(lock._own + _LOCK_FILE, json.dumps(me.model_dump()).encode())
        stack.callback(lock.release)
        others = {other: _holder(root, other) for other in _others(root, run)}
        left = {other: _awaited(root, other) for other, holder in others.items() if holder}
        for other, version in left.items():
            if version and _may_yet_publish(root, other, version):
                raise _held_by_job(root, other)
        if not is_locked:
            if alive := [
                holder
                for other, holder in others.items()
                if not left.get(other) and _is_alive(root, other, holder)
            ]:
                raise _held_by(root, alive)
            stack.enter_context(_heartbeat(root, lock._own + _BEAT))
        for other in others:
            status.settle(root, other)
            Lock(root, other).release()
        yield lock


def has_heartbeat(root: Folder, run: str) -> bool:
    """Whether a run's lock file says that it is alive."""
    return _is_alive(root, run, _holder(root, run))


def _others(root: Folder, run: str) -> list[str]:
    return [
        name[:-1] for name in root.list(manifest.STAGING) if name[-1] == "/" and name[:-1] != run
    ]


def _holder(root: Folder, run: str) -> _Holder | None:
    try:
        with root.open(f"{manifest.STAGING}{run}/{_LOCK_FILE}") as file:
            return _Holder.model_validate(json.load(file))
    except (FileNotFoundError, ValueError):
        return None


def _is_alive(root: Folder, run: str, holder: _Holder | None) -> bool:
    if not holder or runs.has_ended(holder.host, holder.pid):
        return False
    return any(
        _is_recent(each, SECONDS_TO_EXPIRE) for each in (holder.time, _time_in(root, run, _BEAT))
    )


def _awaited(root: Folder, run: str) -> str | None:
    """The version of the job to which a run has left its lock."""
    names = root.list(f"{manifest.STAGING}{run}/")
    return next((name.removesuffix(_AWAITED) for name in names if name.endswith(_AWAITED)), None)


def _may_yet_publish(root: Folder, run: str, version: str) -> bool:
    return (
        _is_recent(_time_in(root, run, version + _AWAITED), SECONDS_TO_AWAIT)
        and version not in versions.read(root).names
        and not runs.has_final_failure(versions.folder_of(root, version))
    )


def _time_in(root: Folder, run: str, name: str) -> float:
    """0 if the file is missing or damaged."""
    path = f"{manifest.STAGING}{run}/{name}"
    with contextlib.suppress(FileNotFoundError, ValueError), root.open(path) as file:
        return float(file.read())
    return 0


def _is_recent(moment: float, seconds: float) -> bool:
    """A time far in the future is a damaged one, and would hold the output until then."""
    return -_MOST_AHEAD < time.time() - moment < seconds


def _held_by_job(root: Folder, run: str) -> LockedError:
    return LockedError(
        f"{root.location} is held by the job of run {run}, which may still be running and publish. "
        f"Wait for it, at most {SECONDS_TO_AWAIT // 3600} hours, or cancel it and delete "
        f"{root.path(f'{manifest.STAGING}{run}/{_LOCK_FILE}')}."
    )


def _held_by(root: Folder, holders: list[_Holder | None]) -> LockedError:
    who = "another run"
    if known := [holder for holder in holders if holder]:
        holder = max(known, key=lambda each: each.time)
        who = f"run {holder.run} (process {holder.pid} on {holder.host})"
    return LockedError(f"{root.location} is held by {who}. Wait for it to end.")


def _heartbeat(root: Folder, name: str) -> contextlib.AbstractContextManager[None]:
    return heartbeats.every(
        _SECONDS_BETWEEN_BEATS, lambda: root.write(name, str(time.time()).encode())
    )
