"""Finds which of a file's weights belong to each layer of an architecture."""

import collections
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright.weights import nested_layout, roles
from shardwright.weights.architecture import Layer, group_name
from shardwright.weights.models import Weight

# Each layer's weights, in the order of `roles.of`. A layer whose weights do not fit is absent.
Matches = dict[Layer, list[Weight]]
# The group in which a layer is saved, if it has one, and the layer.
_Place = tuple[str | None, Layer]


class _Wanted(NamedTuple):
    """A weight that a layer must have."""

    layer: Layer
    role: roles.Role
    scopes: tuple[str, ...]
    """The names that Keras may have put in front of the role."""
    is_trained: bool | None
    """None for a trainable layer in a frozen model, on which Keras 2 and 3 disagree."""


def in_nested_layout(model: Layer, weights: Sequence[Weight]) -> Matches:
    """There a weight's path follows from its layer's class and position."""
    by_group: dict[str, dict[str, Weight]] = {}
    for weight in weights:
        *groups, _, key = nested_layout.plain_parts(weight.stored.path)
        by_group.setdefault("/".join(groups), {})[key] = weight
    matches = _at(list(_paths(model, "", None)), by_group)
    if any(roles.of(layer) and layer not in matches for layer in model.walk()):
        # Keras 2 gives no number to a layer that it has saved before.
        renumbered = _at(list(_paths(model, "", set())), by_group)
        return max(matches, renumbered, key=len)
    return matches


def _paths(layer: Layer, path: str, seen: set[tuple[str, str]] | None) -> Iterator[_Place]:
    """With ``seen``, the namesake of an earlier layer has no group, and is not counted."""
    yield path, layer
    counts = collections.Counter[str]()
    for group, member in layer.members.items():
        if seen is not None and layer.is_model:
            if (member.kind, member.name) in seen:
                yield from ((None, each) for each in member.walk())
                continue
            seen.add((member.kind, member.name))
            group = f"layers/{group_name(member.kind, counts[member.kind])}"
            counts[member.kind] += 1
        yield from _paths(member, f"{path}/{group}".strip("/"), seen)


def _at(places: Sequence[_Place], by_group: dict[str, dict[str, Weight]]) -> Matches:
    matches, unsaved = Matches(), []
    for path, layer in places:
        found, expected = list[Weight | None](), roles.of(layer)
        for group in dict.fromkeys(role.group for role in expected):
            saved = {} if path is None else by_group.get(f"{path}/{group}".strip("/"), {})
            names = [role.name for role in expected if role.group == group]
            # Most versions number a layer's variables, and a few name them.
            found += [saved.get(name) or saved.get(str(n)) for n, name in enumerate(names)]
            found += [None] * (len(saved) > len(names))
        if expected and all(found):
            matches[layer] = list(filter(None, found))
        elif expected and not any(found):
            unsaved.append(layer)
    return matches | _shared(unsaved, matches)


def _shared(unsaved: Sequence[Layer], matches: Matches) -> Matches:
    """A layer that two nested models share is listed by each of them, but saved only once."""
    by_name = {(layer.kind, layer.name): weights for layer, weights in matches.items()}
    if len(by_name) < len(matches):  # Then a name does not tell which layer is meant.
        return {}
    return {
        layer: by_name[key] for layer in unsaved if (key := (layer.kind, layer.name)) in by_name
    }


def in_listed_layout(model: Layer, weights: Sequence[Weight]) -> Matches:
    """There each of the model's own layers has one list, also if it is a model itself."""
    lists: dict[str, list[Weight]] = {}
    for weight in weights:
        lists.setdefault(weight.layer_name, []).append(weight)
    wanted = {layer.name: list(_wanted(layer, (), False)) for layer in model.members.values()}
    with_weights = [name for name in wanted if wanted[name]]
    if not lists.keys() <= wanted.keys() and len(lists) == len(with_weights):
        # The model was built again under other names. Keras then goes by position too.
        lists = dict(zip(with_weights, lists.values(), strict=True))
    matches = Matches()
    for name in with_weights:
        listed = lists.get(name, [])
        found = _by_name(wanted[name], listed) or _by_position(wanted[name], listed)
        for each, weight in zip(wanted[name], found, strict=False):
            matches.setdefault(each.layer, []).append(weight)
    return matches


def _wanted(layer: Layer, scopes: tuple[str, ...], is_in_frozen: bool) -> Iterator[_Wanted]:
    scopes = (*scopes, layer.name)
    for role in roles.of(layer):
        is_trained = layer.is_trainable and role.name not in roles.NOT_TRAINED
        yield _Wanted(layer, role, scopes, None if is_trained and is_in_frozen else is_trained)
    # Keras 2 names the weights of a layer in TimeDistributed after the wrapper alone.
    inherited = scopes if layer.kind == "TimeDistributed" else ()
    for member in layer.members.values():
        yield from _wanted(member, inherited, is_in_frozen or not layer.is_trainable)


def _role_in(weight: Weight) -> str:
    return re.sub(r"(_[0-9]+)?(:0)?$", "", weight.weight_name.rpartition("/")[2])


def _spellings(wanted: _Wanted) -> set[str]:
    is_renamed = wanted.layer.kind.startswith("Depthwise") and wanted.role.name == "kernel"
    return {wanted.role.name, "depthwise_kernel"} if is_renamed else {wanted.role.name}


def _by_name(wanted: Sequence[_Wanted], listed: Sequence[Weight]) -> list[Weight]:
    """Empty unless the names leave one weight for each, and none over."""
    named = collections.defaultdict[tuple[str, str], set[int]](set)
    for number, weight in enumerate(listed):
        for scope in "", *weight.weight_name.split("/")[:-1]:
            named[scope, _role_in(weight)].add(number)
    is_alone = len({each.layer for each in wanted}) == 1
    numbers = list[int]()
    for each in wanted:
        scopes = ("",) if is_alone else each.scopes
        candidates = [named[scope, role] for scope in scopes for role in _spellings(each)]
        if max(map(len, candidates)) > 1 or len(found := set[int]().union(*candidates)) != 1:
            return []
        numbers += found
    return [listed[number] for number in numbers] if len(set(numbers)) == len(listed) else []


def _by_position(wanted: Sequence[_Wanted], listed: Sequence[Weight]) -> list[Weight]:
    """Keras lists the trained weights first. Empty if the count or a name is against that."""
    if len(wanted) != len(listed) or any(each.is_trained is None for each in wanted):
        return []
    order = sorted(range(len(wanted)), key=lambda number: not wanted[number].is_trained)
    found = [weight for _, weight in sorted(zip(order, listed, strict=True), key=lambda p: p[0])]
    for each, weight in zip(wanted, found, strict=True):
        if _role_in(weight) in roles.ALL - _spellings(each):
            return []
    return found
