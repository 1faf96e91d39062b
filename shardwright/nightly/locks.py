"""The lock on the output of ``rebuild``. It admits one run, and cleans up after crashed runs.

A run works in ``ROOT/.shardwright/<run>/``. A lock file there names its host and process, and the
run may replace the pointer (``current.json``) only while that file exists. On a disk, the operating
system's file lock tells whether a run is alive. In a bucket, a heartbeat file does. Each run writes
its lock file before it lists the others, so of two runs that start together, at least one sees the
other.
"""

import contextlib
import dataclasses
import json
import os
import socket
import threading
import time
from collections.abc import Iterator

from shardwright.core.errors import LockedError, ShardwrightError
from shardwright.dataset import manifest, runs, versions
from shardwright.nightly import status
from shardwright.storage import disk
from shardwright.storage.folders import Folder

_LOCK_FILE, _BEAT, _UNLISTED = "claim.json", "beat", ".unlisted"
_SECONDS_BETWEEN_BEATS = 30
# A run without a heartbeat for this long counts as dead. It allows for a short outage of the object
# store, and for clock skew.
SECONDS_TO_EXPIRE = 300


@dataclasses.dataclass(frozen=True)
class Lock:
    root: Folder
    run: str

    @property
    def _own(self) -> str:
        return f"{manifest.STAGING}{self.run}/"

    def delete_unless_listed(self, version: str) -> None:
        """Has the version's folder deleted when this run is over, unless the pointer lists it."""
        self.root.write(f"{self._own}{version}{_UNLISTED}", b"")

    def replace_pointer(self, pointer: versions.Pointer) -> None:
        """Replaces the pointer, unless another run has taken over.

        A run that takes over deletes this run's lock file first, and its staged pointer next. So
        either the check or the move below fails, or the move happens before the other run reads the
        pointer.
        """
        staged = self._own + versions.POINTER
        self.root.write(staged, pointer.model_dump_json(indent=1).encode())
        if _LOCK_FILE not in self.root.list(self._own):
            raise ShardwrightError(
                f"a later run has taken {self.root.location} over from this one."
            )
        self.root.move({staged: versions.POINTER})

    def release(self) -> None:
        """Deletes the run's staging folder, and its unpublished or expired versions' folders."""
        names = self.root.list(self._own)
        self.root.delete([self._own + _LOCK_FILE])
        self.root.delete([self._own + versions.POINTER])
        listed = {version.name for version in versions.read(self.root).versions}
        marked = {name.removesuffix(_UNLISTED) for name in names if name.endswith(_UNLISTED)}
        for version in sorted(marked - listed):
            folder = f"{versions.VERSIONS}{version}/"
            self.root.delete([folder + manifest.NAME])
            self.root.delete([folder])
        # A run killed just after it has moved the pointer leaves staged files in its version.
        self.root.delete(
            f"{versions.VERSIONS}{name}/{manifest.STAGING}" for name in marked & listed
        )
        self.root.delete([self._own])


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
        me = {"run": run, "host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}
        root.write(lock._own + _LOCK_FILE, json.dumps(me).encode())
        stack.callback(lock.release)
        others = {other: _holder(root, other) for other in _others(root, run)}
        if not is_locked:
            if alive := [holder for holder in others.values() if _is_alive(root, holder)]:
                raise _held_by(root, alive)
            stack.enter_context(_heartbeat(root, lock._own + _BEAT))
        for other in others:
            status.mark_crashed(root, other)
            Lock(root, other).release()
        yield lock


def _others(root: Folder, run: str) -> list[str]:
    return [
        name[:-1] for name in root.list(manifest.STAGING) if name[-1] == "/" and name[:-1] != run
    ]


def _holder(root: Folder, run: str) -> dict[str, str | float]:
    try:
        with root.open(f"{manifest.STAGING}{run}/{_LOCK_FILE}") as file:
            return dict(json.load(file))
    except (FileNotFoundError, ValueError):
        return {}


def _is_alive(root: Folder, holder: dict[str, str | float]) -> bool:
    if not holder or runs.has_ended(str(holder["host"]), int(holder["pid"])):
        return False
    last = float(holder["time"])
    beat = f"{manifest.STAGING}{holder['run']}/{_BEAT}"
    with contextlib.suppress(FileNotFoundError, ValueError), root.open(beat) as file:
        last = float(file.read())
    return time.time() - last < SECONDS_TO_EXPIRE


def _held_by(root: Folder, holders: list[dict[str, str | float]]) -> LockedError:
    who = "another run"
    if known := [holder for holder in holders if holder]:
        holder = max(known, key=lambda each: float(each["time"]))
        who = f"run {holder['run']} (process {holder['pid']} on {holder['host']})"
    return LockedError(f"{root.location} is held by {who}. Wait for it to end.")


@contextlib.contextmanager
def _heartbeat(root: Folder, name: str) -> Iterator[None]:
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(_SECONDS_BETWEEN_BEATS):
            with contextlib.suppress(Exception):  # The next beat may get through.
                root.write(name, str(time.time()).encode())

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
