"""Walks a Keras model, applies each layer's rule, and gives the weights their new names."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from shardwright.core import wording
from shardwright.weights import roles
from shardwright.weights.architecture import Architecture, ArchitectureError, Layer
from shardwright.weights.matching import Matches
from shardwright.weights.models import Weight
from shardwright.weights.tfjs import choice, inputs, masks, wiring
from shardwright.weights.tfjs.graph import Graph, GraphLayer, Tensor
from shardwright.weights.tfjs.rules import Rule, Translation, UnsupportedError

# With the calls in nested models, each time that such a model is called.
MAX_CALLS = 20_000


@dataclasses.dataclass(frozen=True)
class Translated:
    config: dict[str, Any]
    """That of a ``tf.LayersModel``."""
    names: list[str | None]
    """What TensorFlow.js calls each of the weights. None for one that no output depends on."""
    warnings: list[str]


def translate(
    architecture: Architecture, weights: Sequence[Weight], matches: Matches
) -> Translated:
    """Raises `ArchitectureError` unless TensorFlow.js would predict what Keras does."""
    model = architecture.model
    if architecture.was_saved_by("0.0", "1.2"):
        version = architecture.keras_version
        raise ArchitectureError(f"it was saved by Keras {version}, and only 2 and 3 are translated")
    if architecture.backend == "theano":
        raise ArchitectureError("it was saved with Theano, which mirrors a convolution's kernel")
    if not choice.is_plain_model(model):
        raise ArchitectureError(f"{model.kind} is a class of your own, whose code is not saved")
    translator = _Translator(architecture, matches)
    config = translator.run()
    paths = [weight.stored.path for weight in weights]
    if strays := [path for path in paths if path not in translator.owners]:
        raise _misfit(f"no layer has {wording.some(strays)}")
    owners = (translator.owners[path] for path in paths)
    names = [f"{layer.name}/{role}" if layer.nodes else None for layer, role in owners]
    return Translated(config, names, _precision_warnings(model))


def _precision_warnings(model: Layer) -> list[str]:
    policies = {str(roles.policy_of(layer)) for layer in model.walk()}
    if narrow := " and ".join(sorted(each for each in policies if each.endswith("float16"))):
        return [f"TensorFlow.js computes in float32, so it rounds less than {narrow} does."]
    return []


def _misfit(cause: str) -> ArchitectureError:
    return ArchitectureError(f"the architecture does not fit the weights: {cause}")


@contextlib.contextmanager
def _naming(layer: Layer) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise choice.refusal({error.about(layer): [layer.name]}) from None


def _is_stateful(layer: Layer) -> bool:
    return any(each.options.get("stateful") for each in layer.walk())


def _resolved(structure: Any, values: dict[wiring.Output, Any]) -> Any:
    """The same lists and dicts, with its value in place of each `wiring.Output`."""
    if isinstance(structure, wiring.Output):
        if structure not in values:
            raise ArchitectureError(f"{structure.layer} lacks an output that is used")
        return values[structure]
    if isinstance(structure, dict):
        return {key: _resolved(item, values) for key, item in structure.items()}
    if isinstance(structure, list):
        return [_resolved(item, values) for item in structure]
    return structure


class _Translator:
    def __init__(self, architecture: Architecture, matches: Matches) -> None:
        self.owners: dict[str, tuple[GraphLayer, str]] = {}
        """By each weight's path in the file: its layer, and what that calls it."""
        self._architecture, self._matches = architecture, matches
        self._rules = choice.rules_of(architecture)
        self._has_masks = any(map(masks.is_made_by, self._rules.values()))
        self._masks_outlive = masks.outlive_recurrent_layers(architecture)
        self._wiring = functools.cache(wiring.of)
        self._graph, self._calls = Graph(), 0
        self._built_for: dict[GraphLayer, object] = {}

    def run(self) -> dict[str, Any]:
        model = self._architecture.model
        keeps_batch = _is_stateful(model)
        given = [
            self._input(layer, keeps_batch)
            for layer in inputs.layers_of(model, self._wiring(model))
        ]
        outputs = self._model(model, given, is_trainable=True)
        if any(tensor.differs_where_masked for tensor in outputs):
            raise choice.refusal({"Bidirectional whose masked steps are output": [model.name]})
        self._graph.keep_only([*given, *outputs])
        self._cast_inputs()
        return {"name": model.name, **self._graph.config(given, outputs)}

    def _input(self, layer: Layer, keeps_batch: bool) -> Tensor:
        """Keras notes the batch size that a model was first called with, but takes any other."""
        with _naming(layer):
            inputs.check(layer)
        (batch, *lengths), is_integer = inputs.shape_of(layer), inputs.is_integer(layer)
        shape = (batch if keeps_batch else None, *lengths)
        config = {"batch_input_shape": shape, "dtype": "int32" if is_integer else "float32"}
        added = self._graph.add(layer.name, Translation("InputLayer", config, [shape]))
        return self._graph.call(added, [], [shape], is_integer)[0]

    def _cast_inputs(self) -> None:
        """Only an Embedding takes int32 in TensorFlow.js. For other layers, the input casts it."""
        for layer in self._graph.layers:
            for tensor in (tensor for node in layer.nodes for tensor in node.inputs):
                source = tensor.node.layer.translation
                if source.kind == "InputLayer" and layer.translation.kind != "Embedding":
                    source.config["dtype"] = "float32"

    def _model(self, model: Layer, given: Sequence[Tensor], is_trainable: bool) -> list[Tensor]:
        wired = self._wiring(model)
        values: dict[wiring.Output, Any] = dict(zip(wiring.flat(wired.inputs), given, strict=True))
        for call in wired.calls:
            self._calls += 1
            if self._calls > MAX_CALLS:
                raise ArchitectureError(f"it has more than {MAX_CALLS:,} calls, which is the limit")
            layer = call.layer
            arguments, keywords = _resolved([call.arguments, call.keywords], values)
            with _naming(layer):
                outputs = self._call(
                    layer, arguments, keywords, is_trainable and model.is_trainable
                )
                if model.kind == "Sequential" and len(outputs) > 1:
                    raise UnsupportedError("with several outputs in a Sequential model")
            for index, output in enumerate(outputs):
                values[wiring.Output(layer.name, call.number, index)] = output
        results: list[Tensor] = _resolved(wired.outputs, values)
        if not all(isinstance(result, Tensor) for result in results):
            raise choice.refusal({"a mask as an output": [model.name]})
        return results

    def _call(
        self, layer: Layer, arguments: list[Any], keywords: dict[str, Any], is_trainable: bool
    ) -> Sequence[Tensor | masks.Mask]:
        if masks.is_operation(layer):
            return [masks.operate(layer.kind, layer.options, arguments)]
        if layer.kind.startswith("Random") and self._architecture.was_saved_by("3.0", "3.15"):
            # Those save training=True for augmentation, and override it in a prediction.
            keywords.pop("training", None)
        given = inputs.of_call(layer, rule := self._rules.get(layer), arguments, keywords)
        if rule:
            return self._apply(layer, rule, given, is_trainable)
        if not choice.is_plain_model(layer):
            raise UnsupportedError("that is called")
        inputs.check_nested(layer, self._wiring(layer), arguments[0], given)
        return self._model(layer, given, is_trainable)

    def _apply(
        self, layer: Layer, rule: Rule, given: list[Tensor], is_trainable: bool
    ) -> list[Tensor]:
        if rule.is_recurrent and self._has_masks and not (given[0].mask and len(given) == 1):
            # It keeps a mask, and then an initial state too, for all later layers.
            what = "an initial state" if len(given) > 1 else "no mask"
            raise UnsupportedError(f"with {what}, in a model with masks")
        is_integer = all(tensor.is_integer for tensor in given) and rule.integers != "made floats"
        if is_integer and rule.integers == "unsupported":
            raise UnsupportedError("on integers")
        shapes = [tensor.shape for tensor in given]
        translation = rule.translate(shapes)
        added = self._added(layer, translation, rule.built_for(shapes), is_trainable)
        outputs = self._graph.call(added, given, translation.outputs, is_integer)
        return masks.follow(rule, given, outputs, self._masks_outlive)

    def _added(
        self, layer: Layer, translation: Translation, built_for: object, is_trainable: bool
    ) -> GraphLayer:
        """The graph's layer for a call. Calls share one if, and only if, they share weights."""
        paths = self._weights_of(layer, translation)
        if not any(path in self.owners for path in paths):
            added = self._graph.add(layer.name, translation, is_trainable and layer.is_trainable)
            self._built_for[added] = built_for
            for path, role in zip(paths, translation.weights, strict=True):
                self.owners[path] = added, role
            return added
        shared = next(self.owners[path][0] for path in paths if path in self.owners)
        owners = [self.owners.get(path) for path in paths]
        is_same = shared.translation.config == translation.config
        is_same = is_same and self._built_for[shared] == built_for
        if not is_same or owners != [(shared, role) for role in translation.weights]:
            raise UnsupportedError("that is shared with a wrapper, or by inputs of other shapes")
        if _is_stateful(layer):
            raise UnsupportedError("that is shared and stateful")
        return shared

    def _weights_of(self, layer: Layer, translation: Translation) -> list[str]:
        """Their paths, if they are those that the translation needs."""
        weights = [weight for each in layer.walk() for weight in self._matches.get(each, [])]
        if len(weights) != len(translation.weights):
            raise _misfit(f"the file has other tensors, or none, for {layer.name}")
        for (role, shape), weight in zip(translation.weights.items(), weights, strict=True):
            if weight.stored.shape != shape:
                raise _misfit(f"{layer.name} needs a {role} of {shape}, not {weight.stored.shape}")
            if not weight.is_float:
                raise UnsupportedError(f"with a {role} of {weight.dtype}")
        return [weight.stored.path for weight in weights]
