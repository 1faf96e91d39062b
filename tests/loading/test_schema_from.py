import shutil

import pytest

import shardwright
from tests.loading.test_labels import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRAIN = [
    {"age": 30, "fare": 1.5, "pair": [1, 2], "tags": ["a"], "port": "S", "y": 1},
    {"fare": 2.5, "pair": [3, 4], "tags": ["a", "b"], "port": "C", "y": 0},
]


@pytest.fixture
def table(tmp_path, build_table):
    def build(name, given, parent=None, **options):
        path = write_rows(tmp_path / f"{name}.jsonl", given)
        return build_table(path, name, schema_from=parent and tmp_path / parent, **options)

    return build


def batch(path):
    [(features, labels)] = shardwright.load(path, batch_size=9)
    return {name: value.numpy().tolist() for name, value in features.items()}, labels.numpy()


def test_a_test_set_and_its_own_child_have_the_inputs_of_the_training_set(tmp_path, table):
    table("train", TRAIN, target="y")
    wanted, _ = shardwright.load(tmp_path / "train", batch_size=2).element_spec
    assert sorted(wanted) == ["age", "age_present", "fare", "pair", "port", "tags"]
    whole = {"age": 4, "fare": 1.0, "pair": [5, 6], "tags": ["c"], "port": "S"}
    assert not table("test", [whole], "train").warnings
    shutil.rmtree(tmp_path / "train")
    table("later", [{"fare": 2.0}], "test")
    shutil.move(tmp_path / "test", tmp_path / "moved")
    for name, has_age in ("moved", True), ("later", False):
        loaded = shardwright.load(tmp_path / name, batch_size=2)
        assert loaded.element_spec == wanted
        assert next(iter(loaded))["age_present"].numpy().tolist() == [has_age]


def test_what_does_not_fit_the_parents_inputs_is_warned_of(tmp_path, table):
    table("train", TRAIN, target="y")
    given = [{**TRAIN[0], "fare": None, "pair": [7]}, {**TRAIN[0], "pair": [7, 8, 9], "y": None}]
    _, gaps, lists = table("val", given, "train", target="y").warnings
    assert "fare (1 row)" in gaps and "pair (to 2)" in lists
    with pytest.warns(UserWarning, match="fare"):
        spec = shardwright.load(tmp_path / "val").element_spec
    assert spec == shardwright.load(tmp_path / "train").element_spec
    features, labels = batch(tmp_path / "val")
    assert (features["fare"], features["pair"]) == ([0, 1.5], [[7, 0], [7, 8]])
    assert labels.tolist() == [1, -1]
    assert [row["pair"] for row in shardwright.records(tmp_path / "val")] == [[7], [7, 8, 9]]


def test_a_missing_label_is_none_of_the_parents_labels(tmp_path, table):
    table("train", [{"x": 1, "y": -1}, {"x": 2, "y": 1}, {"x": 3}], target="y")
    table("val", [{"x": 1, "y": 1}, {"x": 2}], "train", target="y")
    assert batch(tmp_path / "val")[1].tolist() == [1, -2]
    table("test", [{"x": 1}], "train")
    wanted, _ = shardwright.load(tmp_path / "train").element_spec
    assert shardwright.load(tmp_path / "test").element_spec == wanted


def test_a_nightly_table_keeps_its_masks_and_gains_those_that_it_needs(tmp_path, rebuild):
    recipe = ['pipeline = "table"', 'inputs = ["a.jsonl"]', 'output = "out"', 'target = "y"']
    write_rows(tmp_path / "a.jsonl", TRAIN)
    rebuild(*recipe)
    write_rows(tmp_path / "a.jsonl", [TRAIN[0], {**TRAIN[0], "fare": None, "pair": [7], "y": 0}])
    outcome = rebuild(*recipe)
    assert (outcome.status, outcome.warnings) == ("published", [])
    [(features, _)] = shardwright.load(tmp_path / "out", batch_size=2)
    assert features["age_present"].numpy().tolist() == [True, True]
    assert features["fare_present"].numpy().tolist() == [True, False]
    assert features["pair"].to_list() == [[1, 2], [7]]
