"""The faults: those that strike a run at one of its operations, and damage to what is stored."""

import contextlib
import os
import signal
from pathlib import Path

import psutil

PAGE = 4096


class Fault:
    """What strikes one run. Its random choices are made when it is created."""

    exit_codes: tuple[int, ...]
    """How a run that it has struck may end."""
    during = ("launcher", "engine", "worker")
    """The processes at whose operations it can strike."""
    has_struck = False

    def __init__(self, job, chance):
        self.job = job

    def around(self):
        """Holds what must be in place for the whole run."""
        return contextlib.nullcontext()

    def strike(self, launcher):
        """Is called while the run is paused."""
        raise NotImplementedError

    def judge(self, run):
        """Is called when the run has ended, for a fault that only then knows whether it struck."""


class Kill(Fault):
    def __init__(self, job, chance):
        super().__init__(job, chance)
        self._which = chance.randrange(1000)

    def candidates(self, launcher):
        raise NotImplementedError

    def strike(self, launcher):
        with contextlib.suppress(psutil.NoSuchProcess):
            alive = [p for p in self.candidates(launcher) if p.status() != psutil.STATUS_ZOMBIE]
            if alive:
                sorted(alive, key=lambda process: process.pid)[self._which % len(alive)].kill()
                self.has_struck = True


class KillLauncher(Kill):
    exit_codes = (-signal.SIGKILL,)

    def candidates(self, launcher):
        return [launcher]


class KillEngine(Kill):
    exit_codes, during = (0,), ("engine", "worker")

    def candidates(self, launcher):
        return launcher.children()


class KillWorker(Kill):
    exit_codes, during = (0,), ("worker",)

    def candidates(self, launcher):
        return [worker for engine in launcher.children() for worker in engine.children()]


class KillAll(Fault):
    """As when a container is stopped."""

    exit_codes, number = (-signal.SIGKILL,), signal.SIGKILL

    def strike(self, launcher):
        os.killpg(launcher.pid, self.number)
        self.has_struck = True


class CtrlC(KillAll):
    """A terminal sends it to every process."""

    exit_codes, number = (130,), signal.SIGINT


class FullDisk(Fault):
    """The run's output, or its ``--temp-dir``, is on a small tmpfs that something else fills."""

    exit_codes = (1,)
    # No other process sees the mount, so what is on it is copied in before and out after the run.
    _MOUNT = 'mv "$1" "$1.0"; mkdir "$1"; mount -t tmpfs -o size=16m none "$1"; cp -a "$1.0/." "$1"'
    _FILL = 'cat /dev/zero > "$1/filler" 2> /dev/null || truncate --size=-"$2" "$1/filler"'
    _UNMOUNT = 'rm -rf "$1/filler" "$1.0"; cp -a "$1" "$1.0"; umount "$1"; mv -T "$1.0" "$1"'

    def __init__(self, job, chance):
        super().__init__(job, chance)
        disks = ["disk", "temp"] if "temp_dir" in dict(job.scenario.options) else ["disk"]
        self._disk = job.place.folder / chance.choice(disks)
        self._room = chance.choice([0, 0, 1, 3]) * PAGE

    @contextlib.contextmanager
    def around(self):
        self.job.shell(self._MOUNT, self._disk)
        try:
            yield
        finally:
            self.job.shell(self._UNMOUNT, self._disk)

    def strike(self, launcher):
        self.job.shell(self._FILL, self._disk, self._room)

    def judge(self, run):
        """A run that had nothing more to write never met it."""
        if run.code:
            self.has_struck = True
            assert run.stderr.splitlines()[-1].startswith("shardwright: error: the disk is full")


class DroppedConnections(Fault):
    """A few, which the clients' retries can hide, or more than they outlast."""

    exit_codes = (0, 1)

    def __init__(self, job, chance):
        super().__init__(job, chance)
        self._count, self._replies = chance.choice([1, 2, 6, 12, 60]), chance.random() < 0.5

    @contextlib.contextmanager
    def around(self):
        try:
            yield
        finally:
            self.has_struck = self.job.place.dropper.dropped > 0
            self.job.place.dropper.drop(0)

    def strike(self, launcher):
        self.job.place.dropper.drop(self._count, self._replies)


FAULTS = {
    "kill_launcher": KillLauncher,
    "kill_engine": KillEngine,
    "kill_worker": KillWorker,
    "kill_all": KillAll,
    "ctrl_c": CtrlC,
    "full_disk": FullDisk,
    "drop": DroppedConnections,
}


def _changed(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]


# Each gives a file's new content, or None to delete it.
DAMAGES = {
    "changed": _changed,
    "cut": lambda data, chance: data[: chance.randrange(len(data))],
    "emptied": lambda data, chance: b"",
    "deleted": lambda data, chance: None,
}


def damage(paths, how, chance, with_links):
    """Damages one of the files, and gives it. Its time stays, as when a disk decays.

    Each kind of file is as likely as any other, so that the many shards do not hide the manifest.

    Args:
        with_links: whether the other hard links to the file see the damage too.
    """
    kinds = {}
    for path in paths:
        if path.is_file() and (how == "deleted" or path.stat().st_size):
            kinds.setdefault(_kind(path), []).append(path)
    # Staged files have random names, so their sizes give the order that a seed can repeat.
    files = sorted(kinds[chance.choice(sorted(kinds))], key=lambda p: (p.stat().st_size, p))
    path = chance.choice(files)
    status, data = path.stat(), DAMAGES[how](path.read_bytes(), chance)
    if data is None or not with_links:
        path.unlink()
    if data is not None:
        path.write_bytes(data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return path


def _kind(path: Path):
    """The name, or only its suffix if the name has a number or is made up."""
    return path.suffix if any(map(str.isdigit, path.name)) else path.name
