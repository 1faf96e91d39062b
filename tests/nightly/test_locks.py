"""Two runs at once, and runs that die."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import time

import pytest

import shardwright
from pipelines import commands, rebuild, runners
from shardwright import ShardwrightError
from shardwright.core.errors import LockedError
from shardwright.dataset import versions
from shardwright.nightly import locks
from shardwright.storage.disk import LocalFolder
from shardwright.tools import verification
from tests.helpers import InProcessRunner, cli
from tests.nightly.test_rebuild import IMAGES, assert_holds, in_dumps, put


def rebuild_and_die(recipe, step):
    """A real SIGKILL, just before the given change to the folder."""
    steps = itertools.count()

    def fatal(function):
        def call(*arguments, **keywords):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **keywords)

        return call

    for name in "link", "remove", "replace":
        setattr(os, name, fatal(getattr(os, name)))
    shutil.rmtree = fatal(shutil.rmtree)
    runners.pick = lambda *_: InProcessRunner()
    assert rebuild.run(recipe).status == "published"


def test_a_kill_at_each_step_of_publishing(tmp_path, rebuild):
    root, lines = tmp_path / "root", [*IMAGES, "keep = 1", "keep_days = 0"]
    put(tmp_path, "a", range(6))
    rebuild(*lines, workers=1)
    yesterday, saved = in_dumps(tmp_path), shutil.copytree(root, tmp_path / "saved")
    put(tmp_path, "b", range(6, 9))
    today, seen = in_dumps(tmp_path), []
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "pipelines.images"])
    for step in itertools.count():
        shutil.rmtree(root)
        shutil.copytree(saved, root)
        process = context.Process(target=rebuild_and_die, args=(tmp_path / "recipe.toml", step))
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        assert not verification.verify(str(root)).problems
        seen.append([yesterday, today].index(list(shardwright.records(root))))
        assert rebuild(*lines, workers=1).exit_code == 0
        assert_holds(tmp_path, today)
        statuses = [json.loads(path.read_text())["status"] for path in root.glob("runs/*")]
        assert "running" not in statuses and not [*root.glob("versions/*/.shardwright")]
        if not process.exitcode:
            break
    assert seen == sorted(seen) and min(seen.count(0), seen.count(1)) > 5


def test_a_second_run_exits_4_and_says_who_holds_the_output(tmp_path):
    put(tmp_path, "a", range(3))
    (tmp_path / "recipe.toml").write_text("\n".join(IMAGES))
    with locks.held(LocalFolder(str(tmp_path / "root")), "first"):
        result = cli("rebuild", tmp_path / "recipe.toml")
    assert result.returncode == 4
    assert f"is held by run first (process {os.getpid()} on " in result.stderr


def test_a_bucket_is_held_too(bucket):
    root = commands.storage_for([bucket.url]).folder(f"{bucket.url}/root")
    with locks.held(root, "first"):  # noqa: SIM117
        with pytest.raises(LockedError, match="held by run first"), locks.held(root, "second"):
            pass
    assert not bucket.names()


def test_a_run_that_fell_silent_is_taken_over_and_cannot_publish(s3, monkeypatch):
    root, later = (
        commands.storage_for([s3.url]).folder(f"{s3.url}/root"),
        time.time() + locks.SECONDS_TO_EXPIRE,
    )
    with locks.held(root, "first") as first:
        monkeypatch.setattr(locks.time, "time", lambda: later + 1)
        with locks.held(root, "second") as second:
            second.replace_pointer(versions.Pointer(held=True))
        with pytest.raises(ShardwrightError, match="a later run has taken"):
            first.replace_pointer(versions.Pointer())
    assert versions.read(root).held


def test_an_older_version_never_follows_a_newer_one():
    old, new = (
        versions.Version(name=f"2026010{day}T000000Z", records=1, fingerprint="") for day in "12"
    )
    pointer = versions.Pointer().with_version(new, versions.now())
    with pytest.raises(ShardwrightError, match="was published meanwhile"):
        pointer.with_version(old, versions.now())
