"""A build that was cut off goes on from its stored work, and gives the unbroken build's dataset."""

import errno
import gzip
import os
import random
import shutil
import time
from pathlib import Path

import apache_beam as beam
import pytest

from pipelines import launcher
from shardwright import ShardwrightError
from shardwright.dataset import description, results
from shardwright.storage.disk import LocalFolder
from shardwright.tools import verification
from tests.helpers import picture, product, snapshot, write_dump
from transforms import ExtractImages, FilterRows, MapRows, Read, WriteDataset

CHUNKS, STORED = 5, 3


class Cutter:
    """Fills the disk once some chunks are stored, and notes which ones each run converts."""

    def __init__(self, monkeypatch):
        self.converted, self.room, store = [], None, results.store

        def counting(result, staging):
            if len(self.converted) == self.room:
                raise OSError(errno.ENOSPC, "No space left on device")
            store(result, staging)
            self.converted.append(result.id.chunk)

        monkeypatch.setattr(results, "store", counting)

    def cut_off(self, build, room=STORED):
        self.converted, self.room = [], room
        with pytest.raises(ShardwrightError, match="the disk is full"):
            build()
        self.converted, self.room = [], None


@pytest.fixture
def cutter(monkeypatch):
    return Cutter(monkeypatch)


@pytest.fixture
def dump(tmp_path):
    """With a reject, a repair and a duplicate in each tenth."""
    odd = [b"no picture", picture(0), picture(1, format="TIFF")]
    documents = [product(n, odd if n % 5 == 3 else 1) for n in range(50)]
    return write_dump(tmp_path / "dump.bson", documents)


def assert_same(folder, unbroken):
    """Byte for byte, but for the manifest, which has the run's id."""
    ours, theirs = snapshot(folder), snapshot(unbroken)
    assert not verification.verify(str(folder)).problems
    assert {**ours, "manifest.json": b""} == {**theirs, "manifest.json": b""}


@pytest.mark.parametrize(
    "options",
    [
        {"split": "a=50,b=50"},
        {"shuffle": True, "dedupe": True, "split": "a=50,b=50"},
        {"shards": 2},
        {"split": "a=50,b=50", "stratify": True},
    ],
    ids=" ".join,
)
def test_pictures_resume_with_other_workers(tmp_path, dump, build, cutter, capsys, options):
    options = {**options, "max_rejects": "50%", "temp_dir": tmp_path / "temp"}
    unbroken = build(dump, workers=CHUNKS, output=tmp_path / "unbroken", **options)
    cutter.cut_off(lambda: build(dump, workers=CHUNKS, **options))
    assert os.listdir(tmp_path / "out") == [".shardwright"]
    assert "The finished work is kept in" in capsys.readouterr().err
    cutter.cut_off(lambda: build(dump, workers=1, **options), room=1)
    resumed = build(dump, workers=2, **options)
    assert len(cutter.converted) == CHUNKS - STORED - 1
    assert "Resuming: 80% of the input" in capsys.readouterr().err
    assert resumed.model_dump(exclude={"run"}) == unbroken.model_dump(exclude={"run"})
    assert_same(tmp_path / "out", tmp_path / "unbroken")
    assert not list(tmp_path.glob("temp/*"))


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_table_keeps_the_types_of_all_its_rows(tmp_path, build_table, cutter, monkeypatch, name):

    monkeypatch.setattr("shardwright.sources.lines.BLOCK_SIZE", 2000)
    chance = random.Random(0)
    lines = [f"{n},{chance.random() if n < 9 else n},{chance.random()}\n" for n in range(3000)]
    text = "".join(["id,x,y\n", *lines[:700], "short\n", *lines[700:]]).encode()
    (table := tmp_path / name).write_bytes(gzip.compress(text) if "gz" in name else text)
    build_table(table, "unbroken", workers=CHUNKS)
    cutter.cut_off(lambda: build_table(table, workers=CHUNKS))
    monkeypatch.delattr("shardwright.steps.column_types.survey.of_batches")
    assert build_table(table).features["x"].type == "float"
    assert len(cutter.converted) == CHUNKS - STORED
    assert_same(tmp_path / "out", tmp_path / "unbroken")


def test_damaged_work_is_redone(tmp_path, dump, build_table, cutter):
    def build(output="out"):
        return build_table(dump, output, workers=3, shuffle=True, target="category_id")

    build("unbroken")
    cutter.cut_off(build, room=2)
    shutil.move(out := tmp_path / "out", stored := tmp_path / "stored")
    files = sorted(path.relative_to(stored) for path in stored.rglob("*") if path.is_file())
    kinds = {(path.suffix, path.suffix == ".stored" and path.name[:5]): path for path in files}
    assert len(kinds) == 5
    for (_, entry), path in kinds.items():
        shutil.copytree(stored, out)
        content = bytearray((out / path).read_bytes())
        content[len(content) // 2] ^= 1
        (out / path).write_bytes(content)
        cutter.converted = []
        build()
        assert len(cutter.converted) == (3 if entry in ("build", "schem") else 2), path
        assert_same(out, tmp_path / "unbroken")
        shutil.rmtree(out)


def rewrite(path):
    """With the same size and modification time."""
    before = path.stat()
    time.sleep(0.01)
    path.write_bytes(path.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("change", ["input", "option", "list", "code", "library", "fresh"])
def test_work_of_another_build_is_not_trusted(
    tmp_path, dump, build, cutter, monkeypatch, capsys, change
):
    (listed := tmp_path / "bad.txt").write_text("1\n")
    (code := tmp_path / "steps.py").write_text("def same(row): return row")
    options = {"exclude": listed, "map": f"{code}:same", "max_rejects": "50%", "workers": CHUNKS}
    cutter.cut_off(lambda: build(dump, **options))
    changes = {
        "input": lambda: rewrite(dump),
        "option": lambda: options.update(check="header"),
        "list": lambda: listed.write_text("2\n"),
        "code": lambda: code.write_text("def same(row): return {**row}"),
        "library": lambda: monkeypatch.setattr(description, "READER_VERSION", 0),
        "fresh": lambda: options.update(fresh=True),
    }
    changes[change]()
    assert build(dump, **options).files == set(os.listdir(tmp_path / "out"))
    assert len(cutter.converted) == CHUNKS
    assert ("last attempt" in capsys.readouterr().err) == (change != "fresh")


@pytest.mark.parametrize("source", ["folder", "table"])
def test_a_picture_file_that_was_read_must_not_change(tmp_path, build, cutter, source):
    (folder := tmp_path / "in" / "cat").mkdir(parents=True)
    for number in range(10):
        (folder / f"{number}.bmp").write_bytes(picture(number, format="BMP"))
    (table := tmp_path / "in" / "a.csv").write_text("f\n" + "\n".join(map(str, range(10))))
    given, options = folder.parent, {"format": "pictures"}
    if source == "table":
        given, options = table, {"image_path": "cat/{f}.bmp"}

    def converted_after(change):
        cutter.cut_off(lambda: build(given, workers=2, overwrite=True, **options), room=1)
        change()
        build(given, overwrite=True, **options)
        return len(cutter.converted)

    (folder.parent / "b.csv").write_text(table.read_text())
    given = given if source == "folder" else folder.parent / "*.csv"
    assert converted_after(lambda: None) == 1
    assert converted_after(lambda: list(map(rewrite, folder.iterdir()))) == 2


@pytest.mark.parametrize(
    ("first", "second", "resumes"),
    [
        (MapRows(dict, version=1), MapRows(dict, version=1), True),
        (MapRows(dict, version=1), MapRows(dict, version=2), False),
        (FilterRows(bool, "a", version=1), FilterRows(bool, "b", version=1), False),
    ],
)
def test_a_step_is_known_by_its_version(tmp_path, dump, runner, cutter, first, second, resumes):
    def build(step):
        write = WriteDataset(tmp_path / "out", max_rejects="50%")
        return launcher.run(Read(dump, typed=False) | ExtractImages() | step | write)

    runner.workers = CHUNKS
    cutter.cut_off(lambda: build(first))
    build(second)
    assert len(cutter.converted) == CHUNKS - STORED * resumes


@pytest.mark.parametrize("step", [MapRows(dict), beam.Map(lambda batch: batch)])
def test_a_step_without_a_version_stores_nothing(tmp_path, dump, runner, cutter, step):
    assert launcher.run(Read(dump) | step | WriteDataset(tmp_path / "out")).records == 50
    assert not cutter.converted


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("[")])
def test_a_build_that_stopped_as_it_published_converts_nothing(
    tmp_path, dump, build, cutter, monkeypatch, damage
):
    move = LocalFolder.move

    def stops(self, targets):
        move(self, dict(list(targets.items())[:3]))
        if len(targets) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    build(dump, workers=CHUNKS, output=tmp_path / "unbroken", max_rejects="50%")
    with monkeypatch.context() as patch:
        patch.setattr(LocalFolder, "move", stops)
        cutter.cut_off(lambda: build(dump, workers=CHUNKS, max_rejects="50%"), room=None)
    damage(next(tmp_path.rglob("journal.json")))
    build(dump, max_rejects="40%")
    assert not cutter.converted
    assert_same(tmp_path / "out", tmp_path / "unbroken")


def test_a_build_resumes_in_a_bucket(bucket, tmp_path, dump, build, cutter):
    bucket.put("dump.bson", dump.read_bytes())
    options = {"output": f"{bucket.url}/out", "max_rejects": "50%"}
    cutter.cut_off(lambda: build(f"{bucket.url}/dump.bson", workers=2, **options), room=1)
    resumed = build(f"{bucket.url}/dump.bson", **options)
    assert len(cutter.converted) == 1
    assert set(bucket.names()) == {"dump.bson", *(f"out/{name}" for name in resumed.files)}
    assert resumed.fingerprint == build(dump, max_rejects="50%").fingerprint
    assert not verification.verify(options["output"]).problems


def test_a_pipeline_with_a_side_branch_stores_nothing(tmp_path, dump, runner, cutter):
    @beam.ptransform_fn
    def branching(begin):
        batches = begin | Read(dump)
        _ = batches | beam.combiners.Count.Globally()
        return batches | WriteDataset(tmp_path / "out")

    assert launcher.run(branching()).records == 50 and not cutter.converted


def test_the_options_of_a_read_count_although_a_later_step_has_the_same(tmp_path, runner, cutter):
    documents = [{"img": picture(n), "a": n, "b": -n} for n in range(10)]
    dump, runner.workers = write_dump(tmp_path / "a.bson", documents), 2

    def build(column):
        read = Read(dump, feature=["img", f"y={column}"])
        steps = read | ExtractImages(image="img", feature=["y"])
        return launcher.run(steps | WriteDataset(tmp_path / "out"))

    cutter.cut_off(lambda: build("a"), room=1)
    assert build("b").features["y"].range == (-9, 0)
