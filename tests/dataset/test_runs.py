"""A run deletes only its own staged files, and those of runs that are proven dead."""

import os
import socket
import subprocess

import apache_beam as beam
import pytest

from shardwright import ShardwrightError
from shardwright.core.errors import LockedError
from shardwright.dataset import publishing, runs
from shardwright.dataset.runs import Owner, Run
from shardwright.storage import Storage
from shardwright.storage.disk import LocalFolder
from shardwright.tools import verification
from tests.helpers import product, run_bare, snapshot, write_dump
from transforms import Read, WriteDataset


def ended_process():
    with subprocess.Popen(["true"]) as process:
        return process.pid


@pytest.mark.parametrize("launched", [False, True])
@pytest.mark.parametrize(
    ("host", "is_alive", "is_local", "has_lock", "deleted_by"),
    [
        (None, True, True, False, ()),
        (None, False, True, False, (False, True)),
        (None, False, False, True, ()),  # Its launcher is dead, but a cluster runs its job.
        ("elsewhere", False, True, False, ()),
        ("elsewhere", False, True, True, (True,)),
    ],
)
def test_another_runs_files(
    tmp_path, dump, build, capsys, launched, host, is_alive, is_local, has_lock, deleted_by
):
    out, temp = tmp_path / "out", tmp_path / "temp"
    pid = os.getpid() if is_alive else ended_process()
    owner = Owner(host or socket.gethostname(), pid, is_local)
    other = Run(Storage(), str(out), owner, runs.temporary_folder(str(temp), str(out)))
    other.register(has_lock)
    for folder in other.staging, other.scratch:
        folder.write("theirs", b"")
    if launched:
        build(dump, temp_dir=temp, shuffle=True)
    else:
        run_bare(Read(dump) | WriteDataset(out, temp_dir=temp, shuffle=True), out)
    kept = launched not in deleted_by
    assert (
        len(list(tmp_path.rglob("theirs"))) == len(list(tmp_path.rglob("owner.json"))) == 2 * kept
    )
    assert (other.id in capsys.readouterr().err) == (kept and launched)


def test_a_run_that_publishes_in_the_middle_of_another_harms_neither(tmp_path, dump, monkeypatch):
    out, small = tmp_path / "out", write_dump(tmp_path / "small.bson", [product(0)])
    publish, seen = publishing.publish, []

    def overtaken(*arguments):
        monkeypatch.setattr(publishing, "publish", publish)
        seen.append(run_bare(Read(small) | WriteDataset(out), out).records)
        publish(*arguments)

    monkeypatch.setattr(publishing, "publish", overtaken)
    dataset = run_bare(Read(dump) | WriteDataset(out, overwrite=True, shard_size=1000), out)
    assert (seen, dataset.records) == ([1], 40)
    assert set(snapshot(out)) == dataset.files and not verification.verify(str(out)).problems


def test_two_runs_never_move_their_files_in_at_once(tmp_path, dump, monkeypatch):
    out, move = tmp_path / "out", LocalFolder.move

    def interrupted(self, targets):
        move(self, targets)
        if any(".tfrecord" in name for name in targets.values()):
            monkeypatch.setattr(LocalFolder, "move", move)
            with pytest.raises(LockedError, match="another build is publishing"):
                run_bare(beam.Create([{"x": 1}]) | WriteDataset(out), out)

    monkeypatch.setattr(LocalFolder, "move", interrupted)
    dataset = run_bare(Read(dump) | WriteDataset(out), out)
    assert LocalFolder.move is move
    assert set(snapshot(out)) == dataset.files and not verification.verify(str(out)).problems


def test_a_bare_pipeline_replaces_no_dataset_unasked(tmp_path, dump, build):
    build(dump)
    before = snapshot(out := tmp_path / "out")
    for source in Read(dump), beam.Create([{"x": 1}]):
        with pytest.raises(ShardwrightError, match="already holds a dataset"):
            run_bare(source | WriteDataset(out), out)
    assert snapshot(out) == before
