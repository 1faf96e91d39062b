import pickle

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from shardwright.core import example, example_reading
from shardwright.steps import row_encoder
from tests.helpers import parse

kinds = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(width=32, allow_nan=False),
    st.binary(max_size=300),
]
values = st.one_of(*kinds, *(st.lists(kind, min_size=1, max_size=4) for kind in kinds))


@given(st.dictionaries(st.text(max_size=6), values, max_size=6))
def test_tensorflow_parses_what_was_given_and_so_do_we(features):
    record = example.encode(features)
    lists = {name: v if isinstance(v, list) else [v] for name, v in features.items()}
    assert parse(record) == lists
    assert {name: f.values for name, f in example_reading.decode(record).items()} == lists
    assert example.encode(dict(reversed(features.items()))) == record


@pytest.mark.parametrize("size", [0, 1, *range(105, 130), *range(16355, 16390), 3_000_000])
def test_bytes_equal_protobufs_where_a_length_gains_a_digit(size):
    feature = tf.train.Feature(bytes_list=tf.train.BytesList(value=[bytes(size)]))
    theirs = tf.train.Example(features=tf.train.Features(feature={"img_raw": feature}))
    assert example.encode({"img_raw": bytes(size)}) == theirs.SerializeToString()


def test_the_bytes_of_a_record_never_change():
    assert example.encode({"b": b"x", "a": -1}).hex() == (
        "0a210a130a0161120e1a0c0a0affffffffffffffffff010a0a0a016212050a030a0178"
    )


def test_text_booleans_numpy_and_gaps():
    row = {"t": "é", "b": True, "n": np.arange(2), "f": np.float32(0.5), "gap": None}
    assert parse(example.encode(row)) == {"t": ["é".encode()], "b": [1], "n": [0, 1], "f": [0.5]}


@pytest.mark.parametrize("value", [2**63, [-(2**63) - 1], {"a": 1}, [1, "a"]])
def test_a_value_that_does_not_fit_names_its_feature(value):
    with pytest.raises((TypeError, ValueError), match="feature 'x'"):
        example.encode({"x": value})


def test_a_damaged_feature_is_not_read_as_an_empty_one():
    record = example.encode({"a": 0.5, "b": 1})
    assert example_reading.decode(record.replace(b"a\x12", b"a\x22")) is None


@pytest.mark.parametrize("type", ["int64", "float", "bytes"])
def test_an_empty_list_can_keep_its_type(type):
    empty = pickle.loads(pickle.dumps(example.EmptyList(type))).copy()
    assert (empty, repr(empty)) == ([], "[]")
    rows, [record], misfits = row_encoder.encode([{"box": {"x": empty}, "plain": []}])
    features = tf.train.Example.FromString(record).features.feature
    assert features["box.x"].WhichOneof("kind") == f"{type}_list"
    assert features["plain"].WhichOneof("kind") is None
    described = row_encoder.describe(rows)["box.x"]
    assert (described.type, described.shape, misfits) == (type, (None,), {})


def test_an_empty_list_that_was_filled_is_a_plain_one():
    filled = example.EmptyList("bytes")
    filled.append(1)
    assert row_encoder.encode([{"x": filled}])[1] == [example.encode({"x": [1]})]
