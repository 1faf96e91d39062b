"""``standardize`` and ``vocabulary``: `load`, `open` and `Preprocessor` agree with NumPy."""

import json
import math
import pickle
import shutil

import numpy as np
import pytest

import shardwright
from pipelines import runners, table
from shardwright import Preprocessor, ShardwrightError
from tests.helpers import InProcessRunner, product, write_dump
from tests.loading.test_ids import batches, plain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BOTH = {"standardize": True, "vocabulary": True}
TIME = 1_700_000_000_000  # Float32 cannot tell this from a minute later.
ALIKE = {"same": 0.1, "never": None, "unsaid": None}
TRAIN = [
    {"age": 20, "time": TIME, "port": "S", "pair": [1.0, math.inf], "tags": ["a"], "y": 1},
    {"age": None, "time": TIME + 1, "port": "é", "pair": [3.0, math.nan], "tags": [], "y": 0},
    {"age": 50, "time": TIME + 5, "port": "S", "pair": [5.0, 9.0], "tags": ["b", "b"], "y": 1},
    {"age": 35, "time": TIME + 2, "port": "C", "pair": [2.0, 4.0], "tags": ["a", "b"], "y": 0},
]
TRAIN = [row | ALIKE for row in TRAIN]
TEST = [
    {"age": 80, "time": None, "port": "Q", "pair": [8.0], "tags": ["new", "a"]},
    {"age": None, "time": TIME - 3, "port": None, "pair": [4.0, 6.0, 7.0], "tags": ["b"]},
]
TEST = [row | {"same": 2.1, "never": 3.0, "unsaid": "x"} for row in TEST]


def scores(values, seen):
    """Zero for None."""
    seen = np.array(seen, np.float64)
    found = (np.array(values, np.float64) - seen.mean()) / seen.std()
    return np.nan_to_num(found, posinf=0).astype(np.float32).tolist()


def wanted(ages, times, pairs):
    return {
        "age": scores(ages, [20, 50, 35]),
        "time": scores(times, [row["time"] for row in TRAIN]),
        "pair": scores(pairs, [1, 3, 5, 9, 2, 4]),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encodings")
    typed = ["*", "never:float", "unsaid:text"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runners, "pick", lambda *_: InProcessRunner())
        for name, rows, options in (
            ("train", TRAIN, {"target": "y", "feature": typed}),
            ("test", TEST, {"schema_from": folder / "train"}),
        ):
            table.run(table.TableSettings(inputs=rows, output=folder / name, **options))
    return folder


def test_the_training_set_is_standardized_and_indexed(folder):
    (loaded, labels), (opened, _) = batches(folder / "train", supervised=True, **BOTH)
    columns = ([row[name] for row in TRAIN] for name in ("age", "time", "pair"))
    expected = wanted(*columns) | {"port": [1, 3, 1, 2], "age_present": [True, False, True, True]}
    expected |= dict.fromkeys(["same", "never", "unsaid"], [0] * 4)
    assert expected.items() <= loaded.items() and expected.items() <= opened.items()
    assert loaded["tags"] == [[2], [], [1, 1], [2, 1]]
    assert opened["tags"] == [[2, 0], [0, 0], [1, 1], [2, 1]]
    assert labels == [1, 0, 1, 0]


def test_a_test_set_goes_by_its_training_set(folder):
    loaded, opened = batches(folder / "test", **BOTH)
    expected = wanted([80, None], [None, TIME - 3], [[8, None], [4, 6]])
    expected |= {"port": [0, 0], "never": [0, 0], "unsaid": [0, 0], "age_present": [True, False]}
    assert expected.items() <= loaded.items() and expected.items() <= opened.items()
    assert loaded["same"] == opened["same"] == pytest.approx([2, 2])
    assert loaded["tags"] == [[0, 2], [1]]
    inputs, _ = shardwright.load(folder / "train", **BOTH).element_spec
    assert shardwright.load(folder / "test", **BOTH).element_spec == inputs


def test_items_survive_a_pickle_and_a_batch_of_gaps_has_the_new_types(folder):
    data = pickle.loads(pickle.dumps(shardwright.open(folder / "test", **BOTH)))
    assert (data[0]["age"], data[1]["age"]) == (*scores([80], [20, 50, 35]), None)
    batch = data.collate([data[1]])
    assert (batch["age"].dtype, batch["port"].dtype) == (np.float32, np.int64)


def test_a_saved_preprocessor_gives_raw_rows_what_load_gives(folder, tmp_path):
    shutil.copytree(folder / "train", tmp_path / "gone")
    Preprocessor.of(tmp_path / "gone").save(tmp_path / "saved.json")
    shutil.rmtree(tmp_path / "gone")
    prepare = Preprocessor.load(tmp_path / "saved.json")
    train = shardwright.load(folder / "train", **BOTH).map(lambda inputs, _: inputs)
    loaded = [*train, *shardwright.load(folder / "test", **BOTH)]
    stored = [*shardwright.records(folder / "train"), *shardwright.records(folder / "test")]
    for raw, record, element in zip([*TRAIN, *TEST], stored, loaded, strict=True):
        assert plain(prepare(raw)) == plain(prepare(record)) == plain(element)
        assert all(
            value.dtype == element[name].numpy().dtype for name, value in prepare(raw).items()
        )
    assert (prepare.means["age"], prepare.deviations["age"]) == (35, np.std([20, 50, 35]))
    assert math.isnan(prepare.means["never"]) and prepare.deviations["same"] == 1
    assert prepare.vocabularies["port"] == [None, "S", "C", "é"]
    assert prepare.vocabulary_sizes == {"port": 4, "tags": 3, "unsaid": 1}
    assert prepare(TRAIN[0] | {"port": b"\xe9"})["port"] == 0
    assert json.loads((tmp_path / "saved.json").read_text())["means"]["never"] is None


def test_the_preprocessor_refuses_what_it_cannot_read(folder, tmp_path):
    prepare = Preprocessor.of(folder / "train")
    with pytest.raises(ShardwrightError, match="age is 'old', and the model was trained on whole"):
        prepare(TRAIN[0] | {"age": "old"})
    with pytest.raises(ShardwrightError, match="the row has no port"):
        prepare({name: value for name, value in TRAIN[0].items() if name != "port"})
    with pytest.raises(ShardwrightError, match="is not from Preprocessor"):
        Preprocessor.load(folder / "train" / "manifest.json")
    with pytest.raises(ShardwrightError, match="No such file"):
        Preprocessor.load(tmp_path / "absent.json")


def test_columns_can_be_named(folder):
    path = folder / "train"
    for inputs, ids in batches(path, standardize=["age"], vocabulary="tags", ids="time"):
        assert inputs["age"] == scores([20, None, 50, 35], [20, 50, 35])
        assert (inputs["pair"][2], inputs["tags"][2], ids[0]) == ([5, 9], [1, 1], TIME)
    assert shardwright.open(path, ids="time", **BOTH)[0][1] == TIME
    for options, message in [
        ({"standardize": ["ages"]}, "no column 'ages'. Did you mean age?"),
        ({"standardize": ["port"]}, "port holds text. Leave it out of standardize"),
        ({"vocabulary": ["age"]}, "age holds numbers"),
        ({"standardize": ["y"]}, "y is the label"),
        ({"standardize": ["time"], "ids": "time"}, "time is none of the model's inputs"),
        ({"vocabulary": 100}, "Pass True, or a list"),
    ]:
        with pytest.raises(ShardwrightError, match=message):
            shardwright.open(path, **options)


def test_every_split_goes_by_train_and_names_that_come_once_are_unknown(tmp_path, build_table):
    rows = [{"x": n * n, "name": f"n{max(n, 20)}", "raw": bytes([n])} for n in range(200)]
    build_table(rows, split="train=80,val=20", feature=["*", "raw:binary"])
    path = tmp_path / "out"
    train, val = (list(shardwright.records(path, split)) for split in ("train", "val"))
    with pytest.warns(UserWarning, match="raw are not all UTF-8, so they stay bytes"):
        items = list(shardwright.open(path, "val", **BOTH))
    expected = scores([row["x"] for row in val], [row["x"] for row in train])
    assert [item["x"] for item in items] == expected
    assert [item["name"] for item in items] == [int(row["name"] == b"n20") for row in val]
    assert [item["raw"] for item in items] == [row["raw"] for row in val]
    with pytest.raises(ShardwrightError, match="no vocabulary"):
        shardwright.open(path, "val", vocabulary=["raw"])


def test_pictures_their_sizes_and_their_labels_stay(tmp_path, build):
    products = [product(n, price=float(n)) for n in (1, 3)]
    build(write_dump(tmp_path / "a.bson", products), feature=["category_id", "price"])
    stored = list(shardwright.records(tmp_path / "out"))
    expected = [stored[0] | {"price": -1}, stored[1] | {"price": 1}]
    assert list(shardwright.open(tmp_path / "out", **BOTH)) == expected
