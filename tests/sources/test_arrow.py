"""Arrow's formats give the dataset that Parquet gives."""

import datetime
import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwright
from shardwright import ShardwrightError
from tests.helpers import listed, raw_records

TABLE = pa.table(
    {
        "n": range(300),
        "code": ["x" if n == 250 else str(n) for n in range(300)],
        "kind": pa.array(["cat", None, "dog"] * 100).dictionary_encode(),
        "day": [datetime.date(2020, 1, 1 + n % 28) for n in range(300)],
        "tags": [[0.5] * (n % 3) for n in range(300)],
        "at": [{"x": n % 5} for n in range(300)],
    }
)


def saved(new=pa.ipc.new_file, table=TABLE, **options):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=40)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "shards"),
    [
        ("t.arrow", saved(), 3),
        ("T.FEATHER", saved(compression="zstd"), 3),
        ("no suffix", saved(compression="lz4"), 3),
        ("t.arrow.gz", gzip.compress(saved()), 1),
        ("stream.arrow", saved(pa.ipc.new_stream), 1),
        ("two.arrows", b"".join(saved(pa.ipc.new_stream, t) for t in (TABLE[:99], TABLE[99:])), 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_gives_parquets_records_and_row_numbers(
    tmp_path, build_table, name, content, shards
):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    (tmp_path / name).write_bytes(content)
    options = {"feature": ["*", "code:int"], "target": "kind"}
    expected = build_table(tmp_path / "t.parquet", "parquet", **options)
    dataset = build_table(tmp_path / name, workers=3, **options)
    assert raw_records(tmp_path / "out", "") == raw_records(tmp_path / "parquet", "")
    assert (dataset.columns, len(dataset.shards)) == (expected.columns, shards)
    assert [line["row"] for line in listed(tmp_path / "out" / "rejects.jsonl")] == [251]
    build_table(tmp_path / name, "head", workers=2, limit=95)
    assert [row["n"] for row in shardwright.records(tmp_path / "head")] == list(range(95))


def test_what_pandas_saves(tmp_path, build_table):
    pd.DataFrame({"x": [1.5, None], "name": ["a", "b"]}).to_feather(tmp_path / "t.feather")
    build_table(tmp_path / "t.feather")
    assert list(shardwright.records(tmp_path / "out")) == [
        {"name": b"a", "x": 1.5},
        {"name": b"b", "x": None},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved()[:-20], "cannot be read as Arrow"),
        (saved(pa.ipc.new_stream)[:-200], "cannot be read as Arrow"),
        (saved(pa.ipc.new_stream) + b"more", "cannot be read as Arrow"),
        (b"", "cannot be read as Arrow"),
        (b"a,b\n1,2\n", "cannot be read as Arrow"),
        (b"FEA1" + bytes(40), "version 1"),
        (saved(table=TABLE.slice(0, 0)), "there are no documents"),
    ],
    ids=["cut file", "cut stream", "more", "empty", "csv", "old", "no rows"],
)
def test_a_file_without_rows_is_named(tmp_path, build_table, content, message):
    (tmp_path / "t.arrow").write_bytes(content)
    with pytest.raises(ShardwrightError, match=rf"t\.arrow: .*{message}"):
        build_table(tmp_path / "t.arrow", workers=2)


def test_a_folder_that_the_first_release_read_gives_the_same_dataset(tmp_path, build_table):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.feather").write_bytes(saved())
    assert build_table(folder, "alone").records == 300
    (folder / "b.csv").write_text("n\n1\n")
    dataset = build_table(folder, "beside")
    assert dataset.records == 1 and "a.feather: left out" in dataset.warnings[0]
    assert build_table(folder / "*", "named").records == 301
    both = build_table([folder, folder / "a.feather"], "both")
    assert both.records == 301 and not any("left out, as" in line for line in both.warnings)
