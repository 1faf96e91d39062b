"""Quantizing, reading exports back, and checking them against their source."""

import gzip
import json

import hypothesis
import numpy as np
import pytest
import safetensors
from hypothesis.extra import numpy as arrays

from pipelines import cli
from shardwright import ShardwrightError, weights
from shardwright.core.errors import UsageError
from shardwright.weights import formats
from shardwright.weights.quantization import Quantization
from tests.weights.test_files import export_directly, ramp, read_buffer, write_listed

MAIN = {
    "buffer": "model_metadata.json",
    "safetensors": "model.safetensors",
    "tfjs": "model_tfjs/weights_manifest.json",
}
DATA = {**MAIN, "buffer": "model_weights.buf.gz", "tfjs": "model_tfjs/group1-shard1of1.bin"}
TENSORS = {
    "spread": np.array([[-1.03, 0, 0.2], [0.77, 0, 2.5]], "float32"),
    "constant": np.full(3, 0.1, "float32"),
    "ids": np.array([1000, -7, 3], "int32"),
    "broken": np.array([1.25, np.nan, -np.inf], "float32"),
    "flags": np.array([True, False]),
    "empty": np.zeros((0, 2), "float32"),
    "scalar": np.float32(3),
}


@pytest.fixture
def model(tmp_path):
    return write_listed(tmp_path / "model.h5", {"layer": TENSORS})


def test_uint8_in_the_buffer(tmp_path, model):
    outcome = export_directly(model, dtype="uint8")
    metadata, buffer = read_buffer(tmp_path)
    types = ["uint8", "uint8", "int32", "float32", "bool", "uint8", "uint8"]
    assert [entry["type"] for entry in metadata] == types
    errors = []
    for entry, expected in zip(metadata, TENSORS.values(), strict=True):
        found = np.frombuffer(buffer, entry["type"], entry["length"], entry["offset"])
        if stated := entry.get("quantization"):
            found = np.float32(found * stated["scale"] + stated["min"])
        if entry["weight_name"] == "spread":
            errors = np.abs(np.float64(found) - expected.ravel())
            assert errors.max() <= 3.53 / 255 / 2 and errors[[1, 4]].max() < 1e-12
        else:
            np.testing.assert_array_equal(found, expected.ravel())
    assert outcome.quantized.model_dump() == {
        "tensors": 4,
        "bytes_saved": 30,
        "largest_error": errors.max(),
        "largest_error_in": "layer/spread",
    }
    [warning] = outcome.warnings
    assert warning.endswith("NaN or infinity, so float32 is kept in 1 tensor: layer/broken.")


def test_safetensors_has_the_scale_in_its_metadata(tmp_path, model):
    export_directly(model, dtype="uint8", format="safetensors")
    with safetensors.safe_open(tmp_path / "model.safetensors", "numpy") as file:
        stated = json.loads(file.metadata()["layer/spread"])["quantization"]
        found = file.get_tensor("layer/spread") * stated["scale"] + stated["min"]
    np.testing.assert_allclose(found, TENSORS["spread"], atol=stated["scale"] / 2)


@hypothesis.given(
    arrays.arrays("float32", 6, elements={"allow_nan": False, "allow_infinity": False})
)
def test_no_error_is_more_than_half_a_step(values):
    fitted = Quantization.fitting([values[:2], values[2:]])
    found = fitted.decode(fitted.encode(values))
    half_step = np.ptp(np.float64(values)) / 255 / 2
    rounding = np.abs(np.float64(found)) * 2.0**-23 + 2.0**-149
    assert (np.abs(np.float64(found) - values) <= half_step * 1.000001 + rounding).all()
    assert (found[values == 0] == 0).all() or np.abs(values).max() > 3e38


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "keep"])
@pytest.mark.parametrize("format", MAIN)
def test_an_export_reads_back_and_verifies(tmp_path, model, monkeypatch, format, dtype):
    monkeypatch.setattr(formats, "_SHARD_BYTES", 7)
    export_directly(model, format=format, dtype=dtype)
    found = {t.weight_name: t for t in weights.read(tmp_path / MAIN[format], "keep")}
    tolerance = {"float16": 0.001, "uint8": 0.007}.get(dtype, 0)
    assert found.keys() == TENSORS.keys()
    for name, (layer_name, _, values) in found.items():
        assert (layer_name, values.shape) == ("layer", TENSORS[name].shape)
        np.testing.assert_allclose(np.float64(values), np.float64(TENSORS[name]), 0, tolerance)
    comparison = weights.verify(tmp_path / MAIN[format])
    assert (comparison.problems, comparison.source, comparison.values) == ([], str(model), 18)
    assert tolerance / 10 <= comparison.largest_error <= tolerance


@pytest.mark.parametrize(
    ("format", "name"), [("buffer", "model_weights.buf.gz"), ("tfjs", "model_tfjs/")]
)
def test_other_names_of_an_export(tmp_path, model, format, name):
    export_directly(model, format=format)
    assert len(list(weights.read(f"{tmp_path}/{name}"))) == weights.verify(tmp_path / name).tensors


@pytest.mark.parametrize("dtype", ["keep", "uint8"])
@pytest.mark.parametrize("format", MAIN)
def test_any_changed_or_missing_byte_is_found(tmp_path, model, format, dtype):
    export_directly(model, format=format, dtype=dtype)
    path, packs = tmp_path / DATA[format], format == "buffer"
    sound = gzip.decompress(path.read_bytes()) if packs else path.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at:][1:] for at in range(-36, 0)]
    for content in [*flipped, sound[:-1], sound + b"\0"]:
        path.write_bytes(gzip.compress(content) if packs else content)
        assert len(weights.verify(tmp_path / MAIN[format]).problems) == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"scale": 0.01', '"scale": 0.02', "other values than its source in 1 tensor"),
        ('"ids"', '"other"', "where its source has layer/ids"),
        ("[2, 3]", "[3, 2]", "of shape (3, 2)"),
        ('"offset": 6', '"offset": 7', "do not agree"),
        ('"int32"', '"float32"', "other values"),
        ('"int32"', '"object"', "not as shardwright weights writes it"),
        ("[{", "{", "not valid JSON"),
    ],
)
def test_changed_metadata_is_found(tmp_path, model, old, new, cause):
    export_directly(model, dtype="uint8")
    path = tmp_path / MAIN["buffer"]
    path.write_text(path.read_text().replace(old, new))
    [problem] = weights.verify(path).problems
    assert cause in problem


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("group1-shard1of1.bin", "../model.h5", "../model.h5 is missing"),
        ("[2, 3]", "[2000000000, 3000000000]", "cut short"),
    ],
)
def test_a_manifest_is_not_trusted(tmp_path, model, old, new, cause):
    export_directly(model, format="tfjs")
    path = tmp_path / MAIN["tfjs"]
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ShardwrightError, match=cause):
        next(weights.read(path))


def test_an_overflow_is_true_to_its_cast_but_is_told(tmp_path):
    export_directly(write_listed(tmp_path / "m.h5", {"a": {"w": [1.0, 1e5]}}), dtype="float16")
    found = weights.verify(tmp_path / "m_metadata.json")
    assert found.problems == []
    assert found.warnings == ["a/w has values that its cast has made infinite."]


def test_the_commands(tmp_path, model, runner, capsys):
    def printed(*arguments, code=0):
        assert cli.main(list(map(str, arguments))) == code
        return "".join(capsys.readouterr())

    out = tmp_path / "out"
    summary = printed("weights", model, "-o", out, "--dtype", "uint8", "--format", "tfjs")
    assert "Quantized 4 tensors, which saves 30 B against float32. The largest error is" in summary
    assert "For a model.json too, give --architecture." in summary
    assert "Name the model with --source" in printed("verify", out / "model_tfjs", code=2)
    assert f"matches {model}: 7 tensors, 18 values. " in printed("verify", out, "--source", model)
    other = write_listed(tmp_path / "other.h5", {"layer": {"w": ramp(2)}})
    found = printed("verify", out / "model_tfjs", "--source", other, code=1)
    assert "has 7 tensors, and its source 1." in found
    export_directly(model, output=out)
    with pytest.raises(UsageError, match="several exports"):
        weights.verify(out, model)


def test_an_export_in_a_bucket(s3, model):
    s3.put("model.h5", model.read_bytes())
    for format, name in [*MAIN.items(), ("tfjs", "model_tfjs")]:
        assert not export_directly(f"{s3.url}/model.h5", format=format).error
        assert len(list(weights.read(f"{s3.url}/{name}"))) == 7
        assert weights.verify(f"{s3.url}/{name}").values == 18
