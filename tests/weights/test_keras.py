"""Files that Keras itself saves, against its own ``get_weights()``."""

import pathlib
import re

import h5py
import keras
import numpy as np
import pytest
from keras import layers

from shardwright import weights
from tests.weights.test_files import export_directly

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "error::shardwright.weights.WeightsWarning"
)
NAMES = ["m.h5", "m.keras", "m.weights.h5", "m.weights.json"]


def randomized(model):
    random = np.random.default_rng(0)
    model.set_weights([random.normal(size=w.shape).astype(w.dtype) for w in model.get_weights()])
    return model


def saved(model, path):
    if path.suffix == ".json":
        model.save_weights(path, max_shard_size=600 / 2**30)
    elif ".weights" in path.suffixes:
        model.save_weights(path)
    else:
        model.save(path)
    return path


def bits(arrays):
    return [(array.dtype.name, array.shape, array.tobytes()) for array in map(np.asarray, arrays)]


@pytest.fixture(scope="module")
def mixed():
    """Neither its layers' names, nor their classes, nor their attributes sort into its order."""
    x = tokens = keras.Input((5,), dtype="int32")
    x = layers.Embedding(10, 4, name="words")(x)
    x = layers.Bidirectional(layers.LSTM(2, return_sequences=True), name="both")(x)
    x = layers.MultiHeadAttention(2, 2, name="attend")(x, x)
    x = layers.RNN([layers.SimpleRNNCell(3), layers.GRUCell(2)], name="stack")(x)
    x = keras.Sequential([layers.LayerNormalization(), layers.Dropout(0.1), layers.Dense(2)])(x)
    for number in range(12):
        x = layers.BatchNormalization()(layers.Dense(2, name=f"tail_{20 - number}")(x))
    model = keras.Model(tokens, x)
    model.add_weight(name="temperature", shape=())
    model.compile("adam", "mse", metrics=["mae"])
    model.optimizer.build(model.trainable_variables)
    return randomized(model)


@pytest.mark.parametrize("name", NAMES)
def test_every_format_gives_get_weights_in_order(tmp_path, mixed, name):
    tensors = list(weights.read(saved(mixed, tmp_path / name), "keep"))
    assert bits(t.values for t in tensors) == bits(mixed.get_weights())
    names = list(dict.fromkeys(t.layer_name for t in tensors))
    assert names[1:5] == ["words", "both", "attend", "stack"]
    assert [n for n in names if "tail" in n] == [f"tail_{n}" for n in range(20, 8, -1)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_other_types_are_kept_or_cast(tmp_path, name, dtype):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2, dtype=dtype)])
    model.set_weights([np.array([[1.5, -2], [0.25, 3], [96, 0]]), np.array([7.0, -8])])
    path = saved(model, tmp_path / name)
    assert bits(t.values for t in weights.read(path, "keep")) == bits(model.get_weights())
    cast = [array.astype("float32") for array in model.get_weights()]
    assert bits(t.values for t in weights.read(path)) == bits(cast)


def test_a_copy_made_by_name_owns_up_to_its_order(tmp_path):
    model = keras.Sequential([keras.Input((3,)), layers.PReLU(), layers.Dense(2)])
    with (
        h5py.File(saved(model, tmp_path / "m.weights.h5")) as original,
        h5py.File(tmp_path / "copy.h5", "w") as copy,
    ):
        for name in original:
            original.copy(name, copy)
    with pytest.warns(weights.WeightsWarning, match="does not tell the order"):
        assert len(list(weights.read(tmp_path / "copy.h5"))) == 3


def test_a_subclass_leaves_out_its_own_optimizer_and_owns_up_to_its_order(tmp_path):
    class Pair(keras.Model):
        def __init__(self):
            super().__init__()
            self.encoder = layers.Dense(2, name="first")
            self.decoder = layers.Dense(3, name="second")
            self.d_opt = keras.optimizers.RMSprop()
            self.loss_tracker = keras.metrics.Mean()

        def call(self, x):
            return self.decoder(self.encoder(x))

    model = Pair()
    model(np.ones((1, 2), "float32"))
    model.d_opt.build(model.trainable_variables)
    with pytest.warns(weights.WeightsWarning, match="does not tell the order"):
        tensors = list(weights.read(saved(randomized(model), tmp_path / "m.weights.h5")))
    assert [t.layer_name for t in tensors] == ["second", "second", "first", "first"]
    expected = [*model.decoder.get_weights(), *model.encoder.get_weights()]
    assert bits(t.values for t in tensors) == bits(expected)


@pytest.mark.parametrize("name", NAMES)
def test_roles_are_keras_own_names_for_its_variables(tmp_path, mixed, name):
    (described := tmp_path / "architecture.json").write_text(mixed.to_json())
    given = described if ".weights." in name else None
    found = [tensor.role for tensor in weights.read(saved(mixed, tmp_path / name), "keep", given)]
    assert found == [None if w.name == "temperature" else w.name for w in mixed.weights]


@pytest.mark.parametrize("format", ["buffer", "safetensors"])
def test_an_export_has_roles_beside_its_names(tmp_path, format):
    model = keras.Sequential([keras.Input((3,)), layers.BatchNormalization(scale=False, name="n")])
    *_, main = export_directly(saved(model, tmp_path / "m.keras"), format=format).files
    assert [(t.layer_name, t.weight_name, t.role) for t in weights.read(main)] == [
        ("n", "vars/0", "beta"),
        ("n", "vars/1", "moving_mean"),
        ("n", "vars/2", "moving_variance"),
    ]
    (path := pathlib.Path(main)).write_bytes(path.read_bytes().replace(b"beta", b"bias"))
    assert "the role bias, and its source beta" in weights.verify(path).problems[0]


@pytest.mark.parametrize("name", NAMES[:3])
def test_what_is_not_among_the_weights_is_named(tmp_path, name):
    lookup = layers.IntegerLookup(vocabulary=[7, 8], name="integer_lookup")
    scaling = layers.Normalization(mean=1, variance=2, name="scaling")
    model = keras.Sequential(
        [keras.Input((2,), dtype="int64"), lookup, layers.Embedding(3, 2), scaling]
    )
    with pytest.warns(weights.WeightsWarning) as caught:
        assert len(list(weights.read(saved(model, tmp_path / name)))) == 1
    told = [re.findall("left out (.*), which", str(each.message)) for each in caught]
    expected = ["the vocabulary of integer_lookup", "the mean and variance of scaling"]
    if ".weights." in name:
        expected = ["the vocabulary of layers/integer_lookup"]
    assert [what for found in told for what in found] == expected


def test_verify_compares_the_architecture_too(tmp_path):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2, activation="relu")])
    (described := tmp_path / "architecture.json").write_text(model.to_json())
    export_directly(saved(model, tmp_path / "m.weights.h5"), format="tfjs", architecture=described)
    path = tmp_path / "m_tfjs" / "model.json"
    assert weights.verify(path, architecture=described).problems == []
    path.write_text(path.read_text().replace("relu", "tanh"))
    assert "another modelTopology" in weights.verify(path, architecture=described).problems[0]
    assert "model.json was not checked" in weights.verify(path).warnings[0]
    path.unlink()
    assert "is absent" in weights.verify(path.parent, architecture=described).warnings[0]
