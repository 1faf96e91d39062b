import errno
import json
import subprocess
import sys
import tracemalloc
import zlib

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from pipelines import cli, weights
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.sources import inputs
from shardwright.storage import Storage
from shardwright.storage.disk import LocalFolder
from shardwright.weights import exporting, formats, plans
from tests.helpers import DATA, needs_data, snapshot
from tests.weights.test_files import ramp, read_buffer, write_listed, write_one, write_sharded

TYPES = ["int8", "float16", "bfloat16", "float64", "bool", "uint32", "int64", "float32"]


@pytest.fixture
def export(runner):
    return lambda *inputs, **options: weights.run(weights.WeightsSettings(inputs=inputs, **options))


@pytest.fixture
def model(tmp_path):
    layers = {"b": {"b/kernel:0": ramp(2, 3), "scale": np.float32(6)}, "a": {"scale": ramp(0, 2)}}
    return write_listed(tmp_path / "model.hdf5", layers)


@pytest.fixture
def typed(tmp_path):
    stored = {name: ramp(3, dtype=name) for name in TYPES}
    stored["bfloat16"] = ramp(3, dtype=ml_dtypes.bfloat16).view("V2")
    return write_listed(tmp_path / "model.h5", {"layer": stored})


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_buffer_and_its_metadata_go_beside_the_input(tmp_path, model, export):
    [outcome] = export(model)
    assert names(tmp_path) == ["model.hdf5", "model_metadata.json", "model_weights.buf.gz"]
    assert (outcome.tensors, outcome.values, outcome.warnings) == (3, 7, [])
    metadata, buffer = read_buffer(tmp_path)
    assert buffer == ramp(7, dtype="<f4").tobytes()
    keys = ("layer_name", "weight_name", "size", "shape", "type", "offset", "length")
    assert metadata == [
        dict(zip(keys, row, strict=True))
        for row in [
            ("b", "b/kernel:0", 24, [2, 3], "float32", 0, 6),
            ("b", "scale", 4, [], "float32", 24, 1),
            ("a", "scale", 0, [0, 2], "float32", 28, 0),
        ]
    ]


def test_a_large_buffer_is_one_little_endian_gzip_member(tmp_path, export):
    export(write_one(tmp_path / "model.h5", ramp(3, 300_001, dtype=">f4")))
    member = zlib.decompressobj(wbits=31)
    content = member.decompress((tmp_path / "model_weights.buf.gz").read_bytes())
    assert content == ramp(900_003, dtype="<f4").tobytes()
    assert member.eof and not member.unused_data


@pytest.mark.parametrize("format", formats.FORMATS)
def test_not_even_one_tensor_is_held_whole(tmp_path, format):
    model = write_one(tmp_path / "model.h5", values := ramp(2, 8_000_000))
    settings = weights.WeightsSettings(inputs=model, format=format)
    [job] = plans.plan(inputs.match([str(model)], (), Storage()), settings, LocalFolder)
    tracemalloc.start()
    try:
        assert exporting.export(job, LocalFolder).values == values.size
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["float32", "float16", "keep"])
def test_type_tells_the_truth(tmp_path, typed, export, dtype):
    export(typed, dtype=dtype)
    metadata, buffer = read_buffer(tmp_path)
    assert [e["type"] for e in metadata] == (TYPES if dtype == "keep" else [dtype] * len(TYPES))
    assert sum(entry["size"] for entry in metadata) == len(buffer)
    for entry in metadata:
        found = np.frombuffer(buffer, entry["type"], entry["length"], entry["offset"])
        assert found.tolist() == ramp(3, dtype=entry["weight_name"]).tolist()


def test_safetensors_reads_every_type(tmp_path, typed, export):
    export(typed, format="safetensors", dtype="keep")
    found = dict(safetensors.deserialize((tmp_path / "model.safetensors").read_bytes()))
    codes = ["I8", "F16", "BF16", "F64", "BOOL", "U32", "I64", "F32"]
    assert found == {
        f"layer/{name}": {"dtype": code, "shape": [3], "data": ramp(3, dtype=name).tobytes()}
        for name, code in zip(TYPES, codes, strict=True)
    }


def test_names_are_unique(tmp_path, export):
    layers = {"a": {"w:0": 0.0, "w": 1.0, "w_2": 2.0, "a/w": 3.0}, "b": {"w:0": 4.0}}
    export(write_listed(tmp_path / "model.h5", layers), format="safetensors")
    found = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    assert {name: array.tolist() for name, array in found.items()} == {
        "a/w": 0,
        "a/w_3": 1,
        "a/w_2": 2,
        "a/w_4": 3,
        "b/w": 4,
    }


def test_tfjs_gets_the_nearest_types_that_it_has(tmp_path, typed, export, monkeypatch):
    monkeypatch.setattr(formats, "_SHARD_BYTES", 27)
    export(typed, format="tfjs")
    export(typed, format="tfjs", dtype="keep")
    folder = tmp_path / "model_tfjs"
    [group] = json.loads((folder / "weights_manifest.json").read_text())
    assert group["paths"] == [f"group1-shard{n}of3.bin" for n in (1, 2, 3)]
    assert names(folder) == [*group["paths"], "weights_manifest.json"]
    nearest = ["int32", "float16", "float32", "float32", "bool", "int32", "int32", "float32"]
    assert [entry.get("quantization", entry)["dtype"] for entry in group["weights"]] == nearest
    content = b"".join((folder / path).read_bytes() for path in group["paths"])
    assert content == b"".join(ramp(3, dtype=name).tobytes() for name in nearest)


def test_tfjs_warns_of_integers_that_it_cannot_hold(tmp_path, export):
    [outcome] = export(write_one(tmp_path / "m.h5", np.uint32(2**31)), format="tfjs", dtype="keep")
    assert "the cast to int32 changed values in 1 tensor: layer/w." in outcome.warnings[0]


@needs_data
def test_the_public_models_export_and_match_their_golden_files(tmp_path, export):
    outcomes = export(DATA / "keras", output=tmp_path)
    assert [outcome.tensors for outcome in outcomes] == [23, 26, 4, 20, 32, 18, 5, 6, 4]
    assert [len(outcome.warnings) for outcome in outcomes] == [0, 0, 0, 1, 0, 0, 0, 0, 0]
    for stem in ("k1_lstm", "k1_tiny"):
        metadata, buffer = read_buffer(tmp_path, stem)
        golden = json.loads((DATA / f"keras/golden/{stem}_metadata.json").read_text())
        assert buffer == (DATA / f"keras/golden/{stem}_weights.buf").read_bytes()
        assert metadata == [entry | {"size": entry["length"] * 4} for entry in golden]


def test_a_folder_of_shards_is_one_model(tmp_path, export):
    write_sharded(tmp_path)
    assert len(export(tmp_path)) == 1
    assert read_buffer(tmp_path, "m")[1] == ramp(5).tobytes()


@pytest.mark.parametrize("name", ["v1.2.h5", "{0} [*].weights.h5", "caf\udce9.h5"])
def test_any_file_name(tmp_path, export, name):
    export(write_one(tmp_path / name, np.float32(0)))
    stem = name.removesuffix(".h5").removesuffix(".weights")
    assert read_buffer(tmp_path, stem)[1] == bytes(4)


@pytest.mark.parametrize("other", ["b/model.hdf5", "model.weights.h5", "MODEL.keras"])
def test_two_inputs_for_one_output_are_refused(tmp_path, model, export, other):
    with pytest.raises(UsageError, match="would both write"):
        export(model, write_one(tmp_path / other, 1.0), output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_replaced(tmp_path, export):
    with pytest.raises(UsageError, match="is an input"):
        export(write_one(tmp_path / "m.safetensors", 1.0), format="safetensors")


def test_an_output_that_is_a_file_is_refused(model, export):
    with pytest.raises(ShardwrightError, match="not a folder to write in"):
        export(model, output=model)


def test_a_folder_in_the_way_leaves_no_half_of_an_export(tmp_path, model, export):
    (tmp_path / "model_metadata.json").mkdir()
    with pytest.raises(ShardwrightError, match=r"model_metadata\.json is a folder"):
        export(model)
    assert names(tmp_path) == ["model.hdf5", "model_metadata.json"]


@pytest.mark.parametrize("format", formats.FORMATS)
def test_a_failure_while_writing_leaves_things_as_they_were(
    tmp_path, model, export, monkeypatch, format
):
    def fill_disk(*_):
        yield bytes(10**6)
        raise OSError(errno.ENOSPC, "No space left on device")

    export(model, format=format)
    before = snapshot(tmp_path), names(tmp_path)
    monkeypatch.setattr(formats, "_data", fill_disk)
    for output in (None, tmp_path / "new" / "folder"):
        with pytest.raises(weights.ExportError, match=r"not exported\. No space left"):
            export(model, format=format, output=output)
        assert (snapshot(tmp_path), names(tmp_path)) == before


@pytest.mark.parametrize("moves", [0, 1])
def test_a_kill_never_pairs_old_metadata_with_a_new_buffer(tmp_path, model, export, moves):
    class Dying(LocalFolder):
        left = moves

        def move(self, targets):
            Dying.left -= 1
            if Dying.left < 0:
                raise SystemExit
            super().move(targets)

        def delete(self, names):
            if Dying.left >= 0:
                super().delete(names)

    export(model, dtype="float16")
    settings = weights.WeightsSettings(inputs=model)
    [job] = plans.plan(inputs.match([str(model)], (), Storage()), settings, LocalFolder)
    with pytest.raises(SystemExit):
        exporting.export(job, Dying)
    assert not list(tmp_path.rglob("*.json"))
    export(model)
    assert names(tmp_path) == ["model.hdf5", "model_metadata.json", "model_weights.buf.gz"]
    assert read_buffer(tmp_path)[1] == ramp(7).tobytes()


def test_a_detached_job_publishes_logs_and_fails_by_itself(tmp_path, export, runner, caplog):
    runner.waits = False
    assert export(write_one(tmp_path / "model.h5", 0.1), output=tmp_path / "out") is None
    assert "the cast to float32 changed" in caplog.text
    (tmp_path / "bad.h5").write_text("no")
    with pytest.raises(ShardwrightError, match=r"bad\.h5: not an HDF5 file"):
        export(tmp_path / "bad.h5", output=tmp_path / "out")
    assert names(tmp_path / "out") == ["model_metadata.json", "model_weights.buf.gz"]


def test_a_bad_file_is_one_line(tmp_path, runner, capsys):
    (tmp_path / "bad.h5").write_text("no")
    assert cli.main(["weights", str(tmp_path / "bad.h5")]) == 1
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert names(tmp_path) == ["bad.h5"]


def test_workers_report_back_and_a_bad_file_stops_no_other(tmp_path, model):
    write_one(tmp_path / "fine.h5", 0.1)
    (tmp_path / "short.h5").write_bytes(model.read_bytes()[:-1])
    command = [sys.executable, "-m", "pipelines.weights", ".", "-o", "out", "--workers=2"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    warning, error = (line for line in result.stderr.splitlines() if "%" not in line)
    assert warning.startswith(f"shardwright: warning: {tmp_path}/fine.h5: the cast to float32")
    assert error.startswith(f"shardwright: error: {tmp_path}/short.h5: the file is cut short.")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "Exported 2 of 3 models.")
    assert len(names(tmp_path / "out")) == 4
    assert read_buffer(tmp_path / "out")[1] == ramp(7).tobytes()
