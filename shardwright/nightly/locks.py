"""One run at a time in the output of ``rebuild``, and nothing left of those that died.

A run works in ``ROOT/.shardwright/<run>/``. Its ``claim.json`` there says who it is, and is its
licence to move the pointer. On a disk a lock, which the system frees, tells whether it is alive.
In a bucket, each run writes its claim and then lists the others, so two cannot miss each other.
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
from shardwright.dataset import manifest, versions
from shardwright.nightly import status
from shardwright.storage import disk
from shardwright.storage.folders import Folder

_CLAIM, _BEAT, _UNLISTED = "claim.json", "beat", ".unlisted"
_SECONDS_BETWEEN_BEATS = 30
# Long enough for a store's hiccup and for clocks that differ.
SECONDS_TO_EXPIRE = 300


@dataclasses.dataclass(frozen=True)
class Claim:
    root: Folder
    run: str

    @property
    def _own(self) -> str:
        return f"{manifest.STAGING}{self.run}/"

    def mark(self, version: str) -> None:
        """Has the version's folder deleted when this run is over, unless the pointer lists it."""
        self.root.write(f"{self._own}{version}{_UNLISTED}", b"")

    def point(self, pointer: versions.Pointer) -> None:
        """Replaces the pointer, unless another run has taken over.

        That run deletes our claim first and the staged pointer next. So either the check or the
        move fails, or the move comes before that run reads the pointer.
        """
        staged = self._own + versions.POINTER
        self.root.write(staged, pointer.model_dump_json(indent=1).encode())
        if _CLAIM not in self.root.list(self._own):
            raise ShardwrightError(
                f"a later run has taken {self.root.location} over from this one."
            )
        self.root.move({staged: versions.POINTER})

    def end(self) -> None:
        """Deletes what the run made and did not publish, and what it took out of the pointer."""
        names = self.root.list(self._own)
        self.root.delete([self._own + _CLAIM])
        self.root.delete([self._own + versions.POINTER])
        listed = {version.name for version in versions.read(self.root).versions}
        marked = {name.removesuffix(_UNLISTED) for name in names if name.endswith(_UNLISTED)}
        for version in sorted(marked - listed):
            folder = f"{versions.VERSIONS}{version}/"
            self.root.delete([folder + manifest.NAME])
            self.root.delete([folder])
        self.root.delete([self._own])


@contextlib.contextmanager
def claimed(root: Folder, run: str) -> Iterator[Claim]:
    """Raises `LockedError` at once if another run is alive."""
    claim = Claim(root, run)
    with contextlib.ExitStack() as stack:
        try:
            locked = stack.enter_context(disk.locked(root.location))
        except LockedError:
            raise _held(root, [_holder(root, other) for other in _others(root, run)]) from None
        if manifest.NAME in root.list():
            raise ShardwrightError(f"{root.location} holds a plain dataset. Name another folder.")
        me = {"run": run, "host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}
        root.write(claim._own + _CLAIM, json.dumps(me).encode())
        stack.callback(claim.end)
        others = {other: _holder(root, other) for other in _others(root, run)}
        if not locked:
            if alive := [holder for holder in others.values() if _is_alive(root, holder)]:
                raise _held(root, alive)
            stack.enter_context(_beating(root, claim._own + _BEAT))
        for other in others:
            status.mark_crashed(root, other)
            Claim(root, other).end()
        yield claim


def _others(root: Folder, run: str) -> list[str]:
    return [
        name[:-1] for name in root.list(manifest.STAGING) if name[-1] == "/" and name[:-1] != run
    ]


def _holder(root: Folder, run: str) -> dict[str, str | float]:
    try:
        with root.open(f"{manifest.STAGING}{run}/{_CLAIM}") as file:
            return dict(json.load(file))
    except (FileNotFoundError, ValueError):
        return {}


def _is_alive(root: Folder, holder: dict[str, str | float]) -> bool:
    if not holder:
        return False
    if holder["host"] == socket.gethostname():
        try:
            os.kill(int(holder["pid"]), 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    last = float(holder["time"])
    beat = f"{manifest.STAGING}{holder['run']}/{_BEAT}"
    with contextlib.suppress(FileNotFoundError, ValueError), root.open(beat) as file:
        last = float(file.read())
    return time.time() - last < SECONDS_TO_EXPIRE


def _held(root: Folder, holders: list[dict[str, str | float]]) -> LockedError:
    who = "another run"
    if known := [holder for holder in holders if holder]:
        holder = max(known, key=lambda each: float(each["time"]))
        who = f"run {holder['run']} (process {holder['pid']} on {holder['host']})"
    return LockedError(f"{root.location} is held by {who}. Wait for it to end.")


@contextlib.contextmanager
def _beating(root: Folder, name: str) -> Iterator[None]:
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
