import json
import math
import subprocess
import sys
import zipfile

import h5py
import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from shardwright import ShardwrightError, weights
from shardwright.weights import hdf5, sources
from tests.weights.test_files import (
    ramp,
    write_archive,
    write_listed,
    write_one,
    write_sharded,
    write_tree,
)

pytestmark = pytest.mark.filterwarnings("error::shardwright.weights.WeightsWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.h5"


def contents(path, dtype="float32"):
    return [(t.layer_name, t.weight_name, t.values.tolist()) for t in weights.read(path, dtype)]


def values(path):
    return [value for tensor in weights.read(path) for value in tensor.values.flat]


def refusal(path):
    with pytest.raises(ShardwrightError) as raised:
        contents(path)
    assert str(raised.value).startswith(str(path.parent))
    return str(raised.value)


@pytest.mark.parametrize("root", ["/", "model_weights"])
def test_listed_weights_keep_their_order_and_repeated_names(path, root):
    write_listed(path, {"z/conv": {"w:0": 1.0, "b:0": [2.0]}, "none": {}, "é": {"w:0": 3.0}}, root)
    with h5py.File(path, "a") as file:
        file["optimizer_weights/adam/m"] = 9.0
        file[root]["top_level_model_weights/own"] = 4.0
        file[root]["top_level_model_weights"].attrs["weight_names"] = ["own"]
    assert contents(path) == [
        ("z/conv", "w:0", 1),
        ("z/conv", "b:0", [2]),
        ("é", "w:0", 3),
        ("top_level_model_weights", "own", 4),
    ]


def test_lists_cut_into_numbered_attributes(path):
    write_listed(path, {f"l{n}": {"b": 2.0 * n, "a": 2.0 * n + 1} for n in range(12)})
    with h5py.File(path, "a") as file:
        for group, attribute in [(file, "layer_names"), (file["l3"], "weight_names")]:
            for number, name in enumerate(group.attrs.pop(attribute)):
                group.attrs[f"{attribute}{number}"] = np.array([name], "S")
    assert values(path) == list(range(24))


def test_keras_0_is_in_numeric_order(path):
    write_tree(path, {f"layer_{n // 11}/param_{n % 11}": float(n) for n in range(121)})
    with h5py.File(path, "a") as file:
        file.attrs["nb_layers"] = 11
        for group in file.values():
            group.attrs["nb_params"] = 11
    assert values(path) == list(range(121))
    assert contents(path)[-1] == ("layer_10", "param_10", 120)


def test_keras_0_graphs(path):
    with h5py.File(write_tree(path, {"graph/param_0": 5.0}), "a") as file:
        file["graph"].attrs["nb_params"] = 1
    assert contents(path) == [("graph", "param_0", 5)]


def test_variables_and_rewritten_layers_are_in_numeric_order(path):
    tensors = {f"layers/dense_{n // 11}/vars/{n % 11}": float(n) for n in range(121)}
    assert values(write_tree(path, dict(sorted(tensors.items())))) == list(range(121))


@hypothesis.given(st.lists(st.text("abc", min_size=1, max_size=40), min_size=1, unique=True))
@hypothesis.settings(max_examples=25)
def test_layers_are_in_the_order_in_which_they_were_saved(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "order.h5"
    block = 512 * (len(names) % 2)
    write_tree(path, {f"layers/{name}/vars/0": 0.0 for name in names}, userblock_size=block)
    assert [tensor.layer_name for tensor in weights.read(path)] == names


@pytest.mark.parametrize("layers", ["layers/", "layers\\"])
def test_an_order_that_the_file_has_lost_is_a_warning(path, layers):
    write_tree(path, {f"{layers}lstm/vars/0": 0.0, f"{layers}dense/vars/0": 1.0}, libver="latest")
    with pytest.warns(weights.WeightsWarning, match="order of the layers in layers"):
        assert values(path) == [1, 0]


def test_an_archive_from_windows_takes_names_from_its_config(tmp_path, path):
    tensors = {
        "layers\\lstm/vars/0": 0.0,
        "layers\\lstm\\cell/vars/0": 1.0,
        "layers\\conv2d/vars/0": 2.0,
        "layers\\conv2d_1/vars/0": 3.0,
        "metrics\\mean/vars/0": 9.0,
        "optimizer/vars/0": 9,
    }
    named = [("InputLayer", "in"), ("LSTM", "memory"), ("Conv2D", "eye"), ("Conv2D", "ear")]
    layers = [{"class_name": kind, "config": {"name": name}} for kind, name in named]
    members = {
        "config.json": json.dumps({"config": {"layers": layers}}),
        "model.weights.h5": write_tree(path, tensors).read_bytes(),
    }
    assert contents(write_archive(tmp_path / "no suffix", members, zipfile.ZIP_DEFLATED)) == [
        ("memory", "vars/0", 0),
        ("memory", "cell/vars/0", 1),
        ("eye", "vars/0", 2),
        ("ear", "vars/0", 3),
    ]


@pytest.mark.parametrize("group", ["layers/optimizer", "layers/metrics", "metric", "opt_head"])
def test_a_layer_that_is_only_named_like_training_state_is_kept(path, group):
    assert values(write_tree(path, {f"{group}/vars/0": 7.0})) == [7]


def test_what_is_left_out_is_named(path):
    write_listed(path, {"layer": {"w": 1.0, "words": ["a", "b"], "waves": [1j]}})
    with h5py.File(path, "a") as file:
        file["layer/stray\n"] = 2.0
        file["loop"] = file["/"]
        file["away"] = h5py.ExternalLink("other.h5", "/")
    with pytest.warns(weights.WeightsWarning) as caught:
        assert values(path) == [1]
    assert {str(warning.message).removeprefix(f"{path}: left out what ") for warning in caught} == {
        "does not hold real numbers: layer/waves, layer/words.",
        "is in no layer: layer/stray\\n.",
        "is a second link to a group, which is not followed: loop.",
        "is a link to another file, which is not followed: away.",
    }


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("link", ["tensor", "layer", "soft", "storage", "virtual"])
def test_no_link_to_another_file_is_followed(tmp_path, path, link, nested):
    def write(path):
        return write_tree(path, {name: ramp(2)}) if nested else write_one(path, ramp(2))

    layer, name = ("layers/dense", "layers/dense/vars/0") if nested else ("layer", "layer/w")
    other = str(write(tmp_path / "other.h5"))
    with h5py.File(write(path), "a") as file:
        del file[target := layer if link == "layer" else name]
        if link == "soft":
            file["layer_link"] = h5py.ExternalLink(other, name)
            file[name] = h5py.SoftLink("/layer_link")
        elif link == "storage":
            file.create_dataset(name, (2,), "f4", external=[(other, 0, 8)])
        elif link == "virtual":
            layout = h5py.VirtualLayout((2,), "f4")
            layout[:] = h5py.VirtualSource(other, name, (2,))
            file.create_virtual_dataset(name, layout)
        else:
            file[target] = h5py.ExternalLink(other, target)
    assert "which is not followed" in refusal(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (None, "layer/w is listed, but missing"),
        ({"shape": (3,)}, "never written"),
        ({"shape": (10**5, 10**5), "chunks": (9, 9)}, "never written"),
        ({"shape": (10**7, 10**7), "chunks": (9, 9)}, "declares 400.0 TB, and the limit is 64"),
    ],
)
def test_a_weight_without_its_values_is_refused(path, options, cause):
    with h5py.File(write_one(path, 0.0), "a") as file:
        del file["layer/w"]
        if options:
            file.create_dataset("layer/w", dtype="f4", **options)
    assert cause in refusal(path)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"table": [1.0]}, "holds no Keras weights"),
        ({"optimizer/vars/0": 1}, "holds no Keras weights"),
        ({"d/vars/0": 0.0, "d/vars/2": 0.0}, "d/vars/1 is missing"),
        ({"a/" * 101 + "w": 0.0}, "nest more than 100 deep"),
        ({"a\\" * 2000 + "w": 0.0}, "nest more than 100 deep"),
    ],
)
def test_hdf5_that_is_no_model_is_refused(path, tensors, cause):
    assert cause in refusal(write_tree(path, tensors))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an HDF5 file"),
        (b"<html>" * 500, "not an HDF5 file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Run git lfs pull"),
        (b'{"class_name": "Sequential"}', "no weight_map"),
        (b'{"a":' * 100_000, "not valid JSON"),
    ],
    ids=range(5),
)
def test_other_files_are_refused(path, content, cause):
    path.write_bytes(content)
    assert cause in refusal(path)


def test_a_file_cut_anywhere_is_refused(tmp_path, path):
    whole = write_one(path, ramp(999)).read_bytes()
    archive = write_archive(tmp_path / "m.keras", {"model.weights.h5": whole}).read_bytes()
    for content in (whole, archive):
        for end in [*range(100, len(content), 701), len(content) - 1]:
            path.write_bytes(content[:end])
            assert "cut short" in refusal(path)


def test_a_damaged_string_type_is_refused(path):
    content = write_one(path, 1.0).read_bytes()
    at = content.index(b"\x19\x01", content.index(b"layer_names"))  # Variable length, a string.
    path.write_bytes(content[: at + 1] + b"\x07" + content[at + 2 :])
    assert "the file is damaged" in refusal(path)


def test_bad_archives_are_refused(tmp_path, path):
    archive = tmp_path / "m.keras"
    assert "without model.weights.h5" in refusal(write_archive(archive, {"a": ""}))
    write_archive(archive, {"model.weights.h5": bytes(10**7)}, zipfile.ZIP_DEFLATED)
    assert "more than 200 times" in refusal(archive)
    write_archive(archive, {"model.weights.h5": write_one(path, ramp(9)).read_bytes()})
    archive.write_bytes(archive.read_bytes().replace(ramp(9).tobytes(), bytes(36)))
    assert "Bad CRC-32" in refusal(archive)


def test_an_archive_with_a_bad_config_gives_its_weights_and_a_warning(tmp_path, path):
    saved = write_tree(path, {"layers/dense/vars/0": 7.0}).read_bytes()
    archive = write_archive(tmp_path / "m.keras", {"config.json": "{", "model.weights.h5": saved})
    with pytest.warns(weights.WeightsWarning, match="its config cannot be read: it is not valid"):
        assert values(archive) == [7]


def test_limits_on_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5, "MAX_OBJECTS", 3)
    assert "more than 3 groups and tensors" in refusal(write_sharded(tmp_path))
    monkeypatch.setattr(sources, "MAX_SHARDS", 1)
    assert "more than 1 shards" in refusal(write_sharded(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_as_editors_save_it(tmp_path, encoding):
    index = write_sharded(tmp_path)
    index.write_text(index.read_text(), encoding, newline="\r\n")
    assert values(index) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("m_00001", "gone", "its shard gone.weights.h5 is missing"),
        ("m_00001", "../m_00001", "not a file name"),
        ("m_00001", "m_00000", "hold 16 bytes of tensors, not 20"),
        ("/dense/", "/conv/", "lacks layers/conv/vars"),
    ],
)
def test_an_index_that_does_not_fit_its_shards(tmp_path, old, new, cause):
    index = write_sharded(tmp_path)
    index.write_text(index.read_text().replace(old, new))
    assert cause in refusal(index)


def test_one_shard_is_not_taken_for_the_model(tmp_path):
    write_sharded(tmp_path)
    with pytest.warns(weights.WeightsWarning, match="For all of it, name m.weights.json"):
        assert values(tmp_path / "m_00000.weights.h5") == [0, 1, 2, 3]
    in_a_layer = refusal(tmp_path / "m_00001.weights.h5")
    assert in_a_layer.endswith("this is one shard of a model. For all of it, name m.weights.json.")


@pytest.mark.parametrize(
    ("stored", "dtype", "changes"),
    [
        (np.array([0.5, np.nan, -np.inf, -0.0]), "float32", False),
        (np.array([0.1]), "float32", True),
        (np.array([1e300]), "float32", True),
        (np.array([2**24, -(2**63)]), "float32", False),
        (np.array([2**24 + 1]), "float32", True),
        (np.array([2**60 + 1]), "float32", True),
        (np.array([2**63 - 1]), "float32", True),
        (np.array([2**64 - 1], "uint64"), "float32", True),
        (np.array([True, False]), "float32", False),
        (np.array([0.1, np.inf], "float32"), "float16", False),
        (np.array([70000], "float32"), "float16", True),
        (np.array([2049]), "float16", True),
    ],
)
def test_a_cast_warns_only_if_it_changes_a_value(path, recwarn, stored, dtype, changes):
    [tensor] = weights.read(write_one(path, stored), dtype)
    assert [f"cast to {dtype} changed" in str(w.message) for w in recwarn] == [True] * changes
    with np.errstate(over="ignore"):
        assert tensor.values.tobytes() == stored.astype(dtype).tobytes()


@hypothesis.given(st.data(), st.lists(st.integers(0, 6), max_size=4), st.sampled_from("<>"))
@hypothesis.settings(max_examples=60)
def test_every_bit_survives_any_shape_and_storage(tmp_path_factory, data, shape, order):
    bits = np.random.default_rng(0).integers(0, 2**32, math.prod(shape), "uint32")
    bits[:1] = 0x7F800001  # A signalling NaN, which arithmetic would change.
    stored = bits.astype(f"{order}u4").view(f"{order}f4").reshape(shape)
    chunkings = (
        st.tuples(*(st.integers(1, n) for n in shape)) if shape and all(shape) else st.none()
    )
    chunks = data.draw(st.none() | chunkings)
    path = tmp_path_factory.getbasetemp() / "bits.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("vars/0", data=stored, chunks=chunks, compression=chunks and "gzip")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hdf5, "BLOCK", 7)
        [tensor] = weights.read(path)
    assert (tensor.values.shape, tensor.values.tobytes()) == (tuple(shape), bits.tobytes())


def test_neither_help_nor_reading_imports_h5py_keras_or_beam(path):
    script = (
        "import sys; from pipelines import cli; cli.parsers(); print(*sys.modules)\n"
        "from shardwright import weights; list(weights.read(sys.argv[1])); print(*sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, write_one(path, 1.0)], text=True
    )
    assert "shardwright.weights.hdf5" in printed.split()
    assert not {"h5py", "keras", "tensorflow", "apache_beam"} & set(printed.split())
