"""Small files in Keras' layouts for the other tests of weights, and a check that they are true."""

import gzip
import json
import zipfile

import h5py
import numpy as np

from shardwright.sources import inputs
from shardwright.storage import Storage
from shardwright.weights import exporting, plans
from shardwright.weights.settings import WeightsSettings


def ramp(*shape, start=0, dtype="float32"):
    return np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def write_listed(path, layers, root="/"):
    """Keras 2's layout, from ``{layer: {weight: values}}``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        top = file.require_group(root)
        top.attrs["layer_names"] = [name.encode() for name in layers]
        for layer, weights in layers.items():
            group = top.create_group(layer)
            group.attrs["weight_names"] = [name.encode() for name in weights]
            for name, values in weights.items():
                group[name] = values
    return path


def write_one(path, values):
    return write_listed(path, {"layer": {"w": values}})


def write_tree(path, tensors, **options):
    """Any layout, from ``{path: values}``, made in that order."""
    with h5py.File(path, "w", **options) as file:
        for name, values in tensors.items():
            file[name] = values
    return path


def write_archive(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_sharded(folder):
    """One layer over two shards, with the values 0 to 4."""
    names = ["m_00000.weights.h5", "m_00001.weights.h5"]
    write_tree(folder / names[0], {"layers/dense/vars/0": ramp(4, 1)})
    write_tree(folder / names[1], {"layers/dense/vars/1": ramp(1, start=4)})
    index = {"metadata": {"total_size": 20.0}, "weight_map": {"/layers/dense/vars": names}}
    (folder / "m.weights.json").write_text(json.dumps(index, indent=4))
    return folder / "m.weights.json"


def export_directly(path, **options):
    """One export without a pipeline, which is quicker."""
    settings, storage = WeightsSettings(inputs=path, **options), Storage()
    [job] = plans.plan(inputs.match([str(path)], (), storage), settings, storage.folder)
    return exporting.export(job, storage.folder)


def read_buffer(folder, stem="model"):
    """The metadata and the unzipped buffer, with none of our code."""
    metadata = json.loads((folder / f"{stem}_metadata.json").read_text())
    return metadata, gzip.decompress((folder / f"{stem}_weights.buf.gz").read_bytes())


def test_keras_loads_the_files_that_we_make_up(tmp_path):
    import keras

    listed = write_listed(tmp_path / "m.h5", {"d": {"k": ramp(4, 1), "b": ramp(1, start=4)}})
    for path in (listed, write_sharded(tmp_path)):
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.load_weights(path)
        assert [w.tolist() for w in model.get_weights()] == [[[0], [1], [2], [3]], [4]]
