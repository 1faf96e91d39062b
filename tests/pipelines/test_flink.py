"""Jobs on a real Flink cluster. Run by ``make flink-test``."""

import contextlib
import json
import os
import signal
import subprocess
import time

import psutil
import pytest

import shardwright
from deploy.flink import cluster
from pipelines import launcher, rebuild, spreading
from shardwright.core.errors import Failure
from shardwright.tools import verification
from tests.helpers import COMMAND, cli, product, raw_records, write_dump
from tests.pictures.files import pictures, write_archive, write_folder
from tests.sources.test_bson import NESTED
from tests.weights.test_damage import write_looping
from tests.weights.test_files import ramp, write_one
from transforms import ExtractImages, FilterRows, MapRows, Read, WriteDataset

pytestmark = pytest.mark.flink


@pytest.fixture(scope="module")
def started():
    with cluster.running() as running:
        yield running


@pytest.fixture
def flink(started):
    started.fill()
    return started


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A dump that keeps two workers busy for some seconds, and its local build."""
    folder = tmp_path_factory.mktemp("sample")
    products = os.environ.get("FLINK_TEST_PRODUCTS", "15000")
    assert cli("sample", folder / "dump.bson", "--products", products).returncode == 0
    result = cli("images", folder / "dump.bson", "-o", folder / "local", "--json")
    return folder / "dump.bson", json.loads(result.stdout)


def readers(flink, path):
    """The workers that have ``path`` open, by their TaskManagers."""
    found = {}
    for manager in flink.processes[1:]:
        with contextlib.suppress(psutil.NoSuchProcess):
            for worker in psutil.Process(manager.pid).children():
                if str(path) in {file.path for file in worker.open_files()}:
                    found[manager] = worker
    return found


@contextlib.contextmanager
def in_mid_job(flink, dump, out, *flags):
    """A build in which both TaskManagers are reading the one input file."""
    command = [COMMAND, "images", str(dump), "-o", str(out), "--json", *flink.flags, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            while len(working := readers(flink, dump)) < 2:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            yield process, working
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_exact(process, out, local):
    stdout, stderr = process.communicate(timeout=600)
    assert process.returncode == 0, stderr
    built = json.loads(stdout)
    for field in "fingerprint", "records", "statistics":
        assert built[field] == local[field]
    assert not verification.verify(str(out)).problems
    assert not (out / ".shardwright").exists()
    return built


def latest_job(flink):
    return max(flink.ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])


def failures(flink):
    return flink.ask(f"jobs/{latest_job(flink)['jid']}/exceptions")["exceptionHistory"]["entries"]


def bytes_between_stages(flink):
    vertices = flink.ask(f"jobs/{latest_job(flink)['jid']}")["vertices"]
    return sum(vertex["metrics"]["write-bytes"] for vertex in vertices)


def test_both_task_managers_build_the_local_dataset(flink, sample, tmp_path):
    dump, local = sample
    with in_mid_job(flink, dump, tmp_path / "out") as (process, _):
        assert not psutil.Process(process.pid).children()  # The job server is not needed.
        built = assert_exact(process, tmp_path / "out", local)
    assert min(shard["bytes"] for shard in built["splits"]["train"]["shards"]) > 50_000_000
    assert raw_records(tmp_path / "out") == raw_records(dump.with_name("local"))
    # A TaskManager holds all that a bundle gives on its heap, so records must stay in the workers.
    assert 0 < bytes_between_stages(flink) < dump.stat().st_size / 100
    plan = flink.ask(f"jobs/{latest_job(flink)['jid']}/plan")["plan"]["nodes"]
    fused = "{Read, ExtractImages, WriteDataset}"
    [read] = (node for node in plan if fused in node["description"])
    assert {edge["ship_strategy"] for edge in read["inputs"]} == {"REBALANCE"}
    assert len(plan) == 5
    # Of the job server's class path, only one jar is uploaded.
    logs = [log.read_text() for log in flink.folder.glob("*.log")]
    assert max(log.count(f"Downloading {latest_job(flink)['jid']}/") for log in logs) == 1


@pytest.mark.parametrize("victim", ["TaskManager", "worker"])
def test_with_retries_a_kill_leaves_the_dataset_exact(flink, sample, tmp_path, victim):
    dump, local = sample
    with in_mid_job(flink, dump, tmp_path / "out") as (process, working):
        manager, worker = working.popitem()
        if victim == "worker":
            worker.kill()
        else:
            manager.kill()
            manager.wait()
            flink.start("taskexecutor.TaskManagerRunner")
        assert_exact(process, tmp_path / "out", local)
    assert failures(flink)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


def test_without_retries_nothing_is_published(flink, sample, tmp_path):
    flags = "--number_of_execution_retries", "0"
    with in_mid_job(flink, sample[0], tmp_path / "out", *flags) as (process, working):
        working.popitem()[1].kill()
        _, stderr = process.communicate(timeout=300)
    assert process.returncode == 1
    assert stderr.splitlines()[-1].startswith("shardwright: error: the job failed")
    assert not list(tmp_path.glob("out/[!.]*"))


def test_ctrl_c_cancels_the_job(flink, sample, tmp_path):
    with in_mid_job(flink, sample[0], tmp_path / "out") as (process, _):
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    assert latest_job(flink)["state"] == "CANCELED"
    assert not list(tmp_path.glob("out/[!.]*"))


def test_a_cancelled_job_is_resumed(flink, sample, tmp_path):
    (dump, _), out, flags = sample, tmp_path / "out", ("--shard-size=16MB", "--shuffle")
    local = json.loads(cli("images", dump, "-o", tmp_path / "local", "--json", *flags).stdout)
    with in_mid_job(flink, dump, out, *flags) as (process, _):
        while not list(out.rglob("chunk-*.stored")):
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    result = cli("images", dump, "-o", out, "--json", *flags, *flink.flags)
    assert result.stderr.startswith("Resuming: "), result.stderr
    assert json.loads(result.stdout)["fingerprint"] == local["fingerprint"]
    assert raw_records(out) == raw_records(tmp_path / "local")
    assert not (out / ".shardwright").exists()


def test_the_cluster_finds_the_chunks_of_a_night(flink, tmp_path, monkeypatch):
    monkeypatch.setattr(spreading, "_CLUSTER_JOB_BYTES", 50_000)
    recipe, before = tmp_path / "recipe.toml", len(flink.ask("jobs/overview")["jobs"])
    lines = 'pipeline = "table"', 'inputs = "a.csv"', 'output = "root"', 'reuse = "chunks"'
    recipe.write_text("\n".join([*lines, 'shard_size = "16kB"']))
    (tmp_path / "a.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(20_000)))
    outcome = rebuild.run(recipe, beam_flags=[*flink.flags, "--parallelism=2"])
    assert outcome.chunks_converted > 6, outcome.error
    assert [row["n"] for row in shardwright.records(tmp_path / "root")] == [*range(20_000)]
    assert len(flink.ask("jobs/overview")["jobs"]) == before + 2


def test_a_workers_error_is_one_line_and_is_not_retried(flink, dump, tmp_path):
    dump.write_bytes(dump.read_bytes()[:-9])
    result = cli("images", dump, "-o", tmp_path / "out", *flink.flags)
    assert result.returncode == 1
    assert result.stderr.splitlines()[1].startswith(f"shardwright: error: {dump}: offset ")
    assert len(result.stderr.splitlines()) == 2
    [failure] = failures(flink)
    # It would have come through Flink too, had the worker not reached the staging folder.
    assert Failure.in_traceback(failure["stacktrace"])[0].message in result.stderr


def test_a_wrong_guess_is_submitted_again(flink, tmp_path):
    documents = [product(0), product(1, backup=NESTED[1]["backup"] * 30), product(2)]
    dump = write_dump(tmp_path / "a.bson", documents)
    result = cli("images", dump, "-o", tmp_path / "out", "--json", "--parallelism=2", *flink.flags)
    assert result.returncode == 0, result.stderr
    built = json.loads(result.stdout)
    assert (built["records"], built["options"]["exact_split"]) == (3, True)


def test_a_job_publishes_after_its_launcher_has_left(flink, dump, tmp_path):
    result = cli("images", dump, "-o", tmp_path / "out", "--no_wait_until_finish", *flink.flags)
    assert result.stdout.startswith("Not waiting"), result.stderr
    while latest_job(flink)["state"] not in ("FINISHED", "FAILED"):
        time.sleep(0.5)
    assert verification.verify(str(tmp_path / "out")).records == 60


def test_a_shuffle_gives_the_local_shards_and_keeps_records_off_the_heap(flink, sample, tmp_path):
    flags = "--limit=8000", "--split=train=90,val=10", "--shuffle", "--dedupe", "--shards=3"
    for name, runner in ("local", []), ("flink", flink.flags):
        result = cli("images", sample[0], "-o", tmp_path / name, *flags, *runner)
        assert result.returncode == 0, result.stderr
    local, on_flink = (
        {path.name: path.read_bytes() for path in tmp_path.glob(f"{name}/*.deflate")}
        for name in ("local", "flink")
    )
    assert len(local) == 6 and local == on_flink
    assert 0 < bytes_between_stages(flink) < sum(map(len, local.values())) / 4


def test_a_spill_in_a_bucket_is_merged_to_the_local_shards(flink, sample, s3, tmp_path):
    flags = "--split=train=90,val=10", "--shuffle", "--dedupe", "--shards=3"
    # The TaskManagers were started without the store's environment.
    store = (
        f"--s3_endpoint_url={os.environ['AWS_ENDPOINT_URL']}",
        *("--s3_access_key_id=testing", "--s3_secret_access_key=testing"),
    )
    s3.put("dump.bson", sample[0].read_bytes())
    for arguments in (
        (sample[0], "-o", tmp_path),
        (f"{s3.url}/dump.bson", "-o", f"{s3.url}/out", *store, *flink.flags),
    ):
        result = cli("images", *arguments, *flags)
        assert result.returncode == 0, result.stderr
    local = {f"out/{path.name}": path.read_bytes() for path in tmp_path.glob("*.deflate")}
    assert len(local) == 6 and all(s3.get(name) == data for name, data in local.items())
    assert s3.names() == ["dump.bson", *sorted(f"out/{path.name}" for path in tmp_path.iterdir())]
    plan = flink.ask(f"jobs/{latest_job(flink)['jid']}/plan")["plan"]["nodes"]
    assert any("Merge0" in node["description"] for node in plan)
    assert 0 < bytes_between_stages(flink) < sum(map(len, local.values())) / 4


def test_pictures_in_files_give_the_local_datasets(flink, tmp_path):
    files = pictures(*(f"{s}/{n % 3}/{n}.jpg" for s in ("train", "val") for n in range(300)))
    folder, table = write_folder(tmp_path / "in", files), tmp_path / "boxes.csv"
    header = "filename,class,xmin,ymin,xmax,ymax\n"
    table.write_text(header + "".join(f"{name},dot,2,3,10,12\n" for name in files))
    for arguments in (
        ("images", folder, "--shuffle"),
        ("images", write_archive(tmp_path / "in.tgz", files)),
        ("images", table, "--image-path=filename", "--image-root", folder),
        ("detection", table, "--image-root", folder),
    ):
        built = []
        for flags in (), (*flink.flags, "--parallelism=2"):
            result = cli(*arguments, "-o", tmp_path / "out", "--overwrite", "--json", *flags)
            assert result.returncode == 0, result.stderr
            built.append(json.loads(result.stdout))
        assert (built[1]["records"], built[1]["fingerprint"]) == (600, built[0]["fingerprint"])


def test_a_table_is_rebuilt_and_gated(flink, tmp_path):
    recipe, table = tmp_path / "recipe.toml", tmp_path / "rows.csv"
    recipe.write_text('pipeline = "table"\ninputs = "rows.csv"\noutput = "root"\ntarget = "b"')
    for rows, code in (1000, 0), (400, 3):
        table.write_text("a,b\n" + "".join(f"{n / 8},{n % 3}\n" for n in range(rows)))
        result = cli("rebuild", recipe, "--parallelism=2", *flink.flags)
        assert result.returncode == code, result.stderr
        assert [row["a"] * 8 for row in shardwright.records(tmp_path / "root")] == [*range(1000)]


def test_a_users_pipeline_gives_the_local_dataset_and_its_errors_as_one_line(flink, dump, tmp_path):
    def own(output, **options):
        return (
            Read(dump, typed=False)
            | FilterRows(lambda row: row["category_id"] % 2 == 0, reason="odd category")
            | ExtractImages()
            | MapRows(lambda row: row | {"inverse": 1 / row["product_id"]})
            | WriteDataset(tmp_path / output, split="a=50,b=50", **options)
        )

    flags = [*flink.flags, "--parallelism=2"]
    local, built = (
        launcher.run(own("a", max_rejects=1)),
        launcher.run(own("b", max_rejects=1), flags),
    )
    assert (built.fingerprint, built.statistics) == (local.fingerprint, local.statistics)
    assert (built.statistics["filtered: odd category"], built.statistics["rejected"]) == (13, 1)
    with pytest.raises(shardwright.ShardwrightError, match=r"^1 reject .*ZeroDivisionError"):
        launcher.run(own("c"), flags)
    assert not (tmp_path / "c").exists()


def test_a_users_steps_give_the_local_dataset_with_their_files_in_a_bucket(
    flink, dump, s3, tmp_path
):
    code = "import tags\ndef tag(row):\n    return [row | {'tag': t} for t in tags.ALL]"
    (tmp_path / "steps.py").write_text(code)
    (tmp_path / "tags.py").write_text("ALL = [1, 2]")
    s3.put("dump.bson", dump.read_bytes())
    s3.put("ids.txt", b"3\n5")
    s3.put("side.csv", b"_id,w\n" + b"".join(b"%d,%d\n" % (n, n % 9) for n in range(40)))
    flags = [f"{s3.url}/dump.bson", f"--exclude={s3.url}/ids.txt", f"--join={s3.url}/side.csv"]
    flags += ["--where=w>0", "--sample=80%", "--map=steps.py:tag", "--split=train=70,val=30"]
    flags += ["--stratify", "--json", f"--s3_endpoint_url={os.environ['AWS_ENDPOINT_URL']}"]
    flags += ["--s3_access_key_id=testing", "--s3_secret_access_key=testing"]
    built = []
    for where in ["-o", tmp_path / "local"], ["-o", f"{s3.url}/out", *flink.flags]:
        result = cli("images", *flags, *where, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        built.append(json.loads(result.stdout))
    for field in "fingerprint", "statistics", "features":
        assert built[0][field] == built[1][field]
    assert built[1]["statistics"]["filtered: --exclude"] == 2 and "tag" in built[1]["features"]


def test_the_cluster_listens_on_loopback_only(flink):
    listening = {
        connection.laddr.ip.removeprefix("::ffff:")
        for process in flink.processes
        if process.poll() is None
        for connection in psutil.Process(process.pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}


def test_weights_are_exported_past_a_file_that_makes_hdf5_loop(flink, tmp_path):
    write_one(tmp_path / "sound.h5", ramp(2, 3))
    write_looping(tmp_path / "damaged.h5")
    result = cli("weights", tmp_path, "--dtype=uint8", *flink.flags)
    assert result.returncode == 1 and "damaged.h5: the file is damaged" in result.stderr
    assert cli("verify", tmp_path / "sound_metadata.json").returncode == 0
