"""What the weights of Keras' own layers are called, in the order in which it saves them."""

import re
from typing import NamedTuple

from shardwright.weights.architecture import Layer

_AFFINE = {"gamma": "scale", "beta": "center"}
_RECURRENT = {"kernel": None, "recurrent_kernel": None, "bias": "use_bias"}
_CELLS = r"(SimpleRNN|GRU|LSTM|ConvLSTM\dD)"
# By a pattern for the class: each role, with the option that can switch it off.
_ROLES: dict[str, dict[str, str | None]] = {
    r"Dense|(Depthwise)?Conv\dD(Transpose)?": {"kernel": None, "bias": "use_bias"},
    r"SeparableConv\dD": {"depthwise_kernel": None, "pointwise_kernel": None, "bias": "use_bias"},
    "EinsumDense": {"kernel": None, "bias": "bias_axes"},
    "Embedding": {"embeddings": None},
    "PReLU": {"alpha": None},
    "BatchNormalization": {**_AFFINE, "moving_mean": None, "moving_variance": None},
    "(Layer|Group)Normalization": {**_AFFINE},
    "RMSNormalization": {"scale": None},
    "Normalization": {"mean": None, "variance": None, "count": None},
    f"{_CELLS}(Cell)?": _RECURRENT,
    "MultiHeadAttention|GroupedQueryAttention": {"kernel": None, "bias": "use_bias"},
}
NOT_TRAINED = frozenset(("moving_mean", "moving_variance", "mean", "variance", "count"))
ALL = frozenset(role for roles in _ROLES.values() for role in roles)


class Role(NamedTuple):
    group: str
    """Where in the layer's group Keras saves it, such as ``cell``. Empty for the layer's own."""
    name: str


def of(layer: Layer) -> list[Role]:
    """Empty for a layer without weights, and for one that is not known here."""
    known = next((_ROLES[kinds] for kinds in _ROLES if re.fullmatch(kinds, layer.kind)), {})
    # A quantized layer saves other tensors, in an order of its own.
    if not layer.is_from_keras or "_from_" in str(policy_of(layer)):
        return []
    names = [name for name, switch in known.items() if layer.options.get(switch or "", True)]
    groups = [""]
    if re.fullmatch(_CELLS, layer.kind):
        groups = ["cell"]
    elif layer.kind.endswith("Attention"):
        groups = [f"{part}_dense" for part in ("query", "key", "value", "output")]
    return [Role(group, name) for group in groups for name in names]


def policy_of(layer: Layer) -> object:
    """The name of its dtype policy, such as ``mixed_float16`` or ``int8_from_float32``."""
    match dtype := layer.options.get("dtype"):
        case {"config": {"mode": mode, "source_name": source}}:
            return f"{mode}_from_{source}"
        case {"config": {"name": name}}:
            return name
    return dtype or "float32"
