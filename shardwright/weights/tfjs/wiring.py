"""How the layers of one Keras model are connected, as Keras 2 and Keras 3 each spell it."""

import dataclasses
import graphlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from shardwright.weights.architecture import ArchitectureError, Layer, plain

_UNCLEAR = "its layers are not connected as Keras saves them"


class Output(NamedTuple):
    """One output of one call of a layer."""

    layer: str
    call: int
    index_: int


@dataclasses.dataclass(frozen=True)
class Call:
    layer: Layer
    number: int
    """It counts the calls of a shared layer."""
    arguments: list[Any]
    """The positional ones, with an `Output` in place of each tensor."""
    keywords: dict[str, Any]

    def needs(self) -> list[Output]:
        return [each for each in flat([self.arguments, self.keywords]) if isinstance(each, Output)]


@dataclasses.dataclass(frozen=True)
class Wiring:
    inputs: Any
    """An `Output` of an input layer, or lists and dicts of them."""
    calls: list[Call]
    """Each comes after those whose outputs it needs."""
    outputs: list[Output]


def flat(structure: Any) -> Iterator[Any]:
    """The items of nested lists and dicts in Keras' order, which sorts a dict by its keys."""
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure)]
    if isinstance(structure, list):
        for item in structure:
            yield from flat(item)
    else:
        yield structure


def of(model: Layer) -> Wiring:
    if not model.members:
        raise ArchitectureError(f"{model.name} lists no layers")
    return _of_sequential(model) if model.kind == "Sequential" else _of_functional(model)


def _of_sequential(model: Layer) -> Wiring:
    first = last = Output("", 0, 0)
    calls = []
    for number, layer in enumerate(model.members.values()):
        if layer.kind != "InputLayer":
            calls.append(Call(layer, number, [last], {}))
            last = Output(layer.name, number, 0)
    return Wiring(first, calls, [last])


def _of_functional(model: Layer) -> Wiring:
    layers = {layer.name: layer for layer in model.members.values()}
    calls, is_keras_3 = list[Call](), False
    for layer in layers.values():
        if not isinstance(nodes := layer.saved.get("inbound_nodes", []), list):
            raise ArchitectureError(_UNCLEAR)
        calls += [_call(layer, number, node) for number, node in enumerate(nodes)]
        is_keras_3 |= any(isinstance(node, dict) and "args" in node for node in nodes)
    inputs, outputs = (_tensors(model.options.get(f"{end}_layers")) for end in ("input", "output"))
    starts, ends = list(flat(inputs)), list(flat(outputs))
    if len(layers) < len(model.members) or {type(each) for each in starts + ends} != {Output}:
        raise ArchitectureError(_UNCLEAR)

    # A nested model's own graph can count as its call 0. Keras 3 counts so among the outputs, and
    # Keras 2 everywhere, but for some Sequential models.
    nested = {name for name, layer in layers.items() if layer.is_model}
    if is_keras_3:
        ends = [
            end._replace(call=end.call - 1)
            if end.layer in nested and layers[end.layer].kind != "Sequential"
            else end
            for end in ends
        ]
    else:
        used = ends + [output for call in calls for output in call.needs()]
        from_one = nested - {output.layer for output in used if output.call == 0}
        calls = [
            dataclasses.replace(call, number=call.number + (call.layer.name in from_one))
            for call in calls
        ]
    return Wiring(inputs, _in_order(calls, starts, ends), ends)


def _call(layer: Layer, number: int, node: Any) -> Call:
    match node:
        case {"args": arguments, "kwargs": dict(keywords)}:
            if isinstance(arguments := _tensors(arguments), list):
                return Call(layer, number, arguments, _tensors(keywords))
        case [[*_], *_] | dict():
            # Keras 2 has only the first argument here, and the others after each of its tensors.
            first = next(iter(node.values() if isinstance(node, dict) else node), None)
            keywords = first[3] if isinstance(first, list) and len(first) == 4 else {}
            if isinstance(keywords, dict):
                return Call(layer, number, [_tensors(node)], _tensors(keywords))
    raise ArchitectureError(_UNCLEAR)


def _tensors(value: Any) -> Any:
    match value := plain(value):
        case (
            {"config": {"keras_history": [str(layer), int(call), int(index)]}}
            | [str(layer), int(call), int(index)]
            | [str(layer), int(call), int(index), dict()]
        ):
            return Output(layer, call, index)
        case list():
            return [_tensors(item) for item in value]
        case dict():
            return {key: _tensors(item) for key, item in value.items()}
    return value


def _in_order(calls: list[Call], inputs: list[Output], outputs: list[Output]) -> list[Call]:
    """Keras saves only the calls that lead to an output, so any other was misnumbered."""
    by_key = {(call.layer.name, call.number): call for call in calls}
    needs = {key: [output[:2] for output in call.needs()] for key, call in by_key.items()}
    used = {key for keys in needs.values() for key in keys} | {output[:2] for output in outputs}
    if used - {start[:2] for start in inputs} != by_key.keys():
        raise ArchitectureError(_UNCLEAR)
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        raise ArchitectureError(_UNCLEAR) from None
    return [by_key[key] for key in order if key in by_key]
