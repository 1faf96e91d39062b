import functools
import itertools
import json
import shutil

import pytest

from shardwright import ShardwrightError
from shardwright.dataset import manifest, publishing
from shardwright.dataset.commit import Commit
from shardwright.dataset.runs import Owner, Proof, Run
from shardwright.storage import Storage, disk
from shardwright.storage.disk import LocalFolder
from shardwright.tools import verification
from tests.helpers import product, snapshot, write_dump


class Killed(BaseException):
    pass


class DyingFolder(LocalFolder):
    """Stands for a process that is killed after so many changes to the disk."""

    lives = 0

    def _live(self):
        DyingFolder.lives -= 1
        if DyingFolder.lives < 0:
            raise Killed

    def create(self, name):
        self._live()
        return super().create(name)

    def move(self, targets):
        for source, target in targets.items():
            self._live()
            super().move({source: target})

    def delete(self, names):
        for name in names:
            self._live()
            super().delete([name])


@pytest.fixture
def about_to_commit(tmp_path, dump, build, monkeypatch):
    """An old dataset and a user's file, beside a staged new dataset. Gives the commit."""
    build(write_dump(tmp_path / "old.bson", [product(n) for n in range(5)]), workers=3)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    calls, commit = [], Commit.__call__

    def spy(self, *arguments):
        shutil.copytree(tmp_path / "out", tmp_path / "staged")
        calls.append(functools.partial(commit, self, *arguments))
        commit(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Commit, "__call__", spy)
        build(dump, workers=3, shard_size=12_000, overwrite=True)
    return calls[0]


def kills(tmp_path, monkeypatch, commit):
    """Yields after a commit that was killed at its first change, its second, and so on."""
    for lives in itertools.count():
        shutil.rmtree(tmp_path / "out")
        shutil.copytree(tmp_path / "staged", tmp_path / "out")
        DyingFolder.lives = lives
        with monkeypatch.context() as patch:
            patch.setattr(disk, "LocalFolder", DyingFolder)
            try:
                commit()
                return
            except Killed:
                pass
        yield


def records_in(folder):
    if not (folder / manifest.NAME).exists():
        return None
    verdict = verification.verify(str(folder))
    assert not verdict.problems
    return verdict.records


def begin_and_end(out):
    """As a launcher does whose own job fails."""
    run = Run(Storage(), str(out), Owner.this_process(is_local=True))
    publishing.begin(run, overwrite=True, proof=Proof.LOCK)
    publishing.discard(run)


def test_after_a_kill_the_dataset_is_old_new_or_absent(tmp_path, monkeypatch, about_to_commit):
    out, seen = tmp_path / "out", []
    for _ in kills(tmp_path, monkeypatch, about_to_commit):
        seen.append(records_in(out))
        begin_and_end(out)
        assert records_in(out) == seen[-1]
        ours = manifest.read(LocalFolder(str(out))).files if seen[-1] else set()
        assert set(snapshot(out)) == {"notes.txt", *ours}
    assert [state for state, _ in itertools.groupby(seen)] == [5, None, 60]


def test_a_commit_can_be_repeated_from_any_point(tmp_path, monkeypatch, about_to_commit):
    whole = snapshot(tmp_path / "out")
    for _ in kills(tmp_path, monkeypatch, about_to_commit):
        about_to_commit()
        about_to_commit()
        assert snapshot(tmp_path / "out") == whole


def test_what_a_killed_commit_left_needs_no_flag(
    tmp_path, monkeypatch, about_to_commit, build, dump
):
    out = tmp_path / "out"
    for _ in kills(tmp_path, monkeypatch, about_to_commit):
        if list(out.glob("*-of-00003*")) and list(out.glob("*-of-00006*")):
            break
    (out / "notes.txt").unlink()
    assert build(dump).files == set(snapshot(out))


def test_a_staged_shard_that_is_lost_spares_the_old_dataset(tmp_path, about_to_commit):
    shutil.rmtree(tmp_path / "out")
    shutil.copytree(tmp_path / "staged", tmp_path / "out")
    next((tmp_path / "out").rglob("*.shard")).unlink()
    with pytest.raises(ShardwrightError, match="missing or incomplete"):
        about_to_commit()
    assert records_in(tmp_path / "out") == 5


def test_a_failed_overwrite_changes_nothing(tmp_path, dump, build):
    build(dump)
    before = snapshot(tmp_path / "out")
    with pytest.raises(ShardwrightError, match="--overwrite"):
        build(dump)
    dump.write_bytes(dump.read_bytes()[:-1])
    with pytest.raises(ShardwrightError, match="truncated"):
        build(dump, overwrite=True, workers=2)
    assert snapshot(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("name", "overwrite"),
    [
        ("notes.txt", False),
        ("photos/a.jpg", False),
        ("manifest.json", True),
        ("rejects.jsonl", True),
        ("train-00000-of-00001.tfrecord.deflate", True),
    ],
)
def test_files_that_are_not_ours_are_in_the_way(tmp_path, dump, build, name, overwrite):
    write_dump(tmp_path / "out" / name, [b'{"mine": 1}'])
    with pytest.raises(ShardwrightError, match=name.split("/")[0]):
        build(dump, overwrite=overwrite)
    assert snapshot(tmp_path / "out") == {name: b'{"mine": 1}'}


def test_a_manifest_cannot_point_overwrite_at_another_folder(tmp_path, dump, build):
    build(dump)
    path = tmp_path / "out" / manifest.NAME
    content = json.loads(path.read_text())
    content["splits"]["train"]["shards"][0]["name"] = "../dump.bson"
    path.write_text(json.dumps(content))
    with pytest.raises(ShardwrightError, match="damaged"):
        build(dump, overwrite=True)
    assert dump.exists()
