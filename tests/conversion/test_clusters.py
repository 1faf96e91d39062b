"""On a real Flink cluster, and as a job for the stand-in for Dataflow."""

import json
import zipfile

import pytest

from deploy.flink import cluster
from shardwright.tools import verification
from tests.conversion.test_guarantees import SHARD, swap
from tests.dataflow import run_staged, staged
from tests.helpers import cli, snapshot
from tests.pipelines.test_dataflow import service  # noqa: F401


@pytest.mark.flink
def test_on_flink(pictures, convert, tmp_path):
    local = convert(pictures, "parquet")
    with cluster.running() as flink:
        flink.fill()
        result = cli("export", pictures, "-o", tmp_path / "a", "--format=parquet", *flink.flags)
        assert result.returncode == 0, result.stderr
        assert set(snapshot(tmp_path / "a")) == local.files
        for name in local.sizes:
            assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "new" / name).read_bytes()

        result = cli("index", pictures, "-o", tmp_path / "b", *flink.flags)
        assert result.returncode == 0, result.stderr
        assert not verification.verify(str(tmp_path / "b")).problems

        swap(pictures / SHARD)
        result = cli("index", pictures, "-o", tmp_path / "c", *flink.flags)
        assert result.returncode == 1 and SHARD in result.stderr.splitlines()[-1]
        assert not (tmp_path / "c/manifest.json").exists()


@pytest.mark.install
def test_a_detached_job_brings_array_record_and_publishes(built, service, gs, tmp_path):  # noqa: F811
    for name, content in snapshot(built / "table").items():
        gs.put(f"table/{name}", content)
    flags = ["--format=arrayrecord", "--no_wait_until_finish", "--json", *service.flags]
    result = cli("export", f"{gs.url}/table", "-o", f"{gs.url}/new", *flags)
    assert json.loads(result.stdout)["detached"], result.stderr
    with zipfile.ZipFile(staged(gs, tmp_path, ".whl")) as wheel:
        [metadata] = (wheel.read(name) for name in wheel.namelist() if name.endswith("/METADATA"))
    assert b"Requires-Dist: array_record==" in metadata

    run_staged(gs, tmp_path)
    published = [name for name in gs.names() if name.startswith("new/")]
    assert published == ["new/_export.json", "new/train-00000-of-00001.array_record"]
