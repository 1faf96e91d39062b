"""Feeds that break without failing a build."""

import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.core.chunk import InputFile
from shardwright.nightly import feeds
from shardwright.sources.source import ReadOptions
from shardwright.storage import Storage
from tests.helpers import product, write_dump
from tests.nightly.test_rebuild import IMAGES, TABLE, put

SPLIT = 'split = "train=50,val=50"'


def table(count, first=0, unlabelled=0, key="id"):
    rows = (f"{n},{'' if n - first < unlabelled else n % 2}\n" for n in range(first, first + count))
    return f"{key},y\n" + "".join(rows)


def test_a_folder_without_its_marker_and_an_empty_dump_are_named_every_night(tmp_path, rebuild):
    lines = 'pipeline = "images"', 'output = "root"', 'newest_folder = "dumps/*"'
    for day in 8, 9, 10:
        put(tmp_path, f"day-{day}/a", range(3))
    empty = put(tmp_path, "day-9/b", [])
    (tmp_path / "dumps/day-9/_SUCCESS").touch()
    (tmp_path / "dumps/notes.txt").touch()
    for status, orders in ("planned", {"plan": True}), ("published", {}), ("unchanged", {}):
        outcome = rebuild(*lines, **orders)
        newer, without = outcome.warnings
        assert outcome.status == status and without.startswith(f"{empty} is empty")
        assert newer.startswith(f"{tmp_path}/dumps/day-10 is newer but has no _SUCCESS")
    assert not rebuild(*lines, plan=True, inputs=[str(tmp_path / "dumps/day-8")]).warnings
    for path in tmp_path.glob("dumps/day-9/*"):
        os.utime(path, (0, 0))
    stale = rebuild(*lines, "[gates]", 'max_age = "1d"')
    assert (stale.status, stale.warnings) == ("gated", [newer])


def test_inputs_without_rows_are_found_in_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "_FILLED_FILES_TRIED", 2)
    empty = {"a.csv": b"x,y\n", "a.json": b"[]", "a.jsonl": b"\n", "a.bson.gz": gzip.compress(b"")}
    filled = {f"{n}.csv": b"x,y\n1,2\n" for n in range(5)} | {"b.jsonl": b"{", "b.parquet": b"?"}
    for name, content in (empty | filled).items():
        (tmp_path / name).write_bytes(content)
    pq.write_table(pa.table({"x": pa.array([], pa.int64())}), tmp_path / "a.parquet")
    files = [InputFile(str(path), path.stat().st_size) for path in tmp_path.iterdir()]
    found = feeds._empty(files, feeds.Reader(ReadOptions(True, None), Storage().open))
    assert set(map(os.path.basename, found)) == {*empty, "a.parquet"}


def test_a_table_without_a_split_key(tmp_path, rebuild):
    (tmp_path / "a.csv").write_text(table(40))
    for status in "published", "unchanged":
        outcome = rebuild(*TABLE, SPLIT)
        assert outcome.status == status and "has no split key" in outcome.warnings[0]


def test_a_split_key_that_goes_missing(tmp_path, rebuild):
    lines = *TABLE, SPLIT, 'split_key = "id"'
    (tmp_path / "a.csv").write_text(table(40))
    assert not rebuild(*lines).warnings
    (tmp_path / "b.csv").write_text("y\n0\n1\n")
    for status in "published", "unchanged":
        outcome = rebuild(*lines)
        [warning] = outcome.warnings
        assert outcome.status == status and warning.startswith("2 rows have no id, the split key")


def test_a_dropped_id_is_still_a_split_key(tmp_path, build_table):
    (tmp_path / "a.csv").write_text(table(40, key="_id"))
    dataset = build_table([tmp_path / "a.csv"], split="a=50,b=50", drop=["_id"])
    assert not feeds.of_split_key(dataset)


def test_a_table_that_loses_its_labels(tmp_path, rebuild):
    (tmp_path / "a.csv").write_text(table(100, unlabelled=10))
    assert rebuild(*TABLE).status == "published"
    (tmp_path / "a.csv").write_text(table(100, unlabelled=80))
    outcome = rebuild(*TABLE)
    assert "y is missing in 80 of 100 records, a rise from 10.0% to 80.0%" in outcome.error
    assert rebuild(*TABLE, "[gates]", "max_unlabelled_rise = false").status == "published"


def test_a_dump_whose_label_field_was_renamed(tmp_path, rebuild):
    put(tmp_path, "a", range(30))
    rebuild(*IMAGES)
    renamed = [product(n, category=1000) for n in range(30, 33)]
    for document in renamed:
        del document["category_id"]
    write_dump(tmp_path / "dumps/b.bson", renamed)
    for lines in [], ["drop_unlabelled = true"]:
        outcome = rebuild(*IMAGES, *lines)
        assert outcome.exit_code == 3 and "category_id is missing in 3 of 33" in outcome.error
