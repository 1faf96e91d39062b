"""Follows masks of time steps through a model, and refuses where the two libraries part.

Both hand a mask from Embedding or Masking, through layers that treat each step alone, to the
recurrent layers. Beyond that, TensorFlow.js loses masks, or gives a layer some other tensor's.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from shardwright.weights.architecture import Architecture, Layer
from shardwright.weights.tfjs import basic_layers, sequence_layers
from shardwright.weights.tfjs.graph import Node, Tensor
from shardwright.weights.tfjs.rules import Rule, UnsupportedError, unsupported


class Mask(NamedTuple):
    """True where a tensor is not ``value``, or, if ``is_reduced``, where any of a step is not."""

    node: Node
    output: int
    value: float
    is_reduced: bool


def is_operation(layer: Layer) -> bool:
    """Some versions of Keras 3 save the making of a mask as operations in the graph."""
    return layer.kind in ("NotEqual", "Any") and layer.is_from_keras


def operate(kind: str, options: dict[str, Any], arguments: list[Any]) -> Mask:
    match kind, arguments, options:
        case "NotEqual", [Tensor() as tensor, int(value) | float(value)], _:
            return Mask(tensor.node, tensor.index, value, False)
        case "Any", [Mask() as mask], {"axis": -1 | [-1], "keepdims": False}:
            return mask._replace(is_reduced=True)
    raise UnsupportedError("")


def is_made_by(rule: Rule) -> bool:
    is_embedding = isinstance(rule, basic_layers.Embedding) and rule.mask_zero
    return is_embedding or isinstance(rule, basic_layers.Masking)


def _made_by(rule: Rule, tensor: Tensor) -> Mask | None:
    if isinstance(rule, basic_layers.Masking):
        return Mask(tensor.node, tensor.index, rule.mask_value, True)
    return Mask(tensor.node, tensor.index, 0, False) if is_made_by(rule) else None


def outlive_recurrent_layers(architecture: Architecture) -> bool:
    """Whether a mask is known to do so in the Keras that saved the model.

    From 3.16 on, recurrent layers and TimeDistributed drop it. ``to_json()`` names no version.
    """
    has_operations = any(map(is_operation, architecture.model.walk()))
    return has_operations or architecture.was_saved_by("2.0", "3.15")


def follow(
    rule: Rule, inputs: Sequence[Tensor], outputs: list[Tensor], outlives: bool
) -> list[Tensor]:
    """The outputs of a call, with their masks. ``outlives`` is `outlive_recurrent_layers`."""
    first = inputs[0]
    if not any(tensor.mask for tensor in inputs):
        return [dataclasses.replace(tensor, mask=_made_by(rule, first)) for tensor in outputs]
    differs, is_in_doubt = first.differs_where_masked, first.is_mask_in_doubt
    if rule.mask == "dropped" and not differs:
        return outputs
    if rule.is_recurrent and is_in_doubt:
        raise UnsupportedError("after a layer that may drop the mask, as Keras does from 3.16 on")
    if rule.is_recurrent:
        if not _gives_masked_steps(rule):
            return outputs
        # At a masked step TensorFlow.js repeats the last output, and Bidirectional gives zeros.
        differs, is_in_doubt = isinstance(rule, sequence_layers.Bidirectional), not outlives
    elif rule.mask == "passed on" and len(first.shape) == 3 and _treats_steps_alone(rule):
        is_in_doubt |= isinstance(rule, sequence_layers.TimeDistributed) and not outlives
    else:
        raise UnsupportedError("on masked input")
    return [
        dataclasses.replace(
            tensor, mask=first.mask, differs_where_masked=differs, is_mask_in_doubt=is_in_doubt
        )
        for tensor in outputs
    ]


def _treats_steps_alone(rule: Rule) -> bool:
    if isinstance(rule, basic_layers.LayerNormalization):
        return rule.axis in (-1, 2, (-1,), (2,))
    if isinstance(rule, sequence_layers.TimeDistributed):
        return isinstance(rule.layer, basic_layers.Dense | basic_layers.Dropout)
    return True


def _gives_masked_steps(rule: Any) -> bool:
    """Whether a recurrent layer's output has the steps of its masked input."""
    is_both_ways = isinstance(rule, sequence_layers.Bidirectional)
    layer: sequence_layers.SimpleRNN = rule.layer if is_both_ways else rule
    if layer.zero_output_for_mask and not is_both_ways:
        raise unsupported("zero_output_for_mask", True)
    is_misaligned = layer.return_state or (is_both_ways and layer.go_backwards)
    if layer.stateful or (layer.return_sequences and is_misaligned):
        raise UnsupportedError("on masked input")
    return layer.return_sequences
