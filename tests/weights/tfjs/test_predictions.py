"""TensorFlow.js itself loads each export, and must predict what Keras does."""

import json
import zipfile

import h5py
import numpy as np
import pytest

from shardwright import weights
from tests.helpers import DATA, needs_data
from tests.weights.tfjs.judging import (
    PREDICT,
    as_request,
    assert_same,
    exported,
    in_keras,
    keras_of,
    random_batches,
    randomized,
)
from tests.weights.tfjs.zoo import MODELS, branches

pytestmark = pytest.mark.filterwarnings("ignore")


def saved_in_each_way(model, folder):
    """Each file, with the options that its export needs."""
    (described := folder / "architecture.json").write_text(model.to_json())
    model.save(folder / "listed.h5")
    model.save(folder / "archive.keras")
    model.save_weights(str(folder / "bare.weights.h5"))
    yield from [(folder / "listed.h5", {}), (folder / "archive.keras", {})]
    yield folder / "bare.weights.h5", {"architecture": described}


def assert_same_from_each_file(model, folder, in_node):
    files, batches = list(saved_in_each_way(model, folder)), random_batches(model)
    expected = in_keras(model, batches)
    for path, options in files:
        model_json, told = exported(path, **options)
        assert told == []
        assert_same(in_node(model_json, batches), expected)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model_in_each_kind_of_file(tmp_path, in_node, name, version):
    assert_same_from_each_file(randomized(MODELS[name](keras_of(version))), tmp_path, in_node)


def test_what_only_keras_3_has(tmp_path, in_node):
    keras = keras_of(3)
    x = keras.Input((3,), name="größe in cm")
    y = keras.layers.Dense(3, activation="silu", name="_first layer")(x)
    model = randomized(keras.Model(x, [x + y, x * y, keras.layers.Concatenate()([y]), y, y]))
    assert_same_from_each_file(model, tmp_path, in_node)


@pytest.mark.parametrize("version", [2, 3])
def test_augmentation_is_left_out(tmp_path, in_node, version):
    keras = keras_of(version)
    L = keras.layers
    moving = [L.RandomFlip(), L.RandomRotation(0.3), L.RandomZoom(0.3), L.RandomTranslation(0.5, 0)]
    lighting = keras.Sequential([L.RandomContrast(0.5), L.RandomBrightness(0.5)])
    model = randomized(branches(keras, (4, 4, 3), [*moving, lighting, L.Dense(2)]))
    model.save(tmp_path / "m.keras")
    batches = random_batches(model)
    assert_same(in_node(exported(tmp_path / "m.keras")[0], batches), in_keras(model, batches))


def test_the_size_of_the_first_batch_does_not_bind(tmp_path, in_node):
    model = keras_of(3).Sequential([keras_of(3).layers.Dense(2)])
    model(np.ones((32, 3), "float32"))
    randomized(model).save(tmp_path / "m.keras")
    batches = [[np.eye(3, dtype="float32")]]
    assert_same(in_node(exported(tmp_path / "m.keras")[0], batches), in_keras(model, batches))


def test_the_hard_sigmoid_of_keras_2(tmp_path, in_node):
    keras = keras_of(2)
    model = branches(keras, (4, 2), keras.layers.LSTM(2, recurrent_activation="hard_sigmoid"))
    assert_same_from_each_file(randomized(model), tmp_path, in_node)


@pytest.mark.parametrize("version", [2, 3])
def test_a_mask_through_stacked_recurrent_layers(tmp_path, in_node, version):
    keras = keras_of(version)
    L = keras.layers
    first = L.Bidirectional(L.LSTM(2, return_sequences=True))
    stack = [L.Embedding(9, 3, mask_zero=True), first, L.TimeDistributed(L.Dense(2)), L.LSTM(2)]
    model = randomized(branches(keras, (6,), stack, dtype="int32"))
    model.save(tmp_path / "m.keras")
    model_json, told = exported(tmp_path / "m.keras")
    if first.supports_masking:
        batches = random_batches(model)
        assert_same(in_node(model_json, batches), in_keras(model, batches))
    else:
        assert "LSTM after a layer that may drop the mask" in told[0] and not model_json.exists()


def test_sharded_weights_under_other_layer_names(tmp_path, in_node):
    model, again = (MODELS["nested"](keras_of(3)) for _ in range(2))
    randomized(model).save_weights(tmp_path / "m.weights.json", max_shard_size=100 / 2**30)
    model.save(tmp_path / "listed.h5")
    (described := tmp_path / "again.json").write_text(json.dumps(again.to_json()), "utf-16")
    batches = random_batches(model)
    for name in "m.weights.json", "listed.h5":
        model_json, _ = exported(tmp_path / name, architecture=described)
        assert_same(in_node(model_json, batches), in_keras(model, batches))


@pytest.mark.parametrize("version", [2, 3])
def test_mixed_precision_runs_in_float32_and_says_so(tmp_path, in_node, version):
    keras = keras_of(version)
    model = randomized(branches(keras, (3,), keras.layers.Dense(2, dtype="mixed_float16")))
    batches = random_batches(model)
    for path, options in saved_in_each_way(model, tmp_path):
        model_json, [told] = exported(path, **options)
        assert "computes in float32" in told and "mixed_float16" in told
        assert_same(in_node(model_json, batches), in_keras(model, batches), 0.01)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_smaller_weights_are_the_same_to_tensorflow_js_and_to_read(tmp_path, in_node, dtype):
    model = randomized(MODELS["classifier"](keras_of(3)))
    model.save(tmp_path / "m.keras")
    batches = random_batches(model)
    exact = in_keras(model, batches)
    model_json, _ = exported(tmp_path / "m.keras", dtype=dtype)
    model.set_weights([tensor.values for tensor in weights.read(model_json)])
    assert_same(found := in_node(model_json, batches), in_keras(model, batches), 1e-6)
    assert 1e-6 < np.abs(np.subtract(found, exact)).max() < 0.02


@pytest.mark.parametrize(("name", "suffix"), [("MobileNetV2", "keras"), ("ResNet50", "h5")])
def test_large_networks(tmp_path, in_node, name, suffix):
    keras, random = keras_of(3), np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(48, 48, 3), classes=10)
    # With the statistics that they start with, the signal would die out, and any export would pass.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(random.uniform(0.2, 0.6, layer.gamma.shape))
            layer.beta.assign(random.normal(0.3, 0.1, layer.beta.shape))
    model(random.normal(size=(8, 48, 48, 3)), training=True)
    model.save(tmp_path / f"m.{suffix}")
    batches = [[random.normal(size=(2, 48, 48, 3)).astype("float32")]]
    model_json, told = exported(tmp_path / f"m.{suffix}")
    assert told == []
    assert_same(in_node(model_json, batches), in_keras(model, batches))


@needs_data
@pytest.mark.parametrize("name", ["k3_legacy_full.h5", "k2_windows.keras"])
def test_the_public_full_models(tmp_path, in_node, name):
    """Keras on Linux does not find the weights in the file from Windows, so they are set here."""
    path = DATA / "keras" / name
    if path.suffix == ".h5":
        model = keras_of(3).models.load_model(path, compile=False)
    else:
        with zipfile.ZipFile(path) as archive, h5py.File(archive.open("model.weights.h5")) as file:
            model = keras_of(2).Sequential.from_config(
                json.loads(archive.read("config.json"))["config"]
            )
            groups = [file[f"layers\\{each}/vars"] for each in ("lstm\\cell", "dense")]
            model.set_weights([values[()] for group in groups for values in group.values()])
    batches = random_batches(model)
    assert_same(in_node(exported(path, output=tmp_path)[0], batches), in_keras(model, batches))


def test_a_browser_loads_a_model_and_its_weights_alone(tmp_path, tfjs, browser, url_of):
    model = randomized(MODELS["classifier"](keras_of(3)))
    model.save(tmp_path / "m.keras")
    model_json, _ = exported(tmp_path / "m.keras")
    batches, page = random_batches(model), browser.new_page()
    page.goto(url_of(tmp_path))
    page.add_script_tag(path=tfjs / "@tensorflow/tfjs/dist/tf.min.js")
    page.add_script_tag(path=PREDICT)
    found = page.evaluate(
        "request => predict(tf, request)", as_request(url_of(model_json), batches)
    )
    assert_same(found, in_keras(model, batches))
    load_weights = """async folder => {
        const manifest = await (await fetch(`${folder}/weights_manifest.json`)).json();
        return Object.values(await tf.io.loadWeights(manifest, folder)).map(t => t.arraySync());
    }"""
    loaded = page.evaluate(load_weights, url_of(model_json.parent))
    assert loaded == [values.tolist() for values in model.get_weights()]
