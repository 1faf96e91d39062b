"""Builds whose inputs are in a bucket, or change under them."""

import gzip
import io
import json
import os
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.localfilesystem import LocalFileSystem

from pipelines import runners
from pipelines.cli import main
from shardwright import ShardwrightError
from shardwright.dataset import staged_plan
from shardwright.sources.listing import require_unchanged
from shardwright.tools import verification
from tests.helpers import InProcessRunner, local_pipeline, picture
from transforms import storage


def csv(first, count=3):
    rows = "".join(f"{number},{'ab'[number % 2]}\n" for number in range(first, first + count))
    return f"n,label\n{rows}".encode()


@pytest.fixture(autouse=True)
def no_flags_of_an_earlier_build(monkeypatch):
    monkeypatch.setattr(FileSystems, "_pipeline_options", None)


@pytest.fixture
def after_listing(monkeypatch):
    """Takes a function, and calls it once the inputs are listed and planned."""

    def call(change):
        write = staged_plan.write
        monkeypatch.setattr(staged_plan, "write", lambda *given: (write(*given), change()))

    return call


def test_an_input_that_is_replaced_fails_the_build(folder, build_table, after_listing, tmp_path):
    folder.write("rows.csv", csv(0, 100))
    after_listing(lambda: folder.replace("rows.csv", [csv(1000, 200)]))
    with pytest.raises(ShardwrightError, match=r"top/rows\.csv changed while it was being read"):
        build_table(folder.path("rows.csv"))
    assert not (tmp_path / "out").exists()


def test_a_picture_that_is_replaced_fails_the_build(folder, build, after_listing):
    for name in "cat/1.jpg", "dog/2.jpg":
        folder.write(name, picture())
    after_listing(lambda: folder.replace("dog/2.jpg", [picture()[:-3] + b"\0\xff\xd9"]))
    with pytest.raises(ShardwrightError, match=r"dog/2\.jpg changed"):
        build(folder.location)


def test_a_change_after_the_read_fails_it_too(folder, build_table, monkeypatch):
    for number in range(10):
        folder.write(f"{number}.csv", csv(3 * number))
    check = "shardwright.sources.listing.require_unchanged"
    monkeypatch.setattr(check, lambda *given: (folder.delete(["0.csv"]), require_unchanged(*given)))
    with pytest.raises(ShardwrightError, match=r"top/0\.csv changed"):
        build_table(folder.location)


@pytest.mark.parametrize("flag", ["join", "exclude"])
def test_so_does_a_change_to_a_side_file(tmp_path, build_table, after_listing, flag):
    (rows := tmp_path / "rows.csv").write_bytes(csv(0))
    (side := tmp_path / "side.csv").write_text("n,more\n0,x\n1,y\n")
    after_listing(lambda: side.write_text("n,more\n1,z\n"))
    flags = {"join": str(side), "on": "n"} if flag == "join" else {"exclude": [str(side)]}
    with pytest.raises(ShardwrightError, match=r"side\.csv changed"):
        build_table(rows, id="n", **flags)


def test_on_a_disk_new_permissions_are_no_change_and_a_twin_is(
    tmp_path, build_table, after_listing
):
    (path := tmp_path / "rows.csv").write_bytes(csv(1))
    after_listing(lambda: path.chmod(0o400))
    assert build_table(path).records == 3

    (twin := tmp_path / "twin").write_bytes(csv(2))
    os.utime(twin, ns=(0, path.stat().st_mtime_ns))
    after_listing(lambda: twin.replace(path))
    with pytest.raises(ShardwrightError, match="changed"):
        build_table(path, "again")


def test_each_small_input_takes_one_request_a_pass(store, proxy, build_table, tmp_path):
    for number in range(30):
        store.put(f"rows/day={number:02}/part.csv", csv(3 * number))
        (path := tmp_path / f"rows/day={number:02}/part.csv").parent.mkdir(parents=True)
        path.write_bytes(csv(3 * number))
    built = build_table(f"{store.url}/rows")
    assert built.fingerprint == build_table(tmp_path / "rows", "local").fingerprint
    assert sum("part.csv" in request.path for request in proxy.log) == 2 * 30
    assert len(proxy.log) < 2 * 30 + 20


def put_encoded(gs, name, content):
    """As ``gcloud storage cp --gzip-local-all`` does."""
    blob = gs.client.bucket(gs.url[5:]).blob(name)
    blob.content_encoding = "gzip"
    blob.upload_from_string(content if name.endswith(".gz") else gzip.compress(content))


def test_objects_with_gzip_content_encoding_read_as_their_content(gs, build, build_table, dump):
    parquet, archive, top = io.BytesIO(), io.BytesIO(), dump.parent
    pq.write_table(pa.table({"n": [7, 8], "label": ["a", "b"]}), parquet)
    with zipfile.ZipFile(archive, "w") as zipped:
        for name in "cat/1.jpg", "dog/2.jpg":
            zipped.writestr(name, picture())
    files = {
        "rows/a.csv": csv(0, 5000),
        "rows/b.csv.gz": gzip.compress(csv(5000)),
        "rows/c.parquet": parquet.getvalue(),
        "rows/d.jsonl": b'{"n": 1, "label": "a"}\n',
        "dumps/a.bson": dump.read_bytes(),
        "pictures/cat/1.jpg": picture(),
        "pictures/dog/2.jpg": picture(),
        "pictures.zip": archive.getvalue(),
    }
    for name, content in files.items():
        put_encoded(gs, name, content)
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
    for name in "rows", "rows/a.csv", "dumps/a.bson", "pictures", "pictures.zip":
        run = build_table if name.startswith("rows") else build
        theirs, ours = (
            run(f"{place}/{name}", output=top / "out", overwrite=True, workers=2)
            for place in (gs.url, top)
        )
        assert (theirs.records, theirs.fingerprint) == (ours.records, ours.fingerprint)

    put_encoded(gs, "blocked.txt", b"7\n")
    listed = [f"{gs.url}/blocked.txt"]
    assert build_table(top / "rows/c.parquet", "fewer", id="n", exclude=listed).records == 1

    for path in (top / "out").iterdir():
        put_encoded(gs, f"dataset/{path.name}", path.read_bytes())
    verdict = verification.verify(f"{gs.url}/dataset")
    assert (verdict.records, verdict.problems) == (2, [])


def test_every_request_goes_where_the_s3_flags_say(seaweed, tmp_path, monkeypatch, capsys):
    def pick(flags, workers, locations=(), **_):
        storage.connect(runners.beam_flags.parse(flags), locations)
        (runner := InProcessRunner()).pipeline = lambda: local_pipeline(**options)
        return runner

    options = {"s3_endpoint_url": os.environ["AWS_ENDPOINT_URL"], "s3_secret_access_key": "testing"}
    options["s3_access_key_id"] = "testing"
    monkeypatch.setattr(runners, "pick", pick)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")

    def run(*arguments):
        flags = (f"--{name}={value}" for name, value in options.items())
        assert main([*map(str, arguments), *flags, "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    (rows := tmp_path / "rows.csv").write_bytes(csv(0))
    seaweed.put("classes.csv", b"label\nb\na\n")
    first, root = f"{seaweed.url}/first", f"{seaweed.url}/nightly"
    run("table", rows, "--target=label", "-o", first)
    second = ["table", rows, "--target=label", f"--schema-from={first}"]
    second += [f"--classes={seaweed.url}/classes.csv"]
    run(*second, "--plan")
    assert run(*second, "-o", tmp_path / "second")["records"] == 3

    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f'pipeline = "table"\ninputs = ["rows.csv"]\noutput = "{root}"')
    names = []
    for count in 3, 4:
        rows.write_bytes(csv(0, count))
        names.append(run("rebuild", recipe)["version"])
    assert run("rollback", root)["current"] == names[0]
    for command in "pin", "versions", "verify", "inspect", "diff", "status":
        run(command, root)
    run("report", root, "-o", tmp_path / "report.html")


class Shelf(LocalFileSystem):
    """A file system of a user's own: ``shelf:///a/b`` is ``/a/b``."""

    @classmethod
    def scheme(cls):
        return "shelf"

    def _list(self, folder):
        for file in LocalFileSystem(None)._list(folder.removeprefix("shelf://")):
            file.path = f"shelf://{file.path}"
            yield file

    def _url_dirname(self, url):
        return url.rpartition("/")[0]


def _on_disk(name):
    def method(self, *arguments, **keywords):
        def plain(each):
            return (
                list(map(plain, each)) if isinstance(each, list) else each.removeprefix("shelf://")
            )

        return getattr(LocalFileSystem(None), name)(*map(plain, arguments), **keywords)

    return method


for _name in "create", "open", "copy", "rename", "exists", "metadata", "delete", "mkdirs":
    setattr(Shelf, _name, _on_disk(_name))


def test_another_file_system_of_beams_works_for_inputs_and_outputs(tmp_path, build, dump):
    top = f"shelf://{tmp_path}"
    built = build(f"{top}/*.bson", output=f"{top}/shelved", workers=2)
    assert verification.verify(str(tmp_path / "shelved")).fingerprint == built.fingerprint
    assert built.fingerprint == build(dump).fingerprint
    assert not (tmp_path / "shelved/.shardwright").exists()
    with pytest.raises(ShardwrightError, match="one that an installed file system of Beam's takes"):
        build("nowhere://a/b.bson", output=tmp_path / "none")


def test_there_a_night_tells_files_of_one_size_and_time_apart(tmp_path, rebuild):
    (tmp_path / "in").mkdir()
    for name, first in ("a.csv", 1), ("b.csv", 5):
        (path := tmp_path / "in" / name).write_bytes(csv(first))
        os.utime(path, (1e9, 1e9))
        recipe = 'pipeline = "table"', f'inputs = ["shelf://{tmp_path}/in"]', 'output = "root"'
        assert rebuild(*recipe).status == "published"
        path.unlink()


@pytest.mark.parametrize("kind", ["table", "pictures", "paths"])
def test_an_unchanged_night_only_lists_and_reads_a_few_small_files(store, proxy, rebuild, kind):
    for number in range(40):
        store.put(f"in/{'ab'[number % 2]}/{number}.jpg", picture(number))
        if kind == "table":
            store.put(f"in/{number}.csv", csv(3 * number))
    store.put(
        "names.csv", "\n".join(["path", *(f"{'ab'[n % 2]}/{n}.jpg" for n in range(40))]).encode()
    )
    recipe = [
        f'pipeline = "{"table" if kind == "table" else "images"}"',
        f'output = "{store.url}/{"in/out" if kind == "paths" else "out"}"',
    ]
    recipe += [f'inputs = ["{store.url}/{"names.csv" if kind == "paths" else "in"}"]']
    recipe += ['image_path = "path"', f'image_root = "{store.url}/in"'] * (kind == "paths")
    first = rebuild(*recipe)
    assert first.status == "published", first.error

    proxy.log.clear()
    assert rebuild(*recipe).status == "unchanged"
    paths = [request.path for request in proxy.log if not request.is_listing]
    assert not [path for path in paths if ".tfrecord" in path or ".jpg" in path]
    assert len({path for path in paths if path.endswith(".csv")}) <= 3
    # Two looks at its head, of two requests each: for its columns, and for a row.
    assert sum(r.path.endswith("names.csv") and "range" in r.headers for r in proxy.log) <= 4
    assert len(proxy.log) < 80

    shard = next(name for name in store.names() if ".tfrecord" in name)
    store.put(shard, store.get(shard)[:-1] + b"?")
    assert "missing or damaged" in " ".join(rebuild(*recipe).warnings)
    store.put("in/a/0.jpg", picture(77))
    assert rebuild(*recipe).status == ("unchanged" if kind == "table" else "published")
