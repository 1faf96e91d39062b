"""A model as TensorFlow.js reads it: one graph of layers, with no nested models."""

import dataclasses
import re
from collections.abc import Hashable, Sequence
from typing import Any

from shardwright.weights.tfjs.rules import Shape, Translation, identity

# TensorFlow.js keeps layers by name in plain objects, which have these keys already.
_OBJECT_KEYS = (
    *("constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable"),
    *("toLocaleString", "toString", "valueOf"),
)


@dataclasses.dataclass(eq=False)
class Node:
    """One call of a layer."""

    layer: "GraphLayer"
    inputs: Sequence["Tensor"]
    turn: int
    """TensorFlow.js goes through the list of layers again and again, and connects each call as
    soon as its inputs exist. This is the time through in which it gets to this one."""


@dataclasses.dataclass(eq=False)
class GraphLayer:
    name: str
    position: int
    translation: Translation
    is_trainable: bool
    nodes: list[Node] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Tensor:
    node: Node
    index: int
    shape: Shape
    is_integer: bool = False
    """Whether it is so in Keras."""
    mask: Hashable = None
    """Stands for the mask of time steps that comes with it, if one does."""
    differs_where_masked: bool = False
    """Whether the two libraries give it different values at the masked steps."""
    is_mask_in_doubt: bool = False
    """Whether Keras may have dropped the mask on the way here."""


class Graph:
    def __init__(self) -> None:
        self.layers: list[GraphLayer] = []
        self._names = set(_OBJECT_KEYS)
        self._last_suffix: dict[str, int] = {}

    def add(self, name: str, translation: Translation, is_trainable: bool = True) -> GraphLayer:
        """The name gets ``_`` for what TensorFlow.js forbids, and a number if it is taken."""
        unique = name = re.sub(r"[^-A-Za-z0-9._/]", "_", name).lstrip("-._/") or "layer"
        while unique in self._names:
            self._last_suffix[name] = self._last_suffix.get(name, 1) + 1
            unique = f"{name}_{self._last_suffix[name]}"
        self._names.add(unique)
        self.layers.append(GraphLayer(unique, len(self.layers), translation, is_trainable))
        return self.layers[-1]

    def call(
        self, layer: GraphLayer, inputs: Sequence[Tensor], shapes: list[Shape], is_integer: bool
    ) -> list[Tensor]:
        inputs = self._distinct(inputs)
        turns = [t.node.turn + (t.node.layer.position > layer.position) for t in inputs]
        layer.nodes.append(node := Node(layer, inputs, max(turns, default=0)))
        return [Tensor(node, index, shape, is_integer) for index, shape in enumerate(shapes)]

    def keep_only(self, tensors: Sequence[Tensor]) -> None:
        """Drops what these do not need, such as an output of a nested model that is not used."""
        needed, pending = set[Node](), [tensor.node for tensor in tensors]
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += (tensor.node for tensor in node.inputs)
        for layer in self.layers:
            layer.nodes = [node for node in layer.nodes if node in needed]

    def config(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> dict[str, Any]:
        outputs = self._distinct(outputs)
        # It numbers the calls of a shared layer as it connects them, whatever their listed order.
        ordered = {each: sorted(each.nodes, key=lambda node: node.turn) for each in self.layers}
        numbers = {node: n for nodes in ordered.values() for n, node in enumerate(nodes)}

        def place(tensor: Tensor) -> list[Any]:
            return [tensor.node.layer.name, numbers[tensor.node], tensor.index]

        layers = [
            {
                "class_name": layer.translation.kind,
                "name": layer.name,
                "config": {
                    "name": layer.name,
                    "trainable": layer.is_trainable,
                    **layer.translation.config,
                },
                "inbound_nodes": [
                    [[*place(tensor), {}] for tensor in node.inputs]
                    for node in nodes
                    if node.inputs
                ],
            }
            for layer, nodes in ordered.items()
            if nodes
        ]
        return {
            "layers": layers,
            "input_layers": list(map(place, inputs)),
            "output_layers": list(map(place, outputs)),
        }

    def _distinct(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """With a copy for each repeat: TensorFlow.js would free that tensor too early."""
        seen, found = set[tuple[Node, int]](), []
        for tensor in tensors:
            if (tensor.node, tensor.index) in seen:
                copy = self.add(f"{tensor.node.layer.name}_copy", identity(tensor.shape))
                [tensor] = self.call(copy, [tensor], [tensor.shape], tensor.is_integer)
            seen.add((tensor.node, tensor.index))
            found.append(tensor)
        return found
