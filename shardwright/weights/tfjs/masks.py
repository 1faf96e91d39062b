"""Follows masks of time steps through a model, and refuses where the two libraries part.

Both hand a mask from Embedding or Masking, through layers that treat each step alone, to the
recurrent layers. Beyond that, TensorFlow.js loses masks, or gives a layer some other tensor's.
"""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from shardwright.weights.tfjs import basic_layers, sequence_layers
from shardwright.weights.tfjs.graph import Node, Tensor
from shardwright.weights.tfjs.rules import Rule, UnsupportedError, unsupported

# Some versions of Keras 3 save the making of a mask as these operations.
OPERATIONS = ("NotEqual", "Any")


class Mask(NamedTuple):
    """True where a tensor is not ``value``, or, if ``is_reduced``, where any of a step is not."""

    node: Node
    output: int
    value: float
    is_reduced: bool


def operate(kind: str, options: dict[str, Any], arguments: list[Any]) -> Mask:
    match kind, arguments, options:
        case "NotEqual", [Tensor() as tensor, int(value) | float(value)], _:
            return Mask(tensor.node, tensor.index, value, False)
        case "Any", [Mask() as mask], {"axis": -1 | [-1], "keepdims": False}:
            return mask._replace(is_reduced=True)
    raise UnsupportedError("")


def made_by(rule: Rule, tensor: Tensor) -> Mask | None:
    if isinstance(rule, basic_layers.Masking):
        return Mask(tensor.node, tensor.index, rule.mask_value, True)
    if isinstance(rule, basic_layers.Embedding) and rule.mask_zero:
        return Mask(tensor.node, tensor.index, 0, False)
    return None


def follow(rule: Rule, inputs: Sequence[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """The outputs of a call, with their masks."""
    first = inputs[0]
    if not any(tensor.mask for tensor in inputs):
        return [_masked(tensor, made_by(rule, first), False) for tensor in outputs]
    if rule.mask == "used" and len(inputs) == 1:
        return _of_recurrent(rule, first, outputs)
    if rule.mask == "passed on" and len(first.shape) == 3 and _treats_steps_alone(rule):
        return [_masked(outputs[0], first.mask, first.differs_where_masked)]
    if rule.mask == "dropped" and not first.differs_where_masked:
        return outputs
    raise UnsupportedError("on masked input")


def _treats_steps_alone(rule: Rule) -> bool:
    if isinstance(rule, basic_layers.LayerNormalization):
        return rule.axis in (-1, 2, (-1,), (2,))
    if isinstance(rule, sequence_layers.TimeDistributed):
        return isinstance(rule.layer, basic_layers.Dense | basic_layers.Dropout)
    return True


def _of_recurrent(rule: Any, given: Tensor, outputs: list[Tensor]) -> list[Tensor]:
    """At a masked step TensorFlow.js repeats the last output, and Keras may give zeros."""
    is_both_ways = isinstance(rule, sequence_layers.Bidirectional)
    layer: sequence_layers.SimpleRNN = rule.layer if is_both_ways else rule
    if layer.zero_output_for_mask and not is_both_ways:
        raise unsupported("zero_output_for_mask", True)
    if not layer.return_sequences:
        return outputs
    if layer.return_state or (is_both_ways and layer.go_backwards):
        raise UnsupportedError("on masked input")
    return [_masked(tensor, given.mask, is_both_ways) for tensor in outputs]


def _masked(tensor: Tensor, mask: Hashable, differs: bool) -> Tensor:
    return dataclasses.replace(tensor, mask=mask, differs_where_masked=differs)
