"""What TensorFlow.js would run differently gets a warning and its weights, but no model.json."""

import copy
import json

import h5py
import hypothesis
import pytest
from hypothesis import strategies as st

from shardwright import ShardwrightError
from shardwright.core.errors import UsageError
from shardwright.storage import Storage
from shardwright.weights import architecture, formats, matching, sources
from shardwright.weights.tfjs import translator
from tests.helpers import DATA, needs_data
from tests.weights.test_files import export_directly, write_one
from tests.weights.tfjs.judging import exported, keras_of
from tests.weights.tfjs.zoo import MODELS, branches

pytestmark = pytest.mark.filterwarnings("ignore")
keras = keras_of(3)
L = keras.layers
STEPS, PICTURE = (4, 2), (4, 4, 2)


def refusal(path, **options):
    model_json, told = exported(path, **options)
    assert not model_json.exists() and model_json.with_name("weights_manifest.json").exists()
    [warning] = [each for each in told if "but no model.json" in each]
    return warning


def refusal_of(model, folder):
    model.save(folder / "m.keras")
    return refusal(folder / "m.keras")


def masked(*layers):
    return [L.Masking(), *layers]


class Dense(L.Dense):
    def call(self, x):
        return 2 * super().call(x)


# The input's shape, the layers, and what the warning says.
CASES = [
    (STEPS, L.GRU(2), "GRU with reset_after=True"),
    (STEPS, L.Bidirectional(L.GRU(2)), "Bidirectional around GRU with reset_after=True"),
    (STEPS, L.Bidirectional(L.LSTM(2), backward_layer=L.LSTM(3, go_backwards=True)), "of its own"),
    (STEPS, L.LSTM(2, recurrent_activation="hard_sigmoid"), "recurrent_activation='hard_sigmoid'"),
    (STEPS, L.RNN(L.LSTMCell(2)), "RNN"),
    (STEPS, L.Conv1D(2, 2, padding="causal"), "Conv1D with padding='causal'"),
    (STEPS, L.SeparableConv1D(2, 2), "SeparableConv1D"),
    (STEPS, L.Dense(2, activation="exponential"), "activation='exponential'"),
    (STEPS, L.Dense(2, activation=L.LeakyReLU()), "activation=LeakyReLU"),
    (STEPS, L.Dense(2, lora_rank=1), "lora_"),
    (STEPS, Dense(2), "Dense of your own"),
    (STEPS, L.ReLU(negative_slope=0.1), "ReLU with negative_slope=0.1"),
    (STEPS, L.ReLU(threshold=1), "ReLU with threshold=1"),
    (STEPS, L.ELU(0.5), "ELU with alpha=0.5"),
    (STEPS, L.Softmax(1), "Softmax with axis=1"),
    (STEPS, L.BatchNormalization(1), "BatchNormalization with axis=1"),
    (STEPS, L.GroupNormalization(2), "GroupNormalization"),
    (STEPS, L.GlobalAveragePooling1D(keepdims=True), "keepdims=True"),
    (STEPS, L.TimeDistributed(keras.Sequential([L.Dense(2)])), "around Sequential"),
    (STEPS, masked(L.GlobalAveragePooling1D()), "GlobalAveragePooling1D on masked input"),
    (STEPS, masked(L.Softmax()), "Softmax on masked input"),
    (STEPS, masked(L.LSTM(2), L.RepeatVector(4), L.LSTM(2)), "LSTM with no mask"),
    (STEPS, masked(L.LSTM(2, zero_output_for_mask=True)), "zero_output_for_mask=True"),
    (STEPS, masked(L.Bidirectional(L.LSTM(2, return_sequences=True))), "masked steps are output"),
    (STEPS, masked(L.Bidirectional(L.LSTM(2, return_sequences=True)), L.Flatten()), "masked input"),
    (PICTURE, L.Conv2D(2, 2, groups=2), "Conv2D with groups=2"),
    (PICTURE, L.DepthwiseConv2D(2, dilation_rate=2), "DepthwiseConv2D with dilation_rate=[2, 2]"),
    (PICTURE, L.Conv2DTranspose(2, 2, dilation_rate=2), "dilation_rate=[2, 2]"),
    (PICTURE, L.MaxPooling2D(data_format="channels_first"), "data_format='channels_first'"),
    (PICTURE, L.UpSampling2D(interpolation="bilinear"), "interpolation='bilinear'"),
    (PICTURE, L.Resizing(2, 2), "Resizing"),
    ((None, None, 2), L.Cropping2D(1), "Cropping2D on input of shape (None, None, None, 2)"),
    ((2, *PICTURE), L.BatchNormalization(), "BatchNormalization on input of shape"),
    ((2, *PICTURE), L.Conv3D(2, 1, strides=2, padding="same"), "strides larger than its window"),
    (PICTURE, L.UpSampling2D((49, 1)), "size=[49, 1]"),
    ((), L.Embedding(3, 2), "InputLayer on input of shape (None,)"),
]


@pytest.mark.parametrize(("shape", "layers", "cause"), CASES, ids=[case[2] for case in CASES])
def test_a_layer_or_an_option_is_named(tmp_path, shape, layers, cause):
    layers = layers if isinstance(layers, list) else [layers]
    assert cause in refusal_of(branches(keras, shape, [*layers, L.Dense(1)]), tmp_path)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: L.Dropout(0.5)(x, training=True), "Dropout that is called with training=True"),
        (lambda x: L.LayerNormalization(rms_scaling=True)(x), "rms_scaling=True"),
        (lambda x: x + 1, "Add on arguments that are not tensors"),
        (lambda x: L.Subtract()([x, x]), "Subtract"),
        (lambda x: L.Add()([x, L.GlobalMaxPooling1D()(x)]), "Add on input of shape"),
        (lambda x: L.LSTM(2)(x, mask=keras.ops.any(x != 1, -1)), "a mask of your own"),
    ],
)
def test_a_call_is_named(tmp_path, call, cause):
    x = keras.Input(STEPS)
    assert cause in refusal_of(keras.Model(x, L.Dense(1)(call(x))), tmp_path)


@pytest.mark.parametrize(
    "layers",
    [masked(L.LSTM(2, stateful=True)), [L.Bidirectional(L.LSTM(2, stateful=True), None)]],
)
def test_state_that_would_be_carried_differently(tmp_path, layers):
    x = y = keras.Input(STEPS, batch_size=2)
    for layer in layers:
        y = layer(y)
    assert f"({layers[-1].name})" in refusal_of(keras.Model(x, y), tmp_path)


def test_arithmetic_on_integers(tmp_path):
    x = keras.Input((2,), dtype="uint8")
    doubled = keras.Model(x, L.Dense(1)(L.Add()([x, L.Flatten()(x)])))
    assert "Add on integers" in refusal_of(doubled, tmp_path)
    inner = keras.Sequential([keras.Input((2,), dtype="int32"), L.Dense(1)])
    assert "casts floats to integers" in refusal_of(branches(keras, (2,), inner), tmp_path)


def test_weights_whose_order_is_in_doubt(tmp_path):
    towers = [keras.Sequential([L.Dense(2, name="d"), L.Dense(2, name="e")]) for _ in range(2)]
    model = branches(keras, (2,), keras.Sequential(towers))
    towers[0].trainable = False
    towers[0].layers[0].trainable = True
    model.save(tmp_path / "m.h5")
    assert "does not fit the weights" in refusal(tmp_path / "m.h5")


def test_every_cause_is_named_and_no_code_is_run(tmp_path):
    trace = tmp_path / "ran"
    code = L.Lambda(lambda x, path=str(trace): (open(path, "w").close(), x)[1], STEPS, name="code")
    model = branches(keras, STEPS, code, L.GRU(2, name="one"), L.GRU(2, name="two"))
    for path in tmp_path / "m.h5", tmp_path / "m.keras":
        model.save(path)
        trace.unlink(missing_ok=True)
        assert "Lambda (code); GRU with reset_after=True (one, two)" in refusal(path)
        assert not trace.exists()


def test_a_quantized_model_and_a_subclass(tmp_path):
    class Twice(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.dense = L.Dense(2)

        def call(self, x):
            return 2 * self.dense(x)

    (own := Twice())(keras.ops.ones((1, 2)))
    assert "Twice is a class of your own" in refusal_of(own, tmp_path)
    (quantized := branches(keras, (2,), L.Dense(2))).quantize("int8")
    assert "Dense with dtype='int8_from_float32'" in refusal_of(quantized, tmp_path)


@needs_data
def test_the_public_model_with_layers_of_its_own(tmp_path):
    warning = refusal(DATA / "keras" / "k2_full_int8.h5", output=tmp_path)
    assert "FixedPointQuantizer (inp_q_quantizer, " in warning


def test_an_earlier_model_json_does_not_outlive_its_weights(tmp_path):
    branches(keras, STEPS, L.LSTM(2)).save(tmp_path / "m.keras")
    assert exported(tmp_path / "m.keras")[0].exists()
    assert refusal_of(branches(keras, STEPS, L.GRU(2)), tmp_path)


@pytest.mark.parametrize("name", ["m.h5", "m.weights.h5"])
@pytest.mark.parametrize(
    ("units", "cause"),
    [([3, 5], "needs a kernel of (3, 5), not (3, 4)"), ([3], ""), ([3, 4, 4], "or none, for")],
)
def test_an_architecture_of_another_model(tmp_path, name, units, cause):
    def dense(*units):
        return keras.Sequential([keras.Input((2,)), *map(L.Dense, units)])

    (dense(3, 4).save if name == "m.h5" else dense(3, 4).save_weights)(tmp_path / name)
    (described := tmp_path / "other.json").write_text(dense(*units).to_json())
    warning = refusal(tmp_path / name, architecture=described)
    assert "the architecture does not fit the weights" in warning and cause in warning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ("[" * 500 + "]" * 500, "nests more than 100"),
        ("[1]", "no class_name and config"),
        ('{"modelTopology": {}}', "a TensorFlow.js model"),
        ('{"class_name": "RNN", "config": {"cell": ' * 30 + "1" + "}}" * 30, "nest more than 20"),
    ],
    ids=range(5),
)
def test_a_bad_architecture_is_an_error_and_a_bad_config_a_warning(tmp_path, text, cause):
    path = write_one(tmp_path / "m.h5", [1.0])
    (described := tmp_path / "a.json").write_text(text)
    with pytest.raises(ShardwrightError, match=rf"a\.json: not an architecture: .*{cause}"):
        export_directly(path, architecture=described)
    with h5py.File(path, "a") as file:
        file.attrs["model_config"] = text
    assert cause in refusal(path)
    assert export_directly(path).warnings == []


def test_the_architecture_is_never_replaced(tmp_path):
    (described := tmp_path / "m_tfjs" / "model.json").parent.mkdir()
    described.write_text(branches(keras, (2,), L.Dense(1)).to_json())
    with pytest.raises(UsageError, match=r"model\.json is an input"):
        export_directly(write_one(tmp_path / "m.h5", 1.0), format="tfjs", architecture=described)


@pytest.mark.parametrize(
    ("attribute", "value"), [("keras_version", "1.2.2"), ("backend", "theano")]
)
def test_other_conventions_of_old_keras(tmp_path, attribute, value):
    branches(keras_of(2), (2,), keras_of(2).layers.Dense(1)).save(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "a") as file:
        file.attrs[attribute] = value
    assert value in refusal(tmp_path / "m.h5").lower()


def test_nested_calls_are_counted_against_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(translator, "MAX_CALLS", 20)
    assert "more than 20 calls" in refusal_of(MODELS["nested"](keras), tmp_path)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if not str(key).endswith(("izer", "constraint")):
                yield from places(value[key], (*path, key))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["classifier", "nested", "encoder_and_decoder", "merges"])
def test_no_damage_to_a_config_is_an_unforeseen_error(tmp_path, name, version):
    model = MODELS[name](keras_of(version))
    model.save(tmp_path / "m.h5")
    sound = json.loads(model.to_json())
    odd = [None, True, -1, 0, 7, 1e400, "", "dense", [], [[]], [0, 0, 0], {}, {"class_name": 1}]

    @hypothesis.given(st.sampled_from(list(places(sound))[1:]), st.sampled_from(odd))
    def translate(place, value):
        config = parent = copy.deepcopy(sound)
        for key in place[:-1]:
            parent = parent[key]
        parent[place[-1]] = value
        try:
            opened.architecture = architecture.parse(config)
            opened.matches = matching.in_listed_layout(opened.architecture.model, opened.weights)
            group = {"weights": [{}] * len(opened.weights)}
            assert json.dumps(formats.model_json(opened, group), allow_nan=False)
        except architecture.ArchitectureError as error:
            assert len(str(error)) < 500

    with sources.opened(str(tmp_path / "m.h5"), Storage().folder) as opened:
        translate()
