"""Walks a Keras model, applies each layer's rule, and gives the weights their new names."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from shardwright.core import wording
from shardwright.weights import roles
from shardwright.weights.architecture import Architecture, ArchitectureError, Layer, plain
from shardwright.weights.matching import Matches
from shardwright.weights.models import Weight
from shardwright.weights.tfjs import (
    basic_layers,
    masks,
    merge_layers,
    sequence_layers,
    spatial_layers,
    wiring,
)
from shardwright.weights.tfjs.graph import Graph, GraphLayer, Tensor
from shardwright.weights.tfjs.rules import (
    Rule,
    Shape,
    Translation,
    UnsupportedError,
    on_input,
    unsupported,
)

# With the calls in nested models, each time that such a model is called.
MAX_CALLS = 20_000
RULES = basic_layers.RULES | spatial_layers.RULES | merge_layers.RULES | sequence_layers.RULES
_MODELS = ("Sequential", "Functional", "Model")
_INPUT_OPTIONS = ("name", "dtype", "batch_shape", "batch_input_shape", "trainable")


@dataclasses.dataclass(frozen=True)
class Translated:
    config: dict[str, Any]
    """That of a ``tf.LayersModel``."""
    names: list[str]
    """What TensorFlow.js calls each of the weights."""
    warnings: list[str]


def translate(
    architecture: Architecture, weights: Sequence[Weight], matches: Matches
) -> Translated:
    """Raises `ArchitectureError` unless TensorFlow.js would predict what Keras does."""
    model, version = architecture.model, architecture.keras_version
    if version and version.startswith(("0.", "1.")):
        raise ArchitectureError(f"it was saved by Keras {version}, and only 2 and 3 are translated")
    if architecture.backend == "theano":
        raise ArchitectureError("it was saved with Theano, which mirrors a convolution's kernel")
    if not _is_plain_model(model):
        raise ArchitectureError(f"{model.kind} is a class of your own, whose code is not saved")
    translator = _Translator(architecture, matches)
    config = translator.run(model)
    paths = [weight.stored.path for weight in weights]
    if strays := [path for path in paths if path not in translator.names]:
        raise _misfit(f"no layer has {wording.some(strays)}")
    warnings = []
    if halves := {str(roles.policy_of(layer)) for layer in translator.rules} - {
        "float32",
        "float64",
    }:
        warnings.append(
            f"TensorFlow.js computes in float32, so its results differ by rounding from those of "
            f"{' and '.join(sorted(halves))}."
        )
    return Translated(config, [translator.names[path] for path in paths], warnings)


def _is_plain_model(layer: Layer) -> bool:
    return layer.kind in _MODELS and layer.is_from_keras and layer.is_model


def _is_mask_operation(layer: Layer) -> bool:
    return layer.kind in masks.OPERATIONS and layer.is_from_keras


def _rules_of(model: Layer, version: str | None) -> dict[Layer, Rule]:
    """The rule of each layer. The error names all layers that have none, not only the first."""
    rules, refused = {}, collections.defaultdict[str, list[str]](list)
    pending = collections.deque([model])
    while pending:
        layer = pending.popleft()
        try:
            if _is_plain_model(layer):
                pending += layer.members.values()
            elif layer.kind != "InputLayer" and not _is_mask_operation(layer):
                rules[layer] = _rule_of(layer, version)
        except UnsupportedError as error:
            refused[f"{layer.kind} {error}".strip()].append(layer.name)
    if refused:
        raise _refusal(refused)
    return rules


def _rule_of(layer: Layer, version: str | None) -> Rule:
    if not layer.is_from_keras and layer.kind in RULES:
        raise UnsupportedError("of your own")
    if (rule := RULES.get(layer.kind)) is None:
        raise UnsupportedError("")
    members: dict[str, Rule | None] = {}
    for group, member in layer.members.items():
        try:
            inner = _rule_of(member, version)
        except UnsupportedError as error:
            raise UnsupportedError(f"around {member.kind} {error}".strip()) from None
        if (inner.mask == "used") != (layer.kind == "Bidirectional") or _makes_mask(inner):
            raise UnsupportedError(f"around {member.kind}")
        is_implied = group == "backward_layer" and not layer.options.get(group)
        members[group.removeprefix("forward_")] = None if is_implied else inner
    return rule.of(layer, version, **members)


def _makes_mask(rule: Rule) -> bool:
    return isinstance(rule, basic_layers.Masking) or getattr(rule, "mask_zero", False)


def _refusal(names_by_cause: dict[str, list[str]]) -> ArchitectureError:
    causes = [f"{cause} ({wording.some(names)})" for cause, names in names_by_cause.items()]
    advice = ". A GRU that was trained with reset_after=False runs" * ("reset_after" in str(causes))
    listed = "; ".join(causes[:20]) + "; and more" * (len(causes) > 20)
    return ArchitectureError(f"TensorFlow.js cannot run these as Keras does: {listed}{advice}")


def _refusal_of(layer: Layer, error: UnsupportedError) -> ArchitectureError:
    return _refusal({f"{layer.kind} {error}".strip(): [layer.name]})


def _misfit(cause: str) -> ArchitectureError:
    return ArchitectureError(f"the architecture does not fit the weights: {cause}")


class _Translator:
    def __init__(self, architecture: Architecture, matches: Matches) -> None:
        self.rules = _rules_of(architecture.model, architecture.keras_version)
        self.names: dict[str, str] = {}
        """The name that each weight gets, by its path in the file."""
        self._matches, self._graph = matches, Graph()
        self._wiring = functools.cache(wiring.of)
        self._has_masks = any(map(_makes_mask, self.rules.values()))
        self._masks_outlive = masks.outlive_recurrent_layers(architecture)
        self._version, self._calls = architecture.version, 0
        # By the path of its first weight: a layer, and what its first call has built it for.
        self._shared: dict[str, tuple[GraphLayer, object]] = {}

    def run(self, model: Layer) -> dict[str, Any]:
        inputs = [self._input(layer) for layer in self._input_layers(model)]
        outputs = self._model(model, inputs, is_trainable=True)
        for tensor in outputs:
            if tensor.differs_where_masked:
                raise _refusal({"Bidirectional whose masked steps are output": [model.name]})
        self._keep_ids_exact()
        return {"name": model.name, **self._graph.config(inputs, outputs)}

    def _input_layers(self, model: Layer) -> list[Layer]:
        """For a Sequential model without one, a stand-in that has the shape it was built for."""
        inputs = wiring.flat(self._wiring(model).inputs)
        if model.kind != "Sequential":
            by_name = {layer.name: layer for layer in model.members.values()}
            found = [by_name.get(each.layer, model) for each in inputs]
            if any(layer.kind != "InputLayer" for layer in found):
                raise ArchitectureError(f"an input of {model.name} is no InputLayer")
            return found
        first = next(iter(model.members.values()))
        if first.kind == "InputLayer":
            return [first]
        match first.options, model.options, model.saved:
            case (
                ({"batch_input_shape": shape}, _, _)
                | (_, {"build_input_shape": shape}, _)
                | (_, _, {"build_config": {"input_shape": shape}})
            ):
                options = {"batch_shape": shape}
                return [Layer("InputLayer", f"{first.name}_input", options, {}, {})]
        if _is_plain_model(first):
            return self._input_layers(first)
        raise ArchitectureError("it does not say the input's shape. Start it with keras.Input")

    def _input(self, layer: Layer) -> Tensor:
        try:
            shape, dtype = _shape_of(layer), str(roles.policy_of(layer))
            if len(shape) < 2:  # predict() gives such input a second axis.
                raise on_input(shape)
            if not dtype.startswith(("float", "bfloat", "int", "uint", "bool")):
                raise unsupported("dtype", dtype)
            for option, value in layer.options.items():
                if value and option not in _INPUT_OPTIONS:
                    raise unsupported(option, value)
        except UnsupportedError as error:
            raise _refusal_of(layer, error) from None
        config = {"batch_input_shape": shape, "dtype": "int32" if "int" in dtype else "float32"}
        added = self._graph.add(layer.name, Translation("InputLayer", config, [shape]))
        return self._graph.call(added, [], [shape])[0]

    def _keep_ids_exact(self) -> None:
        """Only an Embedding takes int32 in TensorFlow.js. For other layers, the input casts it."""
        for layer in self._graph.layers:
            for tensor in (tensor for node in layer.nodes for tensor in node.inputs):
                source = tensor.node.layer.translation
                if source.kind == "InputLayer" and layer.translation.kind != "Embedding":
                    source.config["dtype"] = "float32"

    def _model(self, model: Layer, inputs: Sequence[Tensor], is_trainable: bool) -> list[Tensor]:
        wired = self._wiring(model)
        values: dict[wiring.Output, Any] = dict(zip(wiring.flat(wired.inputs), inputs, strict=True))

        def resolved(structure: Any) -> Any:
            if isinstance(structure, wiring.Output):
                if structure not in values:
                    raise ArchitectureError(f"{structure.layer} lacks an output that is used")
                return values[structure]
            if isinstance(structure, dict):
                return {key: resolved(item) for key, item in structure.items()}
            return list(map(resolved, structure)) if isinstance(structure, list) else structure

        for call in wired.calls:
            self._calls += 1
            if self._calls > MAX_CALLS:
                raise ArchitectureError(f"it has more than {MAX_CALLS:,} calls, which is the limit")
            layer, arguments = call.layer, resolved(call.arguments)
            try:
                if _is_mask_operation(layer):
                    outputs: list[Any] = [masks.operate(layer.kind, layer.options, arguments)]
                else:
                    trains = is_trainable and model.is_trainable
                    outputs = self._call(layer, arguments, resolved(call.keywords), trains)
                if model.kind == "Sequential" and len(outputs) > 1:
                    raise UnsupportedError("with several outputs in a Sequential model")
            except UnsupportedError as error:
                raise _refusal_of(layer, error) from None
            for index, output in enumerate(outputs):
                values[wiring.Output(layer.name, call.number, index)] = output
        results: list[Tensor] = resolved(wired.outputs)
        if not all(isinstance(result, Tensor) for result in results):
            raise _refusal({"a mask as an output": [model.name]})
        return results

    def _call(
        self, layer: Layer, arguments: list[Any], keywords: dict[str, Any], is_trainable: bool
    ) -> list[Tensor]:
        rule = self.rules.get(layer)
        if rule is None and not _is_plain_model(layer):
            raise UnsupportedError("that is called")
        if layer.kind.startswith("Random") and [3] < self._version < [3, 16]:
            keywords.pop("training", None)  # They save its default, which predict() overrides.
        inputs = _inputs_of(layer, rule, arguments, keywords)
        if rule is None:
            self._check_nested(layer, arguments[0], inputs)
            return self._model(layer, inputs, is_trainable)
        if rule.mask == "used" and self._has_masks and not (inputs[0].mask and len(inputs) == 1):
            # It keeps a mask, and then an initial state too, for all later layers.
            given = "an initial state" if len(inputs) > 1 else "no mask"
            raise UnsupportedError(f"with {given}, in a model with masks")
        shapes = [tensor.shape for tensor in inputs]
        translation = rule.translate(shapes)
        added = self._added(layer, translation, rule.built_for(shapes), is_trainable)
        outputs = self._graph.call(added, inputs, translation.outputs)
        return masks.follow(rule, inputs, outputs, self._masks_outlive)

    def _check_nested(self, model: Layer, given: Any, inputs: Sequence[Tensor]) -> None:
        """Keras fits what it is given to a model's inputs by name and by rank. That is not done."""
        declared = self._wiring(model).inputs
        keys = [sorted(each) if isinstance(each, dict) else None for each in (given, declared)]
        if len(inputs) != len(list(wiring.flat(declared))) or (
            len(inputs) > 1 and keys[0] != keys[1]
        ):
            raise UnsupportedError("on other inputs than its own")
        if any(layer.kind == "InputLayer" for layer in model.members.values()):
            ranks = [len(_shape_of(layer)) for layer in self._input_layers(model)]
            if ranks != [len(tensor.shape) for tensor in inputs]:
                raise on_input(*(tensor.shape for tensor in inputs))

    def _added(
        self, layer: Layer, translation: Translation, built_for: object, is_trainable: bool
    ) -> GraphLayer:
        """The graph's layer for a call. Calls share one if, and only if, they share weights."""
        weights = [weight for each in layer.walk() for weight in self._matches.get(each, [])]
        if len(weights) != len(translation.weights):
            raise _misfit(f"the file has other tensors, or none, for {layer.name}")
        for (role, shape), weight in zip(translation.weights.items(), weights, strict=True):
            if weight.stored.shape != shape:
                raise _misfit(f"{layer.name} needs a {role} of {shape}, not {weight.stored.shape}")
            if not weight.is_float:
                raise UnsupportedError(f"with a {role} of {weight.dtype}")
        if weights and (shared := self._shared.get(weights[0].stored.path)):
            first = shared[0].translation
            if (first.config, shared[1]) != (translation.config, built_for):
                raise UnsupportedError("that is shared by inputs of different shapes")
            if first.config.get("layer", {}).get("config", first.config).get("stateful"):
                raise UnsupportedError("that is shared and stateful")
            return shared[0]
        added = self._graph.add(layer.name, translation, is_trainable and layer.is_trainable)
        for role, weight in zip(translation.weights, weights, strict=True):
            if self.names.setdefault(weight.stored.path, name := f"{added.name}/{role}") != name:
                raise UnsupportedError("that shares only some of its weights")
            self._shared[weights[0].stored.path] = added, built_for
        return added


def _shape_of(layer: Layer) -> Shape:
    shape = plain(layer.options.get("batch_shape") or layer.options.get("batch_input_shape"))
    if not isinstance(shape, list) or not all(
        n is None or (type(n) is int and n > 0) for n in shape
    ):
        raise unsupported("batch_shape", shape)
    return tuple(shape)


def _inputs_of(
    layer: Layer, rule: Rule | None, arguments: list[Any], keywords: dict[str, Any]
) -> list[Tensor]:
    """The tensors of a call, with any initial state last. It refuses every other argument."""
    # In Keras 3, x + y and x * y are operations with the layers' names, and with two arguments.
    most = 2 if layer.kind in ("Add", "Multiply") else 1
    inputs = list(wiring.flat(arguments))
    if not inputs or len(arguments) > most or not all(isinstance(x, Tensor) for x in inputs):
        raise UnsupportedError("on arguments that are not tensors")
    for name, value in keywords.items():
        given = [each for each in wiring.flat(value) if each is not None]
        if name == "initial_state" and rule and rule.mask == "used":
            if not all(isinstance(state, Tensor) for state in given):
                raise UnsupportedError("with a constant initial_state")
            inputs += given
        elif name == "mask":
            if given and given != [tensor.mask for tensor in inputs if tensor.mask]:
                raise UnsupportedError("that is called with a mask of your own")
        elif name == "training":
            if value and (rule is None or rule.is_random_in_training):
                raise UnsupportedError("that is called with training=True")
        elif given:
            raise UnsupportedError(f"that is called with {name}")
    return inputs
