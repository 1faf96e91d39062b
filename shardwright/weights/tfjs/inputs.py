"""The inputs of a model, and those of one call of a layer."""

from collections.abc import Sequence
from typing import Any

from shardwright.weights import roles
from shardwright.weights.architecture import ArchitectureError, Layer, plain
from shardwright.weights.tfjs import choice, wiring
from shardwright.weights.tfjs.graph import Tensor
from shardwright.weights.tfjs.rules import Rule, Shape, UnsupportedError, on_input, unsupported

_OPTIONS = ("name", "dtype", "batch_shape", "batch_input_shape", "trainable")
_INTEGERS = ("int", "uint", "bool")


def layers_of(model: Layer, wired: wiring.Wiring) -> list[Layer]:
    """For a Sequential model without an InputLayer, a stand-in with the shape it was built for."""
    if model.kind != "Sequential":
        by_name = {layer.name: layer for layer in model.members.values()}
        found = [by_name.get(each.layer, model) for each in wiring.flat(wired.inputs)]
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
            return [Layer("InputLayer", f"{first.name}_input", {"batch_shape": shape}, {}, {})]
    if choice.is_plain_model(first):
        return layers_of(first, wiring.of(first))
    raise ArchitectureError("it does not say the input's shape. Start it with keras.Input")


def check(layer: Layer) -> None:
    """Refuses an InputLayer that ``predict`` cannot feed."""
    if len(shape := shape_of(layer)) < 2:  # It would give such input a second axis.
        raise on_input(shape)
    if not str(dtype := roles.policy_of(layer)).startswith(("float", "bfloat", *_INTEGERS)):
        raise unsupported("dtype", dtype)
    for option, value in layer.options.items():
        if value and option not in _OPTIONS:
            raise unsupported(option, value)


def shape_of(layer: Layer) -> Shape:
    shape = plain(layer.options.get("batch_shape") or layer.options.get("batch_input_shape"))
    if isinstance(shape, list) and all(n is None or (type(n) is int and n > 0) for n in shape):
        return tuple(shape)
    raise unsupported("batch_shape", shape)


def is_integer(layer: Layer) -> bool:
    return str(roles.policy_of(layer)).startswith(_INTEGERS)


def check_nested(model: Layer, wired: wiring.Wiring, given: Any, inputs: Sequence[Tensor]) -> None:
    """Refuses tensors that Keras would fit to a nested model's inputs, by name, rank or type."""
    declared = list(wiring.flat(wired.inputs))
    keys = [sorted(each) if isinstance(each, dict) else None for each in (given, wired.inputs)]
    if len(inputs) != len(declared) or (len(inputs) > 1 and keys[0] != keys[1]):
        raise UnsupportedError("on other inputs than its own")
    if not any(layer.kind == "InputLayer" for layer in model.members.values()):
        return
    for output, layer, tensor in zip(declared, layers_of(model, wired), inputs, strict=True):
        if len(shape_of(layer)) != len(tensor.shape):
            raise on_input(tensor.shape)
        if is_integer(layer) and not tensor.is_integer:
            users = {call.layer.kind for call in wired.calls if output in call.needs()}
            if not users <= {"Embedding", "NotEqual"}:  # An Embedding casts its input itself.
                raise UnsupportedError("that casts floats to integers")


def of_call(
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
        if name == "initial_state" and rule and rule.is_recurrent:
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
