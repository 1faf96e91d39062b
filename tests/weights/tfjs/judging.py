"""Gives a Keras model weights and input, and compares what TensorFlow.js makes of its export."""

import importlib
import pathlib

import numpy as np

from tests.helpers import ROOT
from tests.weights.test_files import export_directly

TFJS = ROOT / "build" / "tfjs" / "node_modules"
PREDICT = pathlib.Path(__file__).with_name("predict.js")


def keras_of(version):
    return importlib.import_module({2: "tf_keras", 3: "keras"}[version])


def randomized(model):
    """No two weights are alike, so that any mix-up shows."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        shape = tuple(weight.shape)
        values = random.normal(0, 1 / np.sqrt(np.prod(shape[:-1]) + 1), shape)
        weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    return model


def random_batches(model, count=2):
    """Ids and sequences have zeros at the start, in the middle and at the end, for masks."""
    random = np.random.default_rng(1)

    def one(tensor):
        shape = [tensor.shape[0] or 3, *(length or 7 for length in tensor.shape[1:])]
        if "int" in str(tensor.dtype):
            values = random.integers(1, 9, shape).astype("int32")
        else:
            values = random.normal(size=shape).astype("float32")
        if len(shape) == 3 or "int" in str(tensor.dtype):
            values[0, :2] = values[1, -2:] = values[-1, 2:3] = 0
        return values

    return [[one(tensor) for tensor in model.inputs] for _ in range(count)]


def in_keras(model, batches):
    import tensorflow as tf

    def predict(batch):
        outputs = model(tf.nest.pack_sequence_as(structure, batch), training=False)
        return [np.asarray(output, "float32") for output in tf.nest.flatten(outputs)]

    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
    structure = structure if isinstance(structure, dict | list) else 0
    return list(map(predict, batches))


def exported(path, **options):
    """The path of its model.json, and the warnings."""
    outcome = export_directly(path, format="tfjs", **options)
    assert not outcome.error
    manifest = pathlib.Path(list(outcome.files)[-1])
    assert set(map(str, manifest.parent.glob("[!.]*"))) == set(outcome.files)
    return manifest.with_name("model.json"), outcome.warnings


def as_request(url, batches):
    tensors = [[{"values": x.tolist(), "dtype": x.dtype.name} for x in batch] for batch in batches]
    return {"url": url, "batches": tensors}


def assert_same(found, expected, tolerance=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        for output, wanted in zip(ours, theirs, strict=True):
            assert np.shape(output) == wanted.shape
            assert np.ptp(wanted, axis=0).max() > 10 * tolerance, "the input makes no difference"
            np.testing.assert_allclose(output, wanted, rtol=0, atol=tolerance)
