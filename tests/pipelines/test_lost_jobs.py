"""What a launcher leaves of a cluster's job that is not known to have ended."""

import json
import time

import pytest

import transforms.runners
from pipelines import images, rebuild, runners, spreading, weights
from pipelines.cli import main
from shardwright.core.errors import LockedError, LostJobError, ShardwrightError, StoreError
from shardwright.dataset import publishing, staged_plan
from shardwright.dataset.commit import Commit
from shardwright.nightly import health, locks
from shardwright.storage.disk import LocalFolder
from shardwright.tools import verification
from tests.helpers import InProcessRunner
from tests.nightly.test_rebuild import IMAGES, pointer, put
from tests.weights.test_files import ramp, write_one
from transforms.runners import Traits
from transforms.storage import STORAGE


class Cluster(InProcessRunner):
    """While it has an ``error``, it raises that, and the job runs only once it is told to."""

    error = LostJobError("there is no news of the job.")

    def run(self, pipeline, work, reported=None, stall_timeout=0):
        self.run_job = lambda: InProcessRunner.run(self, pipeline, work)
        self.on_submit()
        if self.error:
            raise self.error
        self.run_job()

    def on_submit(self):
        pass


def interrupt():
    error = KeyboardInterrupt()
    error.__cause__ = Cluster.error
    return error


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr(runners, "pick", lambda *_, **__: cluster)
    monkeypatch.setattr(transforms.runners, "traits", lambda _: Traits())
    return cluster


@pytest.fixture
def night(tmp_path, cluster):
    put(tmp_path, "a", range(3))
    (tmp_path / "recipe.toml").write_text("\n".join(IMAGES))
    return lambda: rebuild.run(tmp_path / "recipe.toml")


@pytest.mark.parametrize(("error", "code"), [(Cluster.error, 1), (interrupt(), 130)])
def test_the_job_can_still_publish(cluster, dump, tmp_path, capsys, error, code):
    cluster.error = error
    assert main(["images", str(dump), "-o", str(tmp_path / "out")]) == code
    assert capsys.readouterr().err.endswith(": there is no news of the job.\n")
    assert list(tmp_path.glob(f"out/.shardwright/*/{staged_plan.NAME}"))
    cluster.run_job()
    assert verification.verify(str(tmp_path / "out")).records == 60


def test_a_job_that_has_published_unseen_is_a_success(cluster, dump, tmp_path):
    cluster.on_submit = lambda: cluster.run_job()
    assert images.run(images.ImagesSettings(inputs=dump, output=tmp_path / "out")).records == 60


def test_a_store_that_is_out_of_reach_too_does_not_hide_the_job(
    cluster, dump, tmp_path, monkeypatch
):
    def fail(_):
        raise StoreError("no answer")

    cluster.on_submit = lambda: monkeypatch.setattr(publishing, "is_published", fail)
    with pytest.raises(LostJobError):
        images.run(images.ImagesSettings(inputs=dump, output=tmp_path / "out"))


@pytest.mark.parametrize("error", [Cluster.error, interrupt(), StoreError("it has ended")])
def test_weights_keep_what_the_job_has_staged(cluster, tmp_path, error):
    model, cluster.error = write_one(tmp_path / "model.h5", ramp(2, 3)), error
    cluster.on_submit = lambda: cluster.run_job()
    with pytest.raises(type(error)):
        weights.run(weights.WeightsSettings(inputs=model, output=tmp_path / "out"))
    assert bool(list(tmp_path.glob("out/.shardwright-*/*"))) != isinstance(error, StoreError)


def test_a_nights_job_holds_the_output_until_it_has_published(cluster, night, tmp_path):
    lost, root = night(), LocalFolder(str(tmp_path / "root"))
    assert (lost.status, lost.exit_code, lost.version) == ("failed", 1, None)
    retry = night()
    assert retry.exit_code == 4 and f"held by the job of run {lost.run}" in retry.error
    assert health.check(root).problems

    cluster.run_job()
    assert pointer(tmp_path).current == lost.awaited_version
    assert health.check(root).problems == []
    assert night().status == "unchanged"
    stored = json.loads((tmp_path / f"root/runs/{lost.run}.json").read_text())
    assert (stored["status"], stored["version"]) == ("published", lost.awaited_version)
    assert not (tmp_path / "root/.shardwright" / lost.run).exists()


@pytest.mark.parametrize("cause", ["time", "the file is deleted", "the job fails"])
def test_a_later_night_takes_over(cluster, night, tmp_path, monkeypatch, cause):
    lost, run_job = night(), cluster.run_job
    if cause == "time":
        monkeypatch.setattr(locks, "SECONDS_TO_AWAIT", 0)
    elif cause == "the file is deleted":
        (tmp_path / night().error.rpartition(" ")[2].removesuffix(".")).unlink()
    else:
        (tmp_path / "dumps/a.bson").write_bytes(b"x" * (tmp_path / "dumps/a.bson").stat().st_size)
        with pytest.raises(ShardwrightError):
            run_job()
        put(tmp_path, "a", range(3))
    cluster.error = None
    later = rebuild.versions.now().replace(year=2100)
    monkeypatch.setattr(rebuild.versions, "now", lambda: later)
    published = night()
    assert published.status == "published"
    assert [path.name for path in tmp_path.glob("root/versions/*")] == [published.version]
    with pytest.raises(ShardwrightError):
        run_job()
    assert pointer(tmp_path).names == [published.version] != [lost.awaited_version]


def test_after_ctrl_c_a_nights_job_keeps_its_files_and_cannot_publish(cluster, night, tmp_path):
    cluster.error = interrupt()
    with pytest.raises(KeyboardInterrupt):
        night()
    [outcome] = tmp_path.glob("root/runs/*")
    assert json.loads(outcome.read_text())["error"] == "interrupted: there is no news of the job."
    assert list(tmp_path.glob(f"root/versions/*/.shardwright/*/{staged_plan.NAME}"))
    with pytest.raises(ShardwrightError, match="a later run has taken"):
        cluster.run_job()
    assert pointer(tmp_path).names == []


def test_in_a_bucket_the_job_holds_the_output_past_the_heartbeat(s3, monkeypatch):
    runners.pick([], None, [s3.url])
    root, start = STORAGE.folder(f"{s3.url}/root"), time.time()
    with locks.held(root, "first") as lock:
        lock.leave_to_job("20260101T000000Z")
    monkeypatch.setattr(locks.time, "time", lambda: start + 2 * locks.SECONDS_TO_EXPIRE)
    with pytest.raises(LockedError, match="the job of run first"), locks.held(root, "second"):
        pass
    monkeypatch.setattr(locks.time, "time", lambda: start + 2 * locks.SECONDS_TO_AWAIT)
    with locks.held(root, "third"):
        pass
    assert not s3.names()


def test_a_job_that_was_taken_over_leaves_the_shards_that_a_later_night_borrows(
    cluster, s3, tmp_path, monkeypatch
):
    put(tmp_path, "a", range(3))
    recipe = [line for line in IMAGES if not line.startswith("output")]
    (path := tmp_path / "recipe.toml").write_text("\n".join([*recipe, f'output = "{s3.url}/root"']))
    commit, calls = Commit.__call__, []
    monkeypatch.setattr(Commit, "__call__", lambda *given: calls.append(given))
    cluster.error, cluster.on_submit = interrupt(), lambda: cluster.run_job()
    with pytest.raises(KeyboardInterrupt):
        rebuild.run(path)

    def after_the_old_job(*given):
        monkeypatch.setattr(Commit, "__call__", commit)
        with pytest.raises(ShardwrightError, match="a later run has taken"):
            commit(*calls[0])
        commit(*given)

    monkeypatch.setattr(Commit, "__call__", after_the_old_job)
    cluster.error, cluster.on_submit = None, lambda: None
    outcome = rebuild.run(path)
    assert (outcome.status, outcome.error) == ("published", None)
    assert not verification.verify(f"{s3.url}/root").problems


def test_a_lost_job_that_only_reads_does_not_hold_the_output(cluster, night, tmp_path, monkeypatch):
    cluster.error = None
    assert night().status == "published"
    put(tmp_path, "b", range(3, 5))
    with monkeypatch.context() as patch:
        patch.setattr(spreading, "_CLUSTER_JOB_BYTES", 0)
        patch.setattr(cluster, "error", LostJobError("there is no news of the job."))
        assert (night().status, cluster.error.may_publish) == ("failed", False)
    assert night().status == "published"
