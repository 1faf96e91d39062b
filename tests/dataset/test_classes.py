import pytest

import shardwright
from shardwright import ShardwrightError
from shardwright.dataset import class_lists
from shardwright.storage import Storage
from tests.helpers import DATA, listed, needs_data, product, write_dump

NAMES = "category_id,group,name\n1002,toys,other\n5,toys,ball\n1000,tools,other\n"


def read(tmp_path, content):
    (tmp_path / "c.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return class_lists.read(str(tmp_path / "c.csv"), "category_id", Storage())


def test_the_manifest_counts_each_class(dump, build):
    classes = build(dump, workers=3).classes
    assert (classes.values, classes.counts) == ([1000, 1001, 1002], {"train": [21, 20, 19]})


def test_a_file_fixes_the_indexes_and_rejects_other_labels(tmp_path, dump, build):
    read(tmp_path, NAMES)
    build(dump, classes=tmp_path / "c.csv", max_rejects="50%")
    classes = shardwright.classes(tmp_path / "out")
    assert (classes.values, classes.counts) == ([1002, 5, 1000], {"train": [19, 0, 21]})
    assert (classes.names, classes.index(1000)) == (["other", "ball", "other"], 2)
    assert (classes.levels["group"].index, classes.levels["name"].index) == ([0, 0, 1], [0, 1, 2])
    rejects = listed(tmp_path / "out" / "rejects.jsonl")
    assert len(rejects) == 20 and rejects[0]["id"] == 1
    assert rejects[0]["reason"].startswith("category_id 1001 is not in ")

    for level, indexes in (True, [2, 0, 2, 2]), ("group", [1, 0, 1, 1]):
        loaded = shardwright.load(tmp_path / "out", supervised=True, class_index=level).take(4)
        assert [index for _, index in loaded.as_numpy_iterator()] == indexes


def test_a_footer_does_not_pass_for_a_class_in_silence(tmp_path, dump, build):
    read(tmp_path, "category_id\n1000\n1001\n1002\nTotal: 3\n")
    [warning] = build(dump, classes=tmp_path / "c.csv").warnings
    assert warning == "category_id holds whole numbers, but its classes include 'Total: 3'"


def test_a_test_set_takes_the_training_sets_classes(tmp_path, dump, build):
    build(dump, output=tmp_path / "train")
    for documents, counts in ([product(2)], [0, 0, 1]), ([product(2, category_id=None)], [0, 0, 0]):
        path = write_dump(tmp_path / "test.bson", documents)
        classes = build(path, classes=tmp_path / "train", overwrite=True).classes
        assert (classes.values, classes.counts["train"]) == ([1000, 1001, 1002], counts)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + NAMES.replace(",", ";").replace("\n", "\r\n"),
        "Our classes, 2026\n\n" + NAMES.replace(",", "\t") + "\t\t\n",
        NAMES.replace(",", " , ").replace("category_id", "Category_ID").replace("\n5", "\n\n5"),
        NAMES.replace(",to", ".0,to"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, NAMES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1000,a\n1001,b\n", "no column is named category_id"),
        (NAMES + "5,a,b\n", "lines 3 and 5 both have category_id 5"),
        (NAMES + "6,a,b,c\n", "line 5 has more cells"),
        (NAMES + ",a,b\n", "line 5 has no category_id"),
        (NAMES + '6,"a,b\n7,c,d\n', "unexpected end of data"),
        ("category_id\n", "it has 0 classes"),
        (NAMES.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    with pytest.raises(ShardwrightError, match=message):
        read(tmp_path, content)


@needs_data
def test_cdiscounts_levels_are_keyed_by_path():
    import pandas

    path = DATA / "cdiscount" / "category_names.csv"
    classes, frame = class_lists.read(str(path), "category_id", Storage()), pandas.read_csv(path)
    assert classes.values == frame["category_id"].astype(str).tolist()
    groups = frame.groupby(["category_level1", "category_level2"], sort=False).ngroup()
    assert classes.levels["category_level2"].index == groups.tolist()


def test_past_the_limit_a_target_has_no_classes(dump, build, monkeypatch):
    monkeypatch.setattr("shardwright.dataset.classes.MAX_CLASSES", 39)
    dataset = build(dump, target="product_id", workers=2)
    assert (dataset.records, dataset.classes) == (60, None)
    assert dataset.warnings == ["product_id has over 39 values, so it has no classes"]
