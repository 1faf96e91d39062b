"""The layout of ``.weights.h5`` and ``.keras``, where no attribute lists the weights.

Each object that Keras saves is a group, with its own tensors in ``vars``. Its other members are
its attributes: objects, or lists of objects. An item of a list is named after its class and a
counter, as in ``layers/dense_1``.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from shardwright.core import wording
from shardwright.weights.architecture import Layer
from shardwright.weights.hdf5 import File, Stored, text
from shardwright.weights.models import Model

# The names of the group that holds a model's layers. Keras 2.13 uses the second.
_LAYER_LISTS = ("layers", "_layer_checkpoint_dependencies")
# Keras 2 on Windows wrote layers\dense as one name.
_SEPARATOR = re.compile(r"[/\\]")
_STATE = re.compile(r"_?(optimizer|(compiled?_)?metrics|compiled?_loss|seed_generator)")
_LIKE_OPTIMIZER = re.compile(
    r"optimizer|(^|_)(opt|sgd|rm_?sprop|n?adam(w|ax)?|ada(grad|delta|factor)|ftrl|lion|lamb|muon)"
    r"(_|\d|$)",
    re.IGNORECASE,
)
_LIKE_METRIC = re.compile(r"(^|_)(metric|tracker)(_|$)")
# Keras saves sublayers in name order. This is the order in which its built-in layers create them.
_SUBLAYERS = (
    *("forward_layer", "backward_layer"),
    *("query_dense", "key_dense", "value_dense", "output_dense"),
)


@dataclasses.dataclass
class _Node:
    """A group, merged over all shards."""

    members: dict[str, "_Node"] = dataclasses.field(default_factory=dict)
    tensors: dict[str, Stored] = dataclasses.field(default_factory=dict)
    name: str | None = None
    ordered: bool = True

    def at(self, parts: Sequence[str]) -> "_Node":
        node = self
        for part in parts:
            node = node.members.setdefault(part, _Node())
        return node

    def below(self) -> Iterator[Stored]:
        yield from self.tensors.values()
        for member in self.members.values():
            yield from member.below()


def find(files: Sequence[File], saved: Layer | None = None) -> Model:
    """The model in ``files``, its shards. Its ``saved`` config has names that the files lack."""
    root = _Node()
    for file in files:
        _merge(file, root)
    if saved:
        _name_from(saved, root)
    model, guessed = Model(), list[str]()
    _collect(root, [], root.name or "model", 0, model, guessed)
    if guessed:
        model.warnings.append(
            f"the file does not tell the order of the layers in {wording.some(guessed)}. "
            "They are sorted by name, so match them by name and not by position."
        )
    return model


def plain_parts(path: str) -> list[str]:
    """The parts of a path, spelled the same whichever version of Keras has saved it."""
    parts = _SEPARATOR.split(path)
    return ["layers" if part in _LAYER_LISTS else part.lstrip("_") for part in parts]


def _parts(file: File, path: str) -> list[str]:
    parts = _SEPARATOR.split(path) if path else []
    file.check_depth(len(parts))
    return parts


def _merge(file: File, root: _Node) -> None:
    # Keras creates the model's own ``vars`` group first. If it comes later, another program has
    # copied the file in name order, and the creation order is not the model's.
    rewritten = "" not in file.unordered and "vars" in list(file.groups)[2:]
    for path in filter(None, file.groups):
        parts = _parts(file, path)
        root.at(parts)
        if rewritten or path.rpartition("/")[0] in file.unordered:
            root.at(parts[:-1]).ordered = False
        if parts[-1:] == ["vars"] and (name := file.attribute(path, "name")) is not None:
            root.at(parts[:-1]).name = text(name)
    for path, stored in file.tensors.items():
        *parts, key = _parts(file, path)
        if root.at(parts).tensors.setdefault(key, stored) is not stored:
            raise file.error(f"{path} is stored twice")


def _name_from(layer: Layer, node: _Node) -> None:
    """Gives names to a model and its layers."""
    if isinstance(name := layer.options.get("name"), str):
        node.name = node.name or name
    saved = next((node.members[key] for key in _LAYER_LISTS if key in node.members), _Node())
    for group, member in layer.members.items():
        if group.startswith("layers/") and (key := group.removeprefix("layers/")) in saved.members:
            _name_from(member, saved.members[key])


def _collect(
    node: _Node, path: list[str], layer: str, depth: int, model: Model, guessed: list[str]
) -> None:
    """Adds the weights below ``node``, which is in the ``layer`` whose group is ``depth`` deep."""
    is_layers = bool(path) and path[-1] in _LAYER_LISTS
    for stored in node.tensors.values():
        if stored.fault and (path or stored.path in (*_LAYER_LISTS, "vars")):
            raise stored.file.error(f"{stored.path} {stored.fault}")
    for key, stored in _variables(node):
        model.add(layer, "/".join([*path[depth:], "vars", key]), stored)
    members = {}
    for key, member in node.members.items():
        if not is_layers and _is_training_state(key, member):
            model.add_training_state(member.below())
        elif key != "vars" and any(member.below()):
            members[key] = member
    is_list = is_layers or (bool(path) and "vars" not in node.members)
    keys, certain = _in_order(list(members), node, is_list)
    if not certain:
        guessed.append("/".join(path) or "the model")
    for key in keys:
        member, inner = members[key], [*path, key]
        if is_layers or (not depth and "vars" in member.members):
            _collect(member, inner, member.name or key, len(inner), model, guessed)
        else:
            _collect(member, inner, layer, depth, model, guessed)


def _variables(node: _Node) -> list[tuple[str, Stored]]:
    """A node's variables in order. Most layers number them (0, 1, ...), and a few name them."""
    if "vars" not in node.members:
        return []
    tensors = node.members["vars"].tensors
    numbers = {key for key in tensors if re.fullmatch("[0-9]+", key)}
    for number in map(str, range(len(numbers))):
        if number not in numbers:
            other = tensors[min(numbers)]
            raise other.file.error(f"{other.path.rpartition('/')[0]}/{number} is missing")
    return sorted(tensors.items(), key=lambda item: _numerically(item[0]))


def _is_training_state(key: str, node: _Node) -> bool:
    """Whether a group holds an optimizer, a metric or other training state, and not weights.

    Keras's own names are enough. A user's name, such as ``d_optimizer``, counts only if the tensors
    also look like an optimizer's or a metric's.
    """
    if _STATE.fullmatch(key):
        return True
    if _LIKE_METRIC.search(key) and node.name is None:  # Keras 2 saves a total and a count.
        return [stored.shape for stored in node.below()] == [(), ()]
    step = node.members["vars"].tensors.get("0") if "vars" in node.members else None
    counts_steps = step and not step.shape and step.dtype is not None and step.dtype.kind in "iu"
    return bool(counts_steps and _LIKE_OPTIMIZER.search(f"{key}_{node.name}"))


def _in_order(keys: list[str], node: _Node, is_list: bool) -> tuple[list[str], bool]:
    """The model's order of some members of ``node``, and whether it is certain."""
    if not is_list:
        if all(key.lstrip("_") in _SUBLAYERS for key in keys):
            return sorted(keys, key=lambda key: _SUBLAYERS.index(key.lstrip("_"))), True
        return sorted(keys, key=_numerically), len(keys) < 2
    by_class: dict[str, list[str]] = {}
    for key in keys:
        by_class.setdefault(re.sub("_[0-9]+$", "", key), []).append(key)
    # Counters out of order show that some other program has rewritten the file.
    if node.ordered and all(same == sorted(same, key=_numerically) for same in by_class.values()):
        return keys, True
    return sorted(keys, key=_numerically), len(by_class) < 2


def _numerically(name: str) -> list[tuple[int, str]]:
    """Sorts ``dense_2`` before ``dense_10``."""
    pieces = re.split("([0-9]+)", name)
    return [(len(piece) if index % 2 else 0, piece) for index, piece in enumerate(pieces)]
