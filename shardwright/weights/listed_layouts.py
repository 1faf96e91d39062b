"""The layouts whose attributes list the weights: Keras 0.x, and the ``.h5`` of Keras 1 to 3."""

import itertools

import numpy as np

from shardwright.weights.hdf5 import File, Stored, text
from shardwright.weights.models import Model

_TOP_LEVEL = "top_level_model_weights"


def find(file: File) -> Model | None:
    """The model in a file whose attributes list its weights. None for any other layout."""
    for root in ("", "model_weights"):
        if (layers := _names(file, root, "layer_names")) is not None:
            return _named(file, root, layers)
    if file.attribute("", "nb_layers") is not None:
        count = _count(file, "", "nb_layers")
        return _numbered(file, [f"layer_{number}" for number in range(count)])
    if file.attribute("graph", "nb_params") is not None:
        return _numbered(file, ["graph"])
    return None


def _named(file: File, root: str, layers: list[str]) -> Model:
    if _TOP_LEVEL not in layers and _join(root, _TOP_LEVEL) in file.groups:
        # In get_weights(), a model's own weights come first in Keras 3, and last before it.
        first = text(file.attribute(root, "keras_version")).startswith("3.")
        layers = [_TOP_LEVEL, *layers] if first else [*layers, _TOP_LEVEL]
    model = Model()
    for layer in layers:
        group = _join(root, layer)
        if group not in file.groups:
            raise file.error(f"layer {layer} {_absence(file, group)}")
        for name in _names(file, group, "weight_names") or ():
            model.add(layer, name, _tensor(file, _join(group, name)))
    model.add_training_state(
        stored for path, stored in file.tensors.items() if path.startswith("optimizer_weights/")
    )
    return model


def _numbered(file: File, layers: list[str]) -> Model:
    model = Model()
    for layer in layers:
        if layer not in file.groups:
            raise file.error(f"{layer} {_absence(file, layer)}")
        for number in range(_count(file, layer, "nb_params")):
            model.add(layer, f"param_{number}", _tensor(file, f"{layer}/param_{number}"))
    return model


def _names(file: File, group: str, attribute: str) -> list[str] | None:
    """A list too long for one attribute is cut into ``layer_names0``, ``layer_names1`` and on."""
    if (whole := file.attribute(group, attribute)) is not None:
        parts = [whole]
    else:
        numbered = (file.attribute(group, f"{attribute}{n}") for n in itertools.count())
        parts = list(itertools.takewhile(lambda part: part is not None, numbered))
    return [text(name) for part in parts for name in np.ravel(part)] if parts else None


def _count(file: File, group: str, attribute: str) -> int:
    count = file.attribute(group, attribute)
    if not isinstance(count, np.integer) or not 0 <= count <= len(file.groups) + len(file.tensors):
        raise file.error(f"{_join(group, attribute)} is {count}, which does not fit the file")
    return int(count)


def _join(group: str, name: str) -> str:
    """The path of ``name`` in ``group``, resolved as HDF5 does: a leading slash is the root."""
    path = name if name.startswith("/") else f"{group}/{name}"
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def _tensor(file: File, path: str) -> Stored:
    if path not in file.tensors:
        raise file.error(f"{path} {_absence(file, path)}")
    return file.tensors[path]


def _absence(file: File, path: str) -> str:
    """Why ``path`` was not found: an unfollowed link above it, or it is simply missing."""
    while path and path not in file.tensors:
        path = path.rpartition("/")[0]
    return (path and file.tensors[path].fault) or "is listed, but missing"
