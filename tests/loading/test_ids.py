"""``ids=``: what tells a prediction's record comes beside the inputs, in `load` and in `open`."""

import numpy as np
import pytest
import tensorflow as tf

import shardwright
from pipelines import detection
from shardwright import ShardwrightError
from tests.detection.conftest import HEADER, write
from tests.helpers import product, write_dump

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRAIN = [
    {"key": 7, "age": 30, "tags": [1], "y": 1},
    {"key": 8, "tags": [2, 3], "y": 0},
]


def plain(batch):
    """Tensors and arrays as lists, in the same dicts and tuples."""
    if isinstance(batch, dict):
        return {name: plain(value) for name, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(plain, batch))
    return batch.to_list() if isinstance(batch, tf.RaggedTensor) else np.asarray(batch).tolist()


def batches(path, **options):
    """All records as one batch: from `load`, and from `open`."""
    data = shardwright.open(path, **options)
    [loaded] = shardwright.load(path, batch_size=len(data), **options)
    return plain(loaded), plain(data.collate(list(data)))


def test_a_named_column_of_a_table_comes_beside_the_inputs(tmp_path, build_table):
    build_table(TRAIN, target="y")
    path, inputs = tmp_path / "out", {"age": [30, 0], "age_present": [True, False]}
    loaded = {**inputs, "tags": [[1], [2, 3]]}
    opened = {**inputs, "tags": [[1, 0], [2, 3]], "tags_length": [1, 2]}
    assert batches(path, ids="key") == ((loaded, [7, 8]), (opened, [7, 8]))
    both = batches(path, ids="key", supervised=True)
    assert both == (((loaded, [1, 0]), [7, 8]), ((opened, [1, 0]), [7, 8]))
    single = {"age": 30, "age_present": True, "tags": [1]}
    assert plain(next(iter(shardwright.load(path, ids="key", supervised=True)))) == ((single, 1), 7)
    assert shardwright.open(path, ids="key", columns=["age", "y"])[1] == ({"age": None}, 8)

    with pytest.warns(UserWarning, match="1 row has no age, and the id of each is 0"):
        for features, ids in batches(path, ids="age"):
            assert ids == [30, 0] and "age_present" not in features
    for options, message in [
        ({"ids": True}, 'built without --id. Name the column: ids="NAME"'),
        ({"ids": "keys"}, "no column 'keys'. Did you mean key?"),
        ({"ids": ["key"]}, "the name of one column"),
        ({"ids": "y"}, "y is the label"),
        ({"ids": "tags"}, "tags holds lists"),
        ({"ids": "key", "class_index": True}, "Add supervised=True"),
    ]:
        for read in shardwright.load, shardwright.open:
            with pytest.raises(ShardwrightError, match=message):
                read(path, **options)


def test_pictures_come_with_their_ids(tmp_path, build):
    products = [product(5, 2), product(6)]
    build(write_dump(tmp_path / "a.bson", products))
    path, stored = tmp_path / "out", [each["picture"] for p in products for each in p["imgs"]]
    for pictures, ids in batches(path, ids="product_id"):
        assert (np.shape(pictures), ids) == ((3, 16, 24, 3), [5, 5, 6])
    for batch in batches(path, ids="product_id", supervised=True, decode=False):
        assert batch == ((stored, [1, 1, 0]), [5, 5, 6])
    pixels, identifier = next(iter(shardwright.load(path, ids="product_id", size=(4, 4))))
    assert (pixels.shape, identifier) == ((4, 4, 3), 5)


def test_boxes_come_with_their_ids(tmp_path, runner):
    boxes = ["a.jpg,100,50,cat,0,0,50,25", "b.jpg,100,50,cat,0,0,9,9", "b.jpg,100,50,dog,0,0,9,9"]
    write(tmp_path / "in", {"a.jpg": None, "b.jpg": None, "a.csv": "\n".join([HEADER, *boxes])})
    path, names = tmp_path / "out", [b"a.jpg", b"b.jpg"]
    detection.run(detection.DetectionSettings(inputs=[tmp_path / "in" / "a.csv"], output=path))
    for decode in True, False:
        options = {"ids": "image/source_id", "supervised": True, "decode": decode}
        for (_, targets), ids in batches(path, **options):
            assert (targets["classes"], ids) == ([[1, -1], [1, 2]], names)
    for pictures, ids in batches(path, ids="image/source_id"):
        assert (np.shape(pictures), ids) == ((2, 50, 100, 3), names)


@pytest.mark.parametrize("parent", [{"id": "key"}, {"drop": ["key"]}])
def test_the_id_of_a_build_is_no_input_of_a_training_set_or_its_test_set(
    tmp_path, build_table, parent
):
    build_table(TRAIN, "train", target="y", **parent)
    own, identifier = ({}, 9) if "id" in parent else ({"id": "key"}, b"9")
    build_table([{"key": 9, "age": 31, "tags": [2]}], "test", schema_from=tmp_path / "train", **own)
    options = {"standardize": True, "vocabulary": True}
    inputs, _ = shardwright.load(tmp_path / "train", **options).element_spec
    assert sorted(inputs) == ["age", "age_present", "tags"]
    assert "key" not in shardwright.open(tmp_path / "train", supervised=True)[0][0]

    path, expected = tmp_path / "test", {"age": [1], "age_present": [True], "tags": [[0]]}
    opened = expected | {"tags_length": [1]}
    assert batches(path, **options) == (expected, opened)
    with_ids = batches(path, ids=True, **options)
    assert with_ids == ((expected, [identifier]), (opened, [identifier]))
    data = shardwright.open(path, columns=["key"], **options)
    assert plain(data.collate([data[0]])) == {"key": [identifier]}
    assert shardwright.Preprocessor.of(path)({"key": 9, "tags": [2]}).keys() == inputs.keys()
