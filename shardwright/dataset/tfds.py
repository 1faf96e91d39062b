"""The two files from which ``tensorflow_datasets.builder_from_directory`` opens a dataset."""

import json
from typing import Any

from shardwright.dataset import model_inputs
from shardwright.dataset.manifest import Feature, Form, Manifest

INFO, FEATURES = "dataset_info.json", "features.json"
_CLASSES = "tensorflow_datasets.core.features"
_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}


def files(dataset: Manifest) -> dict[str, list[bytes]]:
    """Each file's name and content: TFDS's protocol buffers, in JSON."""
    info: dict[str, Any] = {
        "name": f"shardwright_{dataset.pipeline}",
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "splits": [
            {
                "name": name,
                "shardLengths": [shard.records for shard in split.shards],
                "numBytes": sum(shard.bytes for shard in split.shards),
                "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
            }
            for name, split in dataset.splits.items()
            if split.shards
        ],
    }
    forms = model_inputs.forms(dataset)
    described = {name: _feature(each, forms[name]) for name, each in dataset.features.items()}
    if dataset.picture:
        image = {"shape": {"dimensions": [-1, -1, 3]}, "dtype": "uint8"}
        described[dataset.picture] = _connector("image_feature.Image", image=image)
    if dataset.target:
        others = {name: {"featureKey": name} for name in described if name != dataset.target}
        inputs = others[dataset.picture] if dataset.picture else {"dict": {"dict": others}}
        info["supervisedKeys"] = {"tuple": {"items": [inputs, {"featureKey": dataset.target}]}}
    features = _connector("features_dict.FeaturesDict", featuresDict={"features": described})
    contents = {INFO: info, FEATURES: features}
    return {name: [json.dumps(content, indent=1).encode()] for name, content in contents.items()}


def _feature(feature: Feature, form: Form) -> dict[str, Any]:
    """Describes a feature to TFDS.

    TFDS cannot parse a missing value, so a feature that has any is declared as a Sequence, which
    may be empty. So is one that the dataset of ``--schema-from`` has to declare so.
    """
    varies = feature.missing or form.masked or None in (*feature.shape, *form.shape)
    shape = {"dimensions": [] if varies else feature.shape}
    tensor = {"shape": shape, "dtype": _DTYPES[feature.type], "encoding": "none"}
    one = _connector("tensor_feature.Tensor", tensor=tensor)
    if varies:
        return _connector("sequence_feature.Sequence", sequence={"feature": one, "length": -1})
    return one


def _connector(name: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"{_CLASSES}.{name}", **content}
