"""Warnings of what a model has learned, or was given, that is not among its weights."""

import re
from collections.abc import Iterable, Sequence

from shardwright.core import wording
from shardwright.weights.architecture import Architecture, group_name

_LOOKUPS = ["TextVectorization", "StringLookup", "IntegerLookup"]
_LOOKUP_GROUP = re.compile(rf"(^|[/\\])({'|'.join(map(group_name, _LOOKUPS))})(_[0-9]+)?$")
# Classes that keep numbers in their config, with the option that holds them.
_IN_CONFIG = {
    "Normalization": ("mean", "mean and variance"),
    "Discretization": ("bin_boundaries", "bin boundaries"),
}


def warnings(
    architecture: Architecture | None, groups: Iterable[str], assets: Sequence[str]
) -> list[str]:
    """``groups`` are those of the HDF5 files, and ``assets`` the other files of an archive."""
    layers = list(architecture.model.walk()) if architecture else []
    lookups = [layer.name for layer in layers if layer.kind in _LOOKUPS]
    left_out = {"the vocabulary of": lookups or list(filter(_LOOKUP_GROUP.search, groups))}
    for kind, (option, content) in _IN_CONFIG.items():
        left_out[f"the {content} of"] = [
            layer.name
            for layer in layers
            if layer.kind == kind and layer.options.get(option) is not None
        ]
    is_told = bool(left_out["the vocabulary of"])
    left_out["the archive's"] = [
        asset for asset in assets if not (is_told and asset.endswith("/vocabulary.txt"))
    ]
    return [
        f"left out {what} {wording.some(names)}, which Keras does not keep as weights. "
        "The model needs that too."
        for what, names in left_out.items()
        if names
    ]
