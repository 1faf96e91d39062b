"""Which id each class of boxes has, and ``label_map.pbtxt``, in which TensorFlow looks for that.

A label map is held as `Classes` whose values are the ids, and whose last level has the names.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from shardwright.core.wording import some
from shardwright.dataset.manifest import Classes, Level

NAME = "label_map.pbtxt"
# A label map stores an id as an int32, and keeps 0 for the background.
IDS = range(1, 2**31)
# The level with the number that annotations have in place of each name. Being part of a dataset,
# it tells a later build how they were counted.
_NUMBER = "number"


def of(ids: Mapping[str, int], aliases: Mapping[str, str] | None = None) -> Classes:
    """From each name's id. ``aliases`` are, by name, what annotations may call a class too."""
    columns = {"alias": [aliases.get(name, name) for name in ids]} if aliases else {}
    levels = {
        column: Level(paths=[[name] for name in names], index=list(range(len(ids))))
        for column, names in {**columns, "name": list(ids)}.items()
    }
    return Classes(values=list(ids.values()), counts={}, levels=levels)


def names(classes: Classes) -> dict[int, str]:
    """By id."""
    return dict(zip(map(int, classes.values), classes.names, strict=True))


def ids(classes: Classes) -> dict[str, int]:
    """By name, and by alias."""
    return {
        level.paths[group][-1]: int(value)
        for column, level in classes.levels.items()
        if column != _NUMBER
        for group, value in zip(level.index, classes.values, strict=True)
    }


def numbered(classes: Classes, first: int | None) -> Classes:
    """For annotations in which the number ``first`` stands for the id 1. None if none does."""
    levels = {column: level for column, level in classes.levels.items() if column != _NUMBER}
    if first is not None:
        paths = [[str(int(id) - 1 + first)] for id in classes.values]
        levels = {_NUMBER: Level(paths=paths, index=list(range(len(paths)))), **levels}
    return classes.model_copy(update={"levels": levels})


def first_number(classes: Classes) -> int | None:
    """What `numbered` was given."""
    if not (level := classes.levels.get(_NUMBER)):
        return None
    return int(level.paths[level.index[0]][-1]) + 1 - int(classes.values[0])


def merge(
    found: Iterable[tuple[str, int | None]], earlier: Classes | None = None
) -> tuple[Classes, list[str]]:
    """The label map for the classes that annotations have, and what to warn about.

    ``found`` has each name with the id that its file gives it, if any. The ``earlier`` classes keep
    their ids, and a new class gets its own if that is free. The rest follow, sorted by name.
    """
    found = list(dict.fromkeys(found))
    kept = {name: id for id, name in names(earlier).items()} if earlier else {}
    taken, new = set(kept.values()), dict[str, int]()
    for name, id in found:
        if id is not None and id in IDS and not (name in kept or name in new or id in taken):
            new[name] = id
            taken.add(id)
    rest = sorted({name for name, _ in found} - kept.keys() - new.keys())
    new |= {name: id for id, name in enumerate(rest, max(taken, default=0) + 1)}
    merged = kept | dict(sorted(new.items(), key=lambda item: item[1]))
    moved = [
        f"{name} has {merged[name]} for {id}"
        for name, id in found
        if id not in (None, merged[name])
    ]
    warning = f"a class has one id in all files and versions, so {some(moved)}. See {NAME}."
    return of(merged), [warning] if moved else []


def to_text(classes: Classes | None) -> bytes:
    message = _message_class()()
    for id, name in sorted(names(classes).items()) if classes else ():
        message.item.add(name=name, id=id)
    return text_format.MessageToString(message, as_utf8=True).encode()


def from_text(text: str) -> Classes:
    """Raises `ValueError`. Where an item has a ``display_name``, its ``name`` is an alias."""
    try:
        items = text_format.Merge(text, _message_class()(), allow_unknown_field=True).item
    except text_format.ParseError as error:
        raise ValueError(f"it is no label map: {error}") from None
    items = [
        item for item in items if item.id or "background" not in (item.name, item.display_name)
    ]
    aliases = {item.display_name: item.name for item in items if item.display_name and item.name}
    return listed([(item.display_name or item.name, item.id) for item in items], aliases)


def listed(pairs: Iterable[tuple[str, int]], aliases: Mapping[str, str] | None = None) -> Classes:
    """`of` for the names and ids that a user has listed. Raises `ValueError`."""
    by_name, by_id = dict[str, int](), dict[int, str]()
    for name, id in pairs:
        if not name:
            raise ValueError(f"the class with the id {id} has no name")
        if id not in IDS:
            raise ValueError(f"{name} has the id {id}. Ids start at 1, as 0 is the background")
        if name in by_name:
            raise ValueError(f"it has {name} twice. Give each class a name of its own")
        if id in by_id:
            raise ValueError(f"{by_id[id]} and {name} both have the id {id}")
        by_name[name], by_id[id] = id, name
    if not by_name:
        raise ValueError("it lists no class")
    return of(by_name, aliases)


@functools.cache
def _message_class() -> Any:
    """As much of the Object Detection API's ``StringIntLabelMap`` as is needed here."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="label_map.proto")
    item = file.message_type.add(name="Item")
    types = {"name": field.TYPE_STRING, "id": field.TYPE_INT32, "display_name": field.TYPE_STRING}
    for number, (name, type) in enumerate(types.items(), start=1):
        item.field.add(name=name, number=number, label=field.LABEL_OPTIONAL, type=type)
    whole = file.message_type.add(name="LabelMap")
    whole.field.add(name="item", number=1, label=field.LABEL_REPEATED, type_name="Item")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))
