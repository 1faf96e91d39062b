import contextlib
import gzip
import http.server
import json
import socket
import sys

import pytest

import shardwright
from pipelines import images, runners
from pipelines.cli import main
from shardwright import ShardwrightError
from shardwright.dataset import manifest, publishing
from shardwright.sources.inputs import match
from shardwright.tools import inspection, verification
from tests.helpers import cli, product, rows, write_dump
from tests.servers import Meter, http_server, serving
from transforms.storage import STORAGE


def build_from(*arguments):
    result = cli("images", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_dataset_is_built_read_and_checked_in_a_bucket(bucket, dump, tmp_path, build):
    data = dump.read_bytes()
    bucket.put("dumps/a.bson", data)
    bucket.put("dumps/deeper/b.bson.gz", gzip.compress(data))
    bucket.put("dumps/notes.json", b"{}")
    bucket.put("dumps-old/c.bson", data)
    bucket.put("out/.shardwright/crashed/1.shard", b"left by a killed run")
    out = f"{bucket.url}/out"
    built = build_from(f"{bucket.url}/dumps", "-o", out, "--workers", 2)
    local = build(dump, write_dump(tmp_path / "again.bson", [data]))

    assert built["fingerprint"] == local.fingerprint
    shards = [f"out/{shard['name']}" for shard in built["splits"]["train"]["shards"]]
    assert len(shards) > 1
    assert [name for name in bucket.names() if name.startswith("out/")] == [
        "out/feature_statistics.json",
        *(f"out/index.train.{number:05d}.bin" for number in range(len(shards))),
        *("out/manifest.json", "out/rejects.jsonl", "out/repairs.jsonl"),
        *shards,
    ]
    assert list(shardwright.load(out).as_numpy_iterator()) == rows(tmp_path / "out")
    assert verification.verify(out) == verification.Verdict(len(shards), 120, local.fingerprint)
    assert inspection.inspect(out, 1)["first_records"][0]["product_id"] == 0
    assert inspection.inspect(f"{out}/train-*", 1)["records"] == 120

    with pytest.raises(ShardwrightError, match="Build into a new folder"):
        images.run(images.ImagesSettings(inputs=dump, output=out, overwrite=True))
    bucket.put(shards[0], bucket.get(shards[0])[:-9])
    [problem] = verification.verify(out).problems
    assert problem.startswith(f"{bucket.url}/{shards[0]}: record ")


def test_patterns_match_as_on_a_disk(bucket):
    for name in "a.bson", "d/b.bson", "d/c.BSON.gz", "d/.hidden/e.bson", "d/f.txt", "dd/g.bson":
        bucket.put(name, b"x")
    runners.pick([], None, [bucket.url])

    def matched(pattern):
        found = match([bucket.url + pattern], (".bson", ".bson.gz"), STORAGE)
        return " ".join(file.path.removeprefix(bucket.url + "/") for file in found)

    assert matched("/d") == matched("/d/") == "d/b.bson d/c.BSON.gz"
    assert matched("/d*/*.bson") == "d/b.bson dd/g.bson"
    assert matched("/d/f.txt") == "d/f.txt"
    assert matched("") == "a.bson d/b.bson d/c.BSON.gz dd/g.bson"
    with pytest.raises(ShardwrightError, match="matches nothing"):
        matched("/none.bson")


def test_the_manifest_comes_last_and_a_cut_off_commit_resumes(bucket, dump, build, monkeypatch):
    runners.pick([], None, [bucket.url])
    remote, moves = type(STORAGE.folder(bucket.url)), []
    move, commit = remote.move, publishing.publish

    def failing_once(self, targets):
        moves.append(list(targets.values()))
        if len(moves) == 1:
            move(self, dict(list(targets.items())[:1]))
            raise ConnectionError
        move(self, targets)

    def retried(*arguments):
        with pytest.raises(ConnectionError):
            commit(*arguments)
        assert "out/manifest.json" not in bucket.names()
        commit(*arguments)

    monkeypatch.setattr(remote, "move", failing_once)
    monkeypatch.setattr("shardwright.dataset.publishing.publish", retried)
    assert build(dump, output=f"{bucket.url}/out", workers=2).records == 60
    assert moves[-1] == [manifest.NAME]
    assert not verification.verify(f"{bucket.url}/out").problems


def test_a_failed_build_leaves_nothing_in_the_bucket(bucket, dump):
    bucket.put("a.bson", dump.read_bytes()[:-9])
    result = cli("images", f"{bucket.url}/a.bson", "-o", f"{bucket.url}/out", "--workers", 2)
    assert result.returncode == 1
    assert f"{bucket.url}/a.bson: offset " in result.stderr
    assert bucket.names() == ["a.bson"]


def test_a_pass_over_a_large_input_reads_it_about_once(bucket, tmp_path):
    documents = [product(n, padding=bytes([n % 200 + 20]) * 250_000) for n in range(960)]
    data = write_dump(tmp_path / "large.bson", documents).read_bytes()
    bucket.put("large.bson", data)
    bucket.meter.sent.clear()
    built = build_from(f"{bucket.url}/large.bson", "-o", tmp_path / "out", "--workers", 3)
    assert (built["records"], len(built["splits"]["train"]["shards"])) == (960, 3)
    assert 1 <= sum(bucket.meter.sent) / len(data) <= 1.2


def test_beams_own_flags_reach_the_workers(s3, dump, monkeypatch):
    s3.put("a.bson", dump.read_bytes())
    endpoint = f"http://127.0.0.1:{s3.meter.server_address[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    flags = "--workers", 2, "--s3_endpoint_url", endpoint
    assert build_from(f"{s3.url}/a.bson", "-o", f"{s3.url}/out", *flags)["records"] == 60


class ContinueCutter(Meter):
    """Hangs up in the middle of every "100 Continue"."""

    @staticmethod
    def pump(source, target, counts):
        status = b"HTTP/1.1 100 Continue"
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if data.startswith(status):
                    target.sendall(status)
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def test_a_reply_cut_off_before_an_upload_hangs_no_build(s3, dump):
    with serving(ContinueCutter(s3.meter.port)) as cutter:
        endpoint = f"http://127.0.0.1:{cutter.server_address[1]}"
        build_from(dump, "-o", f"{s3.url}/out", "--workers", 1, "--s3_endpoint_url", endpoint)
    verdict = verification.verify(f"{s3.url}/out")
    assert (verdict.records, verdict.problems) == (60, [])


def errors_of(capsys, url, dump):
    for command in (
        ["images", f"{url}/a.bson", "-o", str(dump.with_name("out"))],
        ["images", str(dump), "-o", f"{url}/out"],
        ["inspect", f"{url}/out"],
        ["verify", f"{url}/out"],
    ):
        assert main(command) == 1
        [line] = capsys.readouterr().err.splitlines()
        yield line


def test_a_missing_bucket_is_one_line(bucket, dump, capsys):
    for line in errors_of(capsys, bucket.url + "-nonesuch", dump):
        assert "the bucket does not exist" in line


def test_missing_aws_credentials_are_one_line(s3, dump, capsys, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for line in errors_of(capsys, s3.url, dump):
        assert "no credentials were found. Set AWS_ACCESS_KEY_ID" in line


def test_missing_google_credentials_are_one_line(dump, capsys, monkeypatch):
    class Unauthorized(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with http_server(Unauthorized) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        for line in errors_of(capsys, "gs://private", dump):
            assert "gcloud auth application-default login" in line


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [("s3://b", "boto3", "aws"), ("gs://b", "google.cloud.storage", "gcp")],
)
def test_a_missing_extra_is_one_line(dump, capsys, monkeypatch, url, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    for line in errors_of(capsys, url, dump):
        assert f"pip install '.[{extra}]'" in line


@pytest.mark.parametrize(
    ("url", "module", "package"),
    [("s3://b", "boto3", "boto3"), ("gs://b", "google.cloud.storage", "google-cloud-storage")],
)
def test_without_beam_only_the_client_is_asked_for(monkeypatch, url, module, package):
    for missing in module, "apache_beam":
        monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ShardwrightError, match=f"pip install {package}$"):
        shardwright.records(url)
