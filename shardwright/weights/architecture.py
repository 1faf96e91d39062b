"""A Keras config as a tree of layers. It is only ever read as data."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

MAX_NESTING = 20
# A layer takes three levels of JSON, and its options and calls take some more.
_MAX_JSON_DEPTH = 100
# The options that hold another layer, and the group in which Keras saves that layer's weights.
_WRAPPED = {"TimeDistributed": ("layer",), "RNN": ("cell",)}
_PACKAGES = ("keras", "tf_keras")


class ArchitectureError(Exception):
    """A config cannot be used. The message is the cause, without the file's name."""


@dataclasses.dataclass(eq=False)
class Layer:
    """A layer, an operation or a model. ``kind`` is the name of its class."""

    kind: str
    name: str
    options: dict[str, Any]
    saved: dict[str, Any]
    """All that the config says of it, with its options and its place in the graph."""
    members: dict[str, "Layer"]
    """A model's layers, or those that a wrapper holds, by the group that Keras saves each in."""

    @property
    def is_model(self) -> bool:
        return isinstance(self.options.get("layers"), list)

    @property
    def is_from_keras(self) -> bool:
        """False for a user's class, if the config shows it: ``.h5`` names no modules."""
        module = self.saved.get("module", "keras")
        return str(module).partition(".")[0] in _PACKAGES

    @property
    def is_trainable(self) -> bool:
        return self.options.get("trainable") is not False

    def walk(self) -> Iterator["Layer"]:
        yield self
        for member in self.members.values():
            yield from member.walk()


@dataclasses.dataclass(frozen=True)
class Architecture:
    model: Layer
    keras_version: str | None
    backend: str | None

    def was_saved_by(self, first: str, last: str) -> bool:
        """Whether it says that a release from ``first`` to ``last``, such as 3.15, has saved it."""
        return _release(first) <= _release(self.keras_version or "") <= _release(last)


def _release(version: str) -> list[int]:
    return [int(part) for part in re.findall("[0-9]{1,9}", version)[:2]]


def parse(
    config: Any, keras_version: str | None = None, backend: str | None = None
) -> Architecture:
    """Takes what ``model.to_json()`` or ``model.get_config()`` gives, or a saved model holds."""
    _check_depth(config)
    match config:
        case {"modelTopology": _}:
            raise ArchitectureError("it is a TensorFlow.js model, and not a Keras config")
        case {"config": {"layers": list()}} if "class_name" not in config:
            return parse(config["config"], keras_version, backend)
        case {"layers": list()}:
            kind = "Functional" if "input_layers" in config else "Sequential"
            config = {"class_name": kind, "config": config}
        case {"keras_version": str(), "backend": str()}:
            keras_version, backend = config["keras_version"], config["backend"]
    return Architecture(_layer(config, 0), keras_version, backend)


def _check_depth(config: Any) -> None:
    level: list[Any] = [[config]]
    for _ in range(_MAX_JSON_DEPTH):
        items = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in items for item in each if isinstance(item, dict | list)]
    if level:
        raise ArchitectureError(f"it nests more than {_MAX_JSON_DEPTH} deep, which is the limit")


def plain(value: Any) -> Any:
    """An option's value without the wrapping in which Keras saves tuples and arrays."""
    match value:
        case (
            {"class_name": "__tuple__", "config": {"value": inner}}
            | {"class_name": "__tuple__", "config": inner}
            | {"class_name": "__tuple__", "items": inner}
            | {"class_name": "__numpy__" | "__tensor__", "config": {"value": inner}}
            | {"type": "ndarray", "value": inner}
        ):
            return plain(inner)
        case list() if any(isinstance(item, dict | list) for item in value):
            return [plain(item) for item in value]
    return value


def group_name(kind: str, number: int = 0) -> str:
    """What Keras calls the layers of one class when it saves a list: dense, dense_1 and on."""
    return f"{_snake_case(kind)}_{number}" if number else _snake_case(kind)


def _snake_case(class_name: str) -> str:
    name = re.sub(r"\W+", "", class_name.rpartition(">")[2])
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()


def _layer(saved: Any, depth: int) -> Layer:
    if depth > MAX_NESTING:
        raise ArchitectureError(f"its layers nest more than {MAX_NESTING} deep, which is the limit")
    match saved:
        case {"class_name": str(kind), "config": dict(options)}:
            pass
        case {"class_name": "Sequential" as kind, "config": list(layers)}:  # Before Keras 2.2.3.
            options = {"layers": layers}
        case _:
            raise ArchitectureError("it has no class_name and config where Keras puts them")
    name = str(saved.get("name") or options.get("name") or _snake_case(kind))
    layer = Layer(kind, name, options, saved, {})
    for option in "layers", "cells":
        if isinstance(listed := options.get(option), list) and all(map(_is_layer, listed)):
            counts = collections.Counter[str]()
            for member in (_layer(each, depth + 1) for each in listed):
                stem = group_name(member.kind)
                layer.members[f"{option}/{group_name(member.kind, counts[stem])}"] = member
                counts[stem] += 1
    for option in _WRAPPED.get(kind, ()):
        layer.members[option] = _layer(options.get(option), depth + 1)
    if kind == "Bidirectional":
        for direction, option in ("forward", "layer"), ("backward", "backward_layer"):
            member = _layer(options.get(option) or options.get("layer"), depth + 1)
            member.name = f"{direction}_{member.name.removeprefix(f'{direction}_')}"
            layer.members[f"{direction}_layer"] = member
    return layer


def _is_layer(value: Any) -> bool:
    """A user's own layer may have an option called ``layers`` that lists something else."""
    return isinstance(value, dict) and "class_name" in value
