"""Faults in mid-build. Each strikes while both workers are paused inside a chunk."""

import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from deploy.flink.cluster import TASK_MANAGER
from tests.cluster.jobs import build_locally, result_of
from tests.cluster.services import wait_for

pytestmark = pytest.mark.cluster

FLAGS = "--shard-size=16MB", "--map=pausing.py:count"
STEPS = Path(__file__).with_name("pausing.py")


@pytest.fixture(scope="module")
def local(sample, tmp_path_factory):
    shutil.copy(STEPS, folder := tmp_path_factory.mktemp("local"))
    return build_locally(folder / "out", "images", sample[0], *FLAGS, cwd=folder)


def go_on(site):
    for host in site.flink.hosts[1:]:
        (host.files / "pause").unlink(missing_ok=True)


@contextlib.contextmanager
def in_mid_build(site, sample, local):
    """Each worker has stored its first chunk, and has written most of its second."""
    shutil.copy(STEPS, site.folder)
    workers = site.flink.hosts[1:]
    for host in workers:
        (host.files / "paused").unlink(missing_ok=True)
        (host.files / "pause").write_text(str(int(local[1]["records"] * 0.47)))
    with site.started("images", sample[1], "-o", site.output, *FLAGS) as process:

        def paused():
            assert process.poll() is None, process.stderr.read()
            return all((host.files / "paused").exists() for host in workers)

        try:
            wait_for(paused, "both workers to pause")
            names = site.store.names(f"{site.key}/")
            assert all(name.startswith(".shardwright/") for name in names)
            assert sum("/chunk-" in name and name.endswith(".stored") for name in names) == 2
            assert len(site.store.open_uploads(site.key)) == 2
            yield process
        finally:
            go_on(site)
    for host in workers:
        assert (host.files / "paused").read_text().startswith(f"{host.home}/venv/")


def refused_connections(host):
    lines = host.call("grep", "^Tcp:", "/proc/net/snmp").splitlines()
    return int(dict(zip(*map(str.split, lines), strict=True))["AttemptFails"])


def assert_ends_whole(site, process, local):
    built, stderr = result_of(process)
    assert built["statistics"] == local[1]["statistics"]
    site.assert_same(local)
    return stderr


def test_a_task_manager_is_killed(by_environment, sample, local):
    site, flink = by_environment, by_environment.flink
    with in_mid_build(site, sample, local) as process:
        flink.kill(flink.hosts[1])
        wait_for(flink.failures, "Flink to miss the TaskManager")
        go_on(site)
        flink.start(TASK_MANAGER)
        assert_ends_whole(site, process, local)


def test_a_cancelled_build_is_resumed(by_environment, sample, local):
    site = by_environment
    with in_mid_build(site, sample, local) as process:
        os.killpg(process.pid, signal.SIGINT)
        wait_for(lambda: site.flink.latest_job()["state"] != "RUNNING", "the job to be cancelled")
        go_on(site)
        assert process.wait(120) == 130
    site.flink.fill()
    with site.started("images", sample[1], "-o", site.output, *FLAGS) as process:
        assert "Resuming: 50% of the input" in assert_ends_whole(site, process, local)


def test_the_store_is_restarted(by_flags, sample, local):
    site = by_flags
    with in_mid_build(site, sample, local) as process:
        site.store.server.kill()
        try:
            before = {host: refused_connections(host) for host in site.flink.hosts[1:]}
            go_on(site)
            wait_for(
                lambda: all(refused_connections(host) > count for host, count in before.items()),
                "both workers to miss the store",
            )
            time.sleep(10)
            assert process.poll() is None, process.stderr.read()
        finally:
            site.store.start()
        assert_ends_whole(site, process, local)
    assert not site.flink.failures()
