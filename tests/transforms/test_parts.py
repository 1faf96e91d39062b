"""A user's own pipeline, on a bare ``beam.Pipeline``."""

import datetime
import gc
import gzip
import io
import json
import os

import apache_beam as beam
import bson
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from PIL import Image

import shardwright
from pipelines.cli import main
from shardwright.core.errors import UsageError
from tests.helpers import (
    listed,
    local_pipeline,
    parse,
    picture,
    product,
    raw_records,
    rows,
    run_bare,
    write_dump,
)
from tests.pipelines.test_images import expected_rows
from transforms import ExtractImages, FilterRows, MapRows, Read, WriteDataset

CSV = "n,price,kind,ok\n1,9.99,cat,true\n2,,dog,false\n3,0.1,cat,true\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def csv(tmp_path):
    (tmp_path / "t.csv").write_text(CSV)
    return tmp_path / "t.csv"


def pictures_of(dump):
    return Read(dump, typed=False) | ExtractImages()


def test_the_example_of_the_docs_gives_a_dataset_like_any_other(tmp_path, dump, out, build, capsys):
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = (
            pipeline
            | Read(dump, typed=False)
            | FilterRows(lambda row: row["category_id"] % 2 == 0, reason="odd category")
            | ExtractImages()
            | MapRows(lambda row: row | {"area": row["height"] * row["width"]})
            | WriteDataset(out, split="train=90,val=10", shuffle=True)
        )
    expected = [{**r, "area": 16 * 24} for r in expected_rows(dump) if r["category_id"] % 2 == 0]
    assert sorted(rows(out), key=expected.index) == expected != rows(out)
    statistics = json.loads((out / "manifest.json").read_text())["statistics"]
    assert (statistics["filtered"], statistics["filtered: odd category"]) == (13, 13)
    assert not (out / ".shardwright").exists()

    image, index = next(iter(shardwright.load(out, "train", supervised=True)))
    assert image.shape == (16, 24, 3) and index in (0, 1)
    build(dump, output=tmp_path / "all")
    for command in "verify {}", "inspect {}", "diff {0} {1}/all", "report {0} -o {1}/page.html":
        assert main(command.format(out, tmp_path).split()) == 0
    assert "13 rows left out: odd category" in capsys.readouterr().out
    assert "data:image/jpeg" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("reading", "extracting", "writing"),
    [
        ({}, {}, {}),
        ({"limit": 30}, {"resize": 8}, {"split": "a=50,b=50", "shuffle": True, "dedupe": True}),
        ({"split_key": "shop"}, {"feature": "id=_id"}, {"split": "a=50,b=50", "target": "shop"}),
    ],
)
def test_the_parts_are_the_images_command(tmp_path, out, build, reading, extracting, writing):
    dump = write_dump(tmp_path / "a.bson", [product(n, 2, shop=n % 9) for n in range(40)])
    command = build(dump, output=tmp_path / "command", **reading, **extracting, **writing)
    read = Read(dump, typed=False, **reading) | ExtractImages(**extracting)
    parts = run_bare(read | WriteDataset(out, **writing), out)
    for field in "fingerprint", "options", "features", "statistics", "classes", "splits", "units":
        assert getattr(parts, field) == getattr(command, field)


@pytest.mark.parametrize("writing", [{}, {"split": "a=50,b=50", "target": "kind"}])
def test_the_parts_are_the_table_command(csv, out, build_table, writing):
    command = build_table(csv, "command", feature="price", **writing)
    parts = run_bare(Read(csv, feature="price") | WriteDataset(out, **writing), out)
    for field in "fingerprint", "options", "features", "statistics", "columns", "splits":
        assert getattr(parts, field) == getattr(command, field)


def test_a_function_sees_the_types_of_a_table(tmp_path, out, build_table):
    path, seen = tmp_path / "t.parquet", tmp_path / "seen.txt"
    frame = pd.read_csv(io.StringIO(CSV)).assign(day=pd.to_datetime(["2020-01-02"] * 3))
    frame.assign(tags=[["a"], [], ["b", "c"]]).to_parquet(path)

    def note(row):
        with seen.open("a") as file:
            print(row, file=file)
        return row

    dataset = run_bare(Read(path) | MapRows(note) | WriteDataset(out), out)
    day = datetime.datetime(2020, 1, 2)
    assert seen.read_text().splitlines()[:2] == [
        repr({"day": day, "kind": "cat", "n": 1, "ok": True, "price": 9.99, "tags": ["a"]}),
        repr({"day": day, "kind": "dog", "n": 2, "ok": False, "price": None, "tags": []}),
    ]
    assert dataset.fingerprint == build_table(path, "command").fingerprint


def test_a_filter_keeps_a_tables_records_and_splits(csv, out, build_table):
    keep = FilterRows(lambda row: row["kind"] == "cat", reason="no cat")
    dataset = run_bare(Read(csv) | keep | WriteDataset(out, split="a=50,b=50"), out)
    expected = build_table(csv, "command", where="kind=cat", split="a=50,b=50")
    assert (dataset.fingerprint, dataset.statistics["filtered: no cat"]) == (
        expected.fingerprint,
        1,
    )


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl.gz", "t.parquet", "t.bson"])
def test_untyped_rows_are_as_stored(tmp_path, out, name):
    document, path = {"code": "007", "n": "12"}, tmp_path / name
    pq.write_table(pa.Table.from_pylist([document]), path)
    contents = {
        "t.csv": b"code,n\n007,12\n",
        "t.jsonl.gz": gzip.compress(json.dumps(document).encode()),
        "t.bson": bson.encode(document),
    }
    path.write_bytes(contents.get(name) or path.read_bytes())
    run_bare(Read(path, typed=False) | FilterRows(document.__eq__) | WriteDataset(out), out)
    assert rows(out, "") == [{"code": b"007", "n": b"12"}]


def test_several_pictures_in_a_row_of_parquet_are_shuffled_whole(tmp_path, dump, out):
    documents = bson.decode_all(dump.read_bytes())
    pq.write_table(pa.Table.from_pylist(documents), tmp_path / "a.parquet", row_group_size=7)
    write = WriteDataset(out, shuffle=True, dedupe=True)
    run_bare(pictures_of(tmp_path / "a.parquet") | write, out, direct_num_workers=2)
    assert sorted(rows(out), key=expected_rows(dump).index) == expected_rows(dump)


def test_a_dataframe_is_an_input(csv, out, build_table):
    dataset = run_bare(Read(pd.read_csv(csv)) | WriteDataset(out), out)
    assert dataset.fingerprint == build_table(csv, "command").fingerprint
    assert not os.path.exists(dataset.inputs[0].path)


@pytest.mark.parametrize("step", [FilterRows, MapRows])
def test_a_row_on_which_a_function_raises_is_a_reject(tmp_path, dump, out, step):
    def inverse(row):
        return {"x": 1 / (row["_id"] - 7)}

    with pytest.raises(Exception, match=r"1 reject .*--max-rejects 1%.*ZeroDivisionError"):
        run_bare(Read(dump) | step(inverse) | WriteDataset(out), out)
    assert not os.listdir(out)
    read = Read(dump, typed=False) | step(inverse) | MapRows(lambda _: {"x": 1})
    assert run_bare(read | WriteDataset(out, max_rejects=1), out).records == 39
    [reject] = listed(out / "rejects.jsonl")
    line = inverse.__code__.co_firstlineno + 1
    assert reject["reason"].startswith(
        f"test_parts.py, line {line}: ZeroDivisionError: division by zero, in: "
    )
    assert (reject["file"], reject["id"]) == (str(dump), 7)


def test_a_changed_picture_is_checked_again(dump, out):
    changes = {
        0: {"img_raw": picture(size=(5, 9), format="PNG")},
        2: {"img_raw": picture(size=(7, 3), format="TIFF")},
        4: {"img_raw": picture()[:400]},
        6: {"img_raw": Image.new("RGB", (2, 2))},
        8: {"height": 17},
        12: {"img_raw": None},
        10: {"height": np.int8(16), "img_raw": bytearray(picture(100))},
    }
    change = MapRows(lambda row: row | changes.get(row["product_id"], {}))
    area = MapRows(lambda row: {"img_raw": row["img_raw"], "area": row["height"] * row["width"]})
    dataset = run_bare(pictures_of(dump) | change | area | WriteDataset(out, max_rejects=4), out)
    for row in rows(out):
        image = tf.io.decode_image(row["img_raw"], channels=3, expand_animations=False)
        assert image.shape == (row["height"], row["width"], 3)
        assert row["area"] == row["height"] * row["width"]
    assert [line["id"] for line in listed(out / "rejects.jsonl")] == [4, 6, 8, 12]
    assert [line["id"] for line in listed(out / "repairs.jsonl")] == [2]
    assert (dataset.records, dataset.picture) == (56, "img_raw")


def test_a_picture_that_a_plain_step_changes_is_checked_too(dump, out):
    def spoil(batch):
        for row in batch.rows[:1]:
            row["img_raw"] = b"junk"
        return batch

    dataset = run_bare(pictures_of(dump) | beam.Map(spoil) | WriteDataset(out, max_rejects=1), out)
    assert (dataset.records, dataset.statistics["rejected"]) == (59, 1)


def test_rows_that_lose_their_picture_are_a_table(dump, out):
    sizes = MapRows(lambda row: {"bytes": len(row["img_raw"]), "category_id": row["category_id"]})
    assert run_bare(pictures_of(dump) | sizes | WriteDataset(out), out).picture is None
    features, label = next(iter(shardwright.load(out)))
    assert (list(features), label) == (["bytes"], 1000)


def test_what_a_function_prints_goes_to_stderr(csv, out, capsys):
    run_bare(
        Read(csv) | FilterRows(lambda row: not print("row", row["n"])) | WriteDataset(out), out
    )
    assert capsys.readouterr() == ("", "row 1\nrow 2\nrow 3\n")


def test_a_filter_that_keeps_nothing_is_named(csv, out):
    with pytest.raises(Exception, match="the filter 'too small' left out 3 rows of 3"):
        run_bare(Read(csv) | FilterRows(lambda _: False, "too small") | WriteDataset(out), out)


def test_plain_dicts_hold_any_value_that_a_table_may(out):
    good = {
        "text": "é",
        "flag": True,
        "at": {"x": np.int16(3), "day": datetime.date(1970, 1, 2)},
        "vector": np.float32([[1, 2], [3, 4]]),
        "items": ({"n": 1}, {"n": 2}),
        "gap": None,
        "nan": float("nan"),
    }
    bad = [{"text": {1}}, {"n": 2**63}, {"f": 1e39}, {3: 4}, {"half": 0xD800}, {"o": object}, "a"]
    spell = MapRows(lambda row: {"text": chr(row["half"])} if "half" in row else row)
    dataset = run_bare(beam.Create([good, *bad]) | spell | WriteDataset(out, max_rejects=7), out)
    assert [parse(record) for record in raw_records(out, "")] == [
        {
            "text": ["é".encode()],
            "flag": [1],
            "at.x": [3],
            "at.day": [86_400_000],
            "vector": [1, 2, 3, 4],
            "items.n": [1, 2],
        }
    ]
    assert (dataset.statistics["documents"], dataset.statistics["rejected"]) == (8, 7)
    assert main(["report", str(out), "-o", str(out.with_name("page.html"))]) == 0


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "dedupe": True, "shards": 2}])
def test_one_of_beams_sources_is_split_as_a_table_is(tmp_path, out, build_table, options):
    documents = [{"_id": n % 500, "y": n % 500 % 3, "pad": "x" * 900} for n in range(600)]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, documents)))
    options |= {"split": "a=70,b=30", "target": "y"}
    read = beam.io.ReadFromText(str(tmp_path / "t.jsonl")) | beam.Map(json.loads)
    dataset = run_bare(read | WriteDataset(out, **options), out, direct_num_workers=3)
    expected = build_table(tmp_path / "t.jsonl", "command", **options)
    assert (dataset.fingerprint, dataset.classes) == (expected.fingerprint, expected.classes)
    assert main(["verify", str(out)]) == 0


def test_dicts_may_enter_at_any_part(dump, out, build):
    documents = beam.Create(bson.decode_all(dump.read_bytes()))
    steps = FilterRows(lambda row: row["_id"] < 99) | ExtractImages()
    dataset = run_bare(documents | steps | WriteDataset(out, split="a=50,b=50"), out)
    assert dataset.fingerprint == build(dump, split="a=50,b=50", overwrite=True).fingerprint


def test_a_function_changes_no_row_but_its_own(tmp_path, out):
    dump, buffer = write_dump(tmp_path / "a.bson", [product(0, 3, tags=[1])]), np.zeros(2, int)

    def tag(row):
        row["tags"].append(9)
        buffer[:] += 1
        return row | {"calls": buffer}

    steps = ExtractImages(feature="tags") | FilterRows(tag) | MapRows(tag)
    run_bare(Read(dump, typed=False) | steps | WriteDataset(out), out)
    records = list(shardwright.records(out))
    assert [row["tags"] for row in records] == [[1, 9]] * 3
    assert len({row["calls"][0] for row in records}) == 3


@pytest.mark.parametrize("typed", [False, True])
def test_a_split_key_may_come_from_a_function(dump, out, typed):
    def built(user):
        users = MapRows(lambda row: {"n": row["_id"], **user(row["_id"])})
        write = WriteDataset(out, split="a=50,b=50", split_key="user")
        return run_bare(Read(dump, typed=typed) | users | write, out)

    with pytest.raises(Exception, match="it has no user to be split by"):
        built(lambda _: {})
    assert built(lambda n: {"user": n % 8}).columns is None
    a, b = ({row["user"] for row in shardwright.records(out, split)} for split in "ab")
    assert a and b and a | b == set(range(8)) and not a & b


def test_a_split_key_that_was_not_read_is_warned_of(csv, out):
    read = Read(csv, typed=False, split_key="user")
    dataset = run_bare(read | WriteDataset(out, split="a=100"), out)
    assert dataset.warnings == ["rows that were read without user were split by their content."]


def test_records_without_any_feature_are_refused(csv, out):
    with pytest.raises(Exception, match="none of 3 rows has any value"):
        run_bare(Read(csv) | MapRows(lambda _: {"x": pd.NA, "y": pd.NaT}) | WriteDataset(out), out)


@pytest.mark.parametrize("options", [{}, {"split": "a=50,b=50"}, {"shuffle": True}], ids=str)
@pytest.mark.parametrize("typed", [False, True])
def test_rows_are_freed_without_the_garbage_collector(dump, out, typed, options):
    """It runs so seldom in a table's build that rows in a reference cycle double its memory."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        read = Read(dump) if typed else pictures_of(dump)
        run_bare(read | WriteDataset(out, **options), out)
        gc.collect()
        assert not {"Batch", "Columns", "Examples"} & {type(x).__name__ for x in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_mixed_types_are_refused(out):
    with pytest.raises(Exception, match="x is float in some rows and int64 in others"):
        run_bare(beam.Create([{"x": 1}, {"x": 1.5}]) | WriteDataset(out), out)


def test_what_cannot_work_is_refused_as_the_pipeline_is_made(csv, out):
    pipeline = local_pipeline()
    one, two = (pipeline | name >> Read(csv, split_key="n") for name in ("one", "two"))
    for label, (given, options, message) in enumerate(
        [
            ((one, two) | beam.Flatten(), {}, "one Read"),
            (one, {"shufle": True}, "Did you mean shuffle"),
            (one, {}, "--split-key needs --split"),
            (one, {"split": "a=100", "split_key": "kind"}, "different split keys"),
        ]
    ):
        with pytest.raises(UsageError, match=message):
            _ = given | str(label) >> WriteDataset(out, **options)
    _ = one | "first" >> WriteDataset(out, split="a=100")
    with pytest.raises(UsageError, match="of its own"):
        _ = one | "second" >> WriteDataset(out, split="a=100")
    with pytest.raises(UsageError, match="needs typed=True"):
        Read(csv, typed=False, drop="n")
    with pytest.raises(UsageError, match="typed=False"):
        _ = two | ExtractImages()
    assert not out.exists()
