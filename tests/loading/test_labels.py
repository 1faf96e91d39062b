import json
import math

import numpy as np
import pytest

import shardwright
from shardwright.core.errors import UsageError
from shardwright.tools import summaries
from tests.helpers import product, rows, run_bare, write_dump
from transforms import MapRows, Read, WriteDataset


def write_rows(path, given):
    path.write_text("".join(json.dumps(row) + "\n" for row in given))
    return path


def labelled(tmp_path, labels):
    return write_rows(tmp_path / "a.jsonl", [{"x": x, "y": y} for x, y in enumerate(labels)])


@pytest.mark.parametrize(
    ("labels", "wanted"),
    [
        ([1, None, 0], [1, -1, 0]),
        ([1, None, -1], [1, -2, -1]),
        ([True, None, False], [1, -1, 0]),
        ([0.5, None, 0.0], [0.5, math.nan, 0]),
        (["cat", None, "dog"], [b"cat", b"", b"dog"]),
        ([[0, 1], None, [1, 0]], [[0, 1], [-1, -1], [1, 0]]),
    ],
)
def test_a_missing_label_is_no_label_and_both_ends_warn(tmp_path, build_table, labels, wanted):
    dataset = build_table(labelled(tmp_path, labels), target="y")
    assert dataset.warnings == ["1 row has no y. To leave such rows out, pass --drop-unlabelled."]
    with pytest.warns(UserWarning, match="1 row has no y.*--drop-unlabelled"):
        [(features, found)] = shardwright.load(tmp_path / "out", batch_size=3)
    np.testing.assert_equal(found.numpy().tolist(), wanted)
    assert features["y_present"].numpy().tolist() == [True, False, True]


@pytest.mark.filterwarnings("ignore:.*no category_id")
@pytest.mark.parametrize(("class_index", "label"), [(True, 0), (False, 7)])
def test_pictures_without_a_label_keep_the_shares_even(tmp_path, build, class_index, label):
    documents = [product(n, category_id=7 if n > 3 else None) for n in range(6)]
    build(write_dump(tmp_path / "a.bson", documents))
    options = {"supervised": True, "class_index": class_index, "shuffle": True, "hosts": 2}
    shares = [shardwright.load(tmp_path / "out", host=host, **options) for host in range(2)]
    assert [sorted(int(y) for _, y in share) for share in shares] == [[-1] * 3, [-1, label, label]]
    assert list(map(len, shares)) == [3, 3]


@pytest.mark.parametrize("labels", [[0, None, 2, None], [[], None, [0.5], None]])
def test_the_flag_drops_and_counts_a_tables_rows(tmp_path, build_table, labels):
    given = labelled(tmp_path, labels)
    dataset = build_table(given, target="y", drop_unlabelled=True, dedupe=True, max_rejects=0)
    assert "2 rows without a label, left out" in summaries.of_build(dataset, "out", 1)
    assert not dataset.warnings
    loaded = [
        (list(x), int(x["x"]), y.numpy().tolist()) for x, y in shardwright.load(tmp_path / "out")
    ]
    assert loaded == [(["x"], 0, labels[0]), (["x"], 2, labels[2])]


def test_the_flag_moves_no_picture_to_another_split(tmp_path, build):
    documents = [product(n, 2, category_id=n % 3 or None) for n in range(12)]
    dump, options = write_dump(tmp_path / "a.bson", documents), {"split": "train=50,val=50"}
    assert build(dump, **options).warnings[-1].startswith("8 rows have no category_id.")
    dataset = build(dump, output=tmp_path / "less", drop_unlabelled=True, workers=2, **options)
    assert dataset.statistics["unlabelled"] == 8
    for split in "train", "val":
        kept = [row for row in rows(tmp_path / "out", split=split) if "category_id" in row]
        assert kept and rows(tmp_path / "less", split=split) == kept


def test_the_flag_knows_the_gaps_that_a_users_step_makes(tmp_path):
    def relabel(row):
        return {"x": row["x"], "of": {"y": [0.0, math.nan, None, np.float32(2)][row["x"]]}}

    write = WriteDataset(tmp_path / "out", target="of.y", drop_unlabelled=True)
    run_bare(Read(labelled(tmp_path, [0] * 4)) | MapRows(relabel) | write, tmp_path / "out")
    assert rows(tmp_path / "out", "") == [{"x": 0, "of.y": 0}, {"x": 3, "of.y": 2}]


def test_a_recipe_takes_the_flag_and_reuse_keeps_the_count(tmp_path, rebuild):
    recipe = ['pipeline = "table"', 'inputs = ["*.jsonl"]', 'output = "out"', 'target = "y"']
    labelled(tmp_path, [0, None, 1])
    assert rebuild(*recipe).records == 3
    assert rebuild(*recipe, "drop_unlabelled = true", force=True).records == 2
    write_rows(tmp_path / "b.jsonl", [{"x": 5}, {"x": 6, "y": 1}])
    outcome = rebuild(*recipe, "drop_unlabelled = true")
    assert (outcome.reused, outcome.records, outcome.statistics["unlabelled"]) == (1, 3, 2)


def test_the_flag_needs_a_target_and_some_label(tmp_path, build, build_table):
    with pytest.raises(UsageError, match="--drop-unlabelled needs --target"):
        build_table(labelled(tmp_path, [1]), drop_unlabelled=True)
    dump = write_dump(tmp_path / "a.bson", [product(0, category_id=None)])
    with pytest.raises(shardwright.ShardwrightError, match="--drop-unlabelled left out 1 row"):
        build(dump, drop_unlabelled=True)
