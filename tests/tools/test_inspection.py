import pytest
import tensorflow as tf

from shardwright.core import example
from shardwright.tfrecord import framing
from shardwright.tools import summaries
from shardwright.tools.inspection import inspect
from tests.helpers import DATA, needs_data


def test_a_dataset_is_described_from_its_manifest(tmp_path, dump, build):
    build(dump, workers=2)
    report = inspect(str(tmp_path / "out"), first=2)
    assert (report["records"], len(report["files"]), report["compression"]) == (60, 2, "zlib")
    assert report["features"]["width"] == {
        "picture": False,
        "type": "int64",
        "shape": [],
        "present": 60,
        "missing": 0,
        "range": (24, 24),
    }
    assert [record["product_id"] for record in report["first_records"]] == [0, 1]
    assert report["first_records"][0]["img_raw"].startswith("<JPEG, ")


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("tfrecords/*.tfrecord*")), ids=lambda p: p.name)
def test_files_that_others_wrote_read_as_in_tensorflow(tmp_path, path):
    gzipped = path.suffix == ".gz"
    records = list(tf.data.TFRecordDataset(str(path), "GZIP" * gzipped).as_numpy_iterator())
    first = tf.train.SequenceExample.FromString(records[0])
    (tmp_path / "no-suffix").write_bytes(path.read_bytes())
    report = inspect(str(tmp_path / "no-suffix"), first=1)
    assert (report["records"], report["compression"]) == (
        len(records),
        "gzip" if gzipped else "none",
    )
    assert set(report["first_records"][0]) == {
        *first.context.feature,
        *first.feature_lists.feature_list,
    }
    assert f"{len(records):,} records" in summaries.of_inspection(report)


def test_shapes_gaps_and_records_that_are_no_examples(tmp_path):
    rows = [{"a": 0.1, "b": [1, 2], "c": ["x"]}, {"b": [3, 4], "c": ["y", "z"]}]
    records = [*map(example.encode, rows), b"plain text"]
    (tmp_path / "f").write_bytes(framing.frames(records))
    report = inspect(str(tmp_path / "f"), first=9)
    assert report["features"] == {
        "a": {"type": "float", "shape": [], "missing": 2},
        "b": {"type": "int64", "shape": [2], "missing": 1},
        "c": {"type": "bytes", "shape": [None], "missing": 1},
    }
    assert report["first_records"][0] == {"a": 0.1, "b": [1, 2], "c": "x"}
    assert "no tf.train.Example" in report["first_records"][2]


def test_text_in_a_record_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "f").write_bytes(framing.frames([example.encode({"\x1b[2J": "<\x1b[31m bytes>"})]))
    assert "\x1b" not in summaries.of_inspection(inspect(str(tmp_path / "f"), first=1))
