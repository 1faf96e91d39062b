"""What can be checked of a Dataflow job without the service: its size, its content, its result."""

import base64
import bisect
import bz2
import contextlib
import hashlib
import json
import os
import re
import socket
import sys
import tempfile
import zlib

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2 as model

import shardwright
from pipelines import rebuild
from pipelines.cli import main
from shardwright.storage.folders import FileInfo
from shardwright.storage.gcs import CloudStorage
from shardwright.storage.object_store import Page
from shardwright.tools import verification
from tests.dataflow import from_nothing, run_graph, staged
from tests.helpers import ROOT, picture, product, write_dump
from tests.pipelines.test_dataflow import service  # noqa: F401
from transforms import Read, WriteDataset
from transforms.storage import STORAGE

# Dataflow documents 10 MB both for the request that creates a job, and for the job's graph.
LIMIT = 10_000_000
SECRET = "Quokka7Zebu9"


def unpacked(data):
    """The bytes, and those of each pickle that Beam has compressed and encoded in them."""
    yield data
    for text in re.findall(rb"(?:QlpoO|QlpoM|eN|eJ)[\w+/]{20,}=*", data):
        for start in (found.start() for found in re.finditer(rb"Qlpo|e[NJ]", text[:60])):
            with contextlib.suppress(ValueError, OSError, zlib.error):
                packed = base64.b64decode(text[start:] + b"==")
                unpacker = bz2.BZ2Decompressor() if packed[:2] == b"BZ" else zlib.decompressobj()
                yield from unpacked(unpacker.decompress(packed))


def content_of_job(service, gs):  # noqa: F811
    [(_, request)] = service.jobs
    files = [gs.get(name) for name in gs.names() if name.endswith((".pb", ".txt"))]
    parts = [json.dumps(request).encode(), *files]
    return b"\n".join(each for part in parts for each in unpacked(part)).decode("latin-1")


def size_of_job(service, gs):  # noqa: F811
    [graph] = [name for name in gs.names() if name.endswith("pipeline.pb")]
    return len(json.dumps(service.jobs[0][1])) + len(gs.get(graph))


@pytest.mark.parametrize("command", ["images", "rebuild"])
def test_a_job_has_no_secret_and_nothing_of_this_machine(
    service,  # noqa: F811
    gs,
    tmp_path,
    monkeypatch,
    command,
):
    for name in "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN":
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("SHARDWRIGHT_MONGODB_URI", f"mongodb://reader:{SECRET}@127.0.0.1:1/shop")
    monkeypatch.setattr(socket, "gethostname", lambda: "the-launchers-host")
    monkeypatch.setattr(sys, "argv", ["shardwright", f"--s3_secret_access_key={SECRET}"])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "helper.py").write_text("def same(row): return row  # a line of the user")
    (tmp_path / "steps.py").write_text("from helper import same")
    (tmp_path / "own.tar.gz").touch()
    flags = [*service.flags, f"--extra_package={tmp_path}/own.tar.gz"]
    if command == "images":
        options = "--shuffle", "--dedupe", "--split=train=90,val=10", "--map=steps.py:same"
        assert main([*service.command, *flags, *options, "--no_wait_until_finish"]) == 0
    else:
        recipe = f'pipeline = "table"\ninputs = ["{gs.url}/dump.bson"]\noutput = "{gs.url}/root"'
        (tmp_path / "recipe.toml").write_text(recipe + '\ndrop = ["imgs"]')
        assert "does not hold its dataset" in rebuild.run("recipe.toml", None, flags).error

    content = content_of_job(service, gs)

    assert "shardwright.dataset.commit" in content, "the search sees into the pickles"
    assert command == "rebuild" or "a line of the user" in content
    local = str(tmp_path), f"{tempfile.gettempdir()}/", str(ROOT), sys.prefix, sys.base_prefix + "/"
    for unwanted in SECRET, "the-launchers-host", *local:
        assert not re.findall(rf".{{0,60}}{re.escape(unwanted)}.{{0,60}}", content, re.DOTALL)


@pytest.fixture
def many(gs, monkeypatch):
    """Gives the paths of so many objects, which only a listing knows. Their names are hashes."""
    page, stat, folder = CloudStorage.page, CloudStorage.stat, f"{gs.url}/many"

    def make(count, suffix):
        hashes = (hashlib.sha256(b"%d" % number).hexdigest() for number in range(count))
        paths = sorted(f"{folder}/{name}{suffix}" for name in hashes)
        files = {path: FileInfo(path, 100_000, 1.0, revision="1") for path in paths}
        first = paths[0].removeprefix(f"{gs.url}/")  # Its head is read, to tell the format.
        gs.put(first, picture() if suffix == ".jpg" else b"a,b\n1,2\n")
        files[paths[0]] = STORAGE.look_up(paths[:1])[0]

        def listed(self, prefix, is_deep, token, most=1000):
            if not prefix.startswith(folder):
                return page(self, prefix, is_deep, token, most)
            start = int(token or bisect.bisect_left(paths, prefix))
            found = [files[path] for path in paths[start : start + most] if path.startswith(prefix)]
            return Page(found, str(start + most) if len(found) == most else None)

        monkeypatch.setattr(CloudStorage, "page", listed)
        monkeypatch.setattr(CloudStorage, "stat", lambda self, p: files.get(p) or stat(self, p))
        return {"prefix": [folder], "glob": [f"{folder}/*{suffix}"], "names": paths}

    return make


@pytest.mark.parametrize(
    ("command", "suffix", "named", "count"),
    [
        ("table", ".csv", "names", 1500),
        *(
            pytest.param(command, suffix, named, 100_000, marks=pytest.mark.install)
            for command, suffix in [("table", ".csv"), ("images", ".jpg")]
            for named in ["prefix", "glob", "names"]
        ),
    ],
)
def test_a_job_does_not_grow_with_its_inputs(service, gs, many, command, suffix, named, count):  # noqa: F811
    flags = [*service.flags, "--no_wait_until_finish", "--shuffle"]
    assert main([command, *many(count, suffix)[named], "-o", f"{gs.url}/out", *flags]) == 0
    assert size_of_job(service, gs) < LIMIT / 30
    assert len(re.findall(rf"[0-9a-f]{{64}}{suffix}", content_of_job(service, gs))) < 10


@pytest.mark.install
def test_a_bare_pipeline_with_100_000_names_is_within_the_limit(service, gs, many):  # noqa: F811
    """With no launcher to stage a plan, the names travel in the graph."""
    pipeline = beam.Pipeline(options=PipelineOptions(service.flags))
    _ = pipeline | Read(many(100_000, ".csv")["names"]) | WriteDataset(f"{gs.url}/out")
    pipeline.run()
    assert size_of_job(service, gs) < LIMIT


@pytest.fixture(scope="module")
def worker():
    """Gives the Python of an environment that has nothing but Beam and a staged wheel."""
    with tempfile.TemporaryDirectory() as folder:
        made = []

        def python_with(wheel):
            if not made:
                made.append(from_nothing(wheel, type(wheel)(folder), beam.__version__))
            return made[0]

        yield python_with


@pytest.mark.install
@pytest.mark.parametrize("options", [{"shuffle": True}, {"dedupe": True}], ids="".join)
def test_the_staged_job_gives_the_local_dataset_on_worker_processes(
    service,  # noqa: F811
    gs,
    tmp_path,
    build,
    worker,
    options,
):
    products = [product(n, [picture(n % 250), picture(1000 + n)]) for n in range(300)]
    dump = write_dump(tmp_path / "twice.bson", products + products[:20])
    gs.put("dump.bson", dump.read_bytes())
    flags = [*(f"--{name}" for name in options), "--shard-size=100kB", "--split=train=80,val=20"]
    assert main([*service.command, *flags, "--num_workers=2", "--no_wait_until_finish"]) == 0
    graph = model.Pipeline.FromString(staged(gs, tmp_path, "pipeline.pb").read_bytes())
    steps = graph.components.transforms.values()
    grouping = [step.unique_name for step in steps if step.spec.urn.endswith("group_by_key:v1")]
    for option, grouped in ("shuffle", "Records"), ("dedupe", "Digests"):
        assert option not in options or any(f"/Sort/{grouped}/GroupByKey" in n for n in grouping)

    run_graph(worker(staged(gs, tmp_path, ".whl")), gs, tmp_path, workers=2)
    local = build(dump, shard_size="100kB", split="train=80,val=20", **options)
    verdict = verification.verify(f"{gs.url}/out")
    assert (verdict.fingerprint, verdict.problems) == (local.fingerprint, [])
    assert (verdict.records < 640) == ("dedupe" in options)
    if "shuffle" in options:
        there, here = (
            shardwright.records(each, "train") for each in (f"{gs.url}/out", tmp_path / "out")
        )
        assert list(there) == list(here)


@pytest.mark.install
def test_the_staged_package_reaches_s3(service, gs, s3, tmp_path, worker, monkeypatch):  # noqa: F811
    """The pictures and the output are on S3, and only a flag tells the workers where that is."""
    for number in range(4):
        s3.put(f"{number}.jpg", picture(number))
    rows = "".join(f"{number}.jpg,{number % 2}\n" for number in range(4))
    gs.put("table.csv", f"file,label\n{rows}".encode())
    endpoint = f"--s3_endpoint_url={os.environ['AWS_ENDPOINT_URL']}"
    command = ["images", f"{gs.url}/table.csv", "--image-path={file}", "-o", f"{s3.url}/out"]
    flags = [f"--image-root={s3.url}", endpoint, "--no_wait_until_finish"]
    assert main([*command, *service.flags, *flags]) == 0
    python = worker(staged(gs, tmp_path, ".whl"))
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
        run_graph(python, gs, tmp_path, workers=2, request=service.jobs[0][1])
    verdict = verification.verify(f"{s3.url}/out")
    assert (verdict.records, verdict.problems) == (4, [])
