"""Chooses the rule for each layer of a model, and names the layers that have none."""

import collections

from shardwright.core import wording
from shardwright.weights.architecture import Architecture, ArchitectureError, Layer
from shardwright.weights.tfjs import (
    basic_layers,
    masks,
    merge_layers,
    sequence_layers,
    spatial_layers,
)
from shardwright.weights.tfjs.rules import Rule, UnsupportedError

RULES = basic_layers.RULES | spatial_layers.RULES | merge_layers.RULES | sequence_layers.RULES
_MODELS = ("Sequential", "Functional", "Model")
_MOST_CAUSES = 20


def is_plain_model(layer: Layer) -> bool:
    """Not a subclass, which may do anything with its layers."""
    return layer.kind in _MODELS and layer.is_from_keras and layer.is_model


def rules_of(architecture: Architecture) -> dict[Layer, Rule]:
    """The error names all the layers that have no rule, not only the first."""
    rules, refused = {}, collections.defaultdict[str, list[str]](list)
    pending = collections.deque([architecture.model])
    while pending:
        layer = pending.popleft()
        try:
            if is_plain_model(layer):
                pending += layer.members.values()
            elif layer.kind != "InputLayer" and not masks.is_operation(layer):
                rules[layer] = _rule_of(layer, architecture.keras_version)
        except UnsupportedError as error:
            refused[error.about(layer)].append(layer.name)
    if refused:
        raise refusal(refused)
    return rules


def _rule_of(layer: Layer, version: str | None) -> Rule:
    if (rule := RULES.get(layer.kind)) is None:
        raise UnsupportedError("")
    if not layer.is_from_keras:
        raise UnsupportedError("of your own")
    members: dict[str, Rule | None] = {}
    for group, member in layer.members.items():
        try:
            inner = _rule_of(member, version)
        except UnsupportedError as error:
            raise UnsupportedError(f"around {error.about(member)}") from None
        # Bidirectional takes only recurrent layers, and TimeDistributed only others.
        if inner.is_recurrent != rule.is_recurrent or masks.is_made_by(inner):
            raise UnsupportedError(f"around {member.kind}")
        is_implied = group == "backward_layer" and not layer.options.get(group)
        members[group.removeprefix("forward_")] = None if is_implied else inner
    return rule.of(layer, version, **members)


def refusal(names_by_cause: dict[str, list[str]]) -> ArchitectureError:
    causes = [f"{cause} ({wording.some(names)})" for cause, names in names_by_cause.items()]
    text = "; ".join(causes[:_MOST_CAUSES])
    if len(causes) > _MOST_CAUSES:
        text += "; and more"
    if any(cause.endswith("reset_after=True") for cause in names_by_cause):
        text += ". A GRU runs there only if it was trained with reset_after=False"
    return ArchitectureError(f"TensorFlow.js cannot run these as Keras does: {text}")
