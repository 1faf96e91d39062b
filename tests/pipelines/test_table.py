"""Whole builds, read back by TensorFlow and compared with pandas and pymongo."""

import datetime
import json
import subprocess
import sys

import apache_beam as beam
import bson
import numpy as np
import pandas as pd
import pytest
from apache_beam.testing.util import assert_that, equal_to

import shardwright
from shardwright import ShardwrightError
from shardwright.sources import lines
from tests.helpers import (
    DATA,
    cli,
    listed,
    local_pipeline,
    needs_data,
    parse,
    raw_records,
)
from transforms import ReadTable

FOUR = "feature_a,feature_b,label\n0.10,1.20,0\n0.40,0.70,1\n0.30,1.10,0\n0.90,0.20,1\n"


@pytest.fixture
def four(tmp_path):
    (tmp_path / "rows.csv").write_text(FOUR)
    return tmp_path / "rows.csv"


def records(folder):
    return [parse(record) for record in raw_records(folder, "")]


def test_four_rows_from_the_command_line_to_a_batch(tmp_path, four):
    flags = ["--target", "label", "--feature", "feature_a", "--feature", "b=feature_b"]
    result = cli("table", four, "-o", tmp_path / "out", *flags, "--workers", "2", "--json")
    assert json.loads(result.stdout)["columns"] == [
        {"name": "b", "path": "feature_b", "type": "float", "list": False},
        {"name": "feature_a", "path": "feature_a", "type": "float", "list": False},
        {"name": "label", "path": "label", "type": "int", "list": False},
    ]
    features, labels = next(iter(shardwright.load(tmp_path / "out").batch(2)))
    assert labels.numpy().tolist() == [0, 1]
    assert features["b"].numpy().tolist() == np.float32([1.2, 0.7]).tolist()


def test_help_loads_neither_arrow_nor_beam():
    script = "import sys, pipelines.commands.table; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pyarrow", "apache_beam", "bson"} & set(loaded)


def test_rows_in_memory_give_the_records_of_the_file(tmp_path, four, build_table):
    frame, scratch = pd.read_csv(four), tmp_path / "scratch"
    dicts = [{**row, "label": np.int8(row["label"])} for row in frame.to_dict("records")]
    fingerprint = build_table(four).fingerprint
    assert build_table(frame, "frame", temp_dir=scratch).fingerprint == fingerprint
    assert build_table(dicts, "dicts", temp_dir=scratch).fingerprint == fingerprint
    assert not list(scratch.rglob("rows.*"))


def test_a_frame_of_mixed_objects_keeps_its_values(tmp_path, build_table):
    frame = pd.DataFrame(
        {
            "mixed": [1, "x"],
            "count": pd.array([2**53 + 1, None], "Int64"),
            "time": [datetime.datetime(1970, 1, 2), None],
            "vector": [np.float32([1, 2]), np.float32([3, 4])],
        },
        index=pd.Index([5, 6], name="id"),
    )
    build_table(frame)
    assert records(tmp_path / "out") == [
        {"id": [5], "mixed": [b"1"], "count": [2**53 + 1], "time": [86_400_000], "vector": [1, 2]},
        {"id": [6], "mixed": [b"x"], "vector": [3, 4]},
    ]


def test_workers_change_neither_records_nor_rejects(tmp_path, build_table, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_SIZE", 100)
    rows = (f'{n},"a\n{n}",{"x" if n == 250 else n % 3 or ""},,{n % 2}' for n in range(300))
    (tmp_path / "t.csv").write_text("\n".join(["n,text,gappy,empty,odd", *rows]))
    options = {"feature": ["*", "gappy:int"], "where": "odd=0"}
    one, three = (build_table(tmp_path / "t.csv", str(n), n, **options) for n in (1, 3))
    assert (len(one.shards), len(three.shards)) == (1, 3)
    assert raw_records(tmp_path / "1", "") == raw_records(tmp_path / "3", "")
    assert (one.features, one.statistics) == (three.features, three.statistics)
    assert (three.records, three.statistics["filtered"]) == (149, 150)
    assert three.features["n"].range == (0, 298)
    [reject] = listed(tmp_path / "3" / "rejects.jsonl")
    assert (reject["row"], reject["column"]) == (252, "gappy")
    batch = next(iter(shardwright.load(tmp_path / "3").batch(2)))
    assert batch["gappy_present"].numpy().tolist() == [False, True]
    assert not batch["empty_present"].numpy().any()


def test_a_test_set_takes_the_schema_of_its_training_set(tmp_path, four, build_table):
    train = build_table(four, "train")
    (tmp_path / "test.csv").write_text("feature_b,feature_a,note\n1,2,x\nlow,2,x\n")
    test = build_table(tmp_path / "test.csv", schema_from=tmp_path / "train", max_rejects=1)
    assert test.columns == train.columns
    assert records(tmp_path / "out") == [{"feature_a": [2.0], "feature_b": [1.0]}]
    assert test.statistics["rejected"] == 1
    assert test.warnings[0] == "column note is not in the schema, and was left out."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "labl"}, "--target labl: .*Did you mean label"),
        ({"where": "label=7"}, "--where left out 4 rows"),
        ({"where": "label==7"}, "FIELD=VALUE"),
        ({"feature": "a=label:itn"}, "must be one of int, float"),
        ({"encoding": "latin-99"}, "--encoding"),
    ],
)
def test_a_wrong_option_leaves_nothing(tmp_path, four, build_table, options, message):
    with pytest.raises(ShardwrightError, match=message):
        build_table(four, **options)
    assert not (tmp_path / "out").exists()


def test_an_output_inside_an_input_folder_is_no_input_unless_it_is_named(
    tmp_path, four, build_table
):
    for _ in range(2):
        assert build_table(tmp_path, overwrite=True).records == 4
    (tmp_path / "out" / "more.csv").write_text(FOUR)
    assert build_table([four, tmp_path / "out" / "more.csv"], overwrite=True).records == 8


def test_the_transform_gives_dicts(four):
    with local_pipeline() as pipeline:
        read = pipeline | ReadTable(four, feature="y=label", where="feature_a=0.4", range_size=30)
        rows = read | beam.MapTuple(lambda place, row: (place.offset, row))
        assert_that(rows, equal_to([(3, {"y": 1})]))


@needs_data
@pytest.mark.parametrize("name", ["penguins_raw", "titanic", "winequality-red"])
def test_tensorflow_reads_what_pandas_reads(tmp_path, build_table, name):
    path = DATA / "csv" / f"{name}.csv"
    build_table(path)
    frame = pd.read_csv(path, sep=";" if "wine" in name else ",")
    expected = [
        {
            name: [value.strip().encode() if isinstance(value, str) else float(np.float32(value))]
            for name, value in row.items()
            if not pd.isna(value)
        }
        for row in frame.to_dict("records")
    ]
    assert records(tmp_path / "out") == expected


@needs_data
def test_tensorflow_reads_what_pymongo_reads(tmp_path, build_table):
    dump = DATA / "mongodump-atlas" / "sample_geospatial"
    features = build_table(dump).features
    assert (features["londec"].type, features["coordinates"].shape) == ("float", [2])
    documents = bson.decode_all((dump / "shipwrecks.bson").read_bytes())
    for record, document in zip(records(tmp_path / "out"), documents, strict=True):
        assert record["londec"] == [np.float32(document["londec"])]
        assert record["coordinates"] == np.float32(document["coordinates"]).tolist()
        for name in "_id", "depth", "chart":
            assert record[name] == [str(document[name]).encode()]


@needs_data
def test_a_dump_and_its_export_give_the_same_records(build_table):
    atlas = DATA / "mongodump-atlas"
    dump = build_table(atlas / "sample_mflix", "dump", collection="theaters")
    assert build_table(atlas / "extjson" / "theaters.json").fingerprint == dump.fingerprint
