"""Decides which of the last version's units a rebuild can carry over.

Files are matched by their content, not by their path, since dumps often land in a new folder.
"""

import collections
import dataclasses
import itertools
import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.core import checksums
from shardwright.core.chunk import Unit
from shardwright.core.wording import counted, some
from shardwright.dataset import description
from shardwright.dataset.manifest import Classes, Manifest
from shardwright.planning.settings import BuildSettings
from shardwright.sources.inputs import InputFile

# A unit's number is that of its first file times this, so that carried and new units sort together.
_UNITS_A_FILE = 1 << 24

Planner = Callable[[Sequence[InputFile], int, int], list[Unit]]


class Group(NamedTuple):
    """Neighbouring units of the last version that share no file with any other."""

    units: range
    files: range
    """Indexes in that version's inputs."""


@dataclasses.dataclass(frozen=True)
class Plan:
    reason: str
    carried: Mapping[int, Group] = dataclasses.field(default_factory=dict)
    """By the index of the first of tonight's files that each group stands for."""

    def converted(self, files: Sequence[InputFile]) -> list[int]:
        spans = (range(first, first + len(group.files)) for first, group in self.carried.items())
        return sorted(set(range(len(files))).difference(*spans))

    def units(
        self, plan: Planner, files: Sequence[InputFile], shard_size: int, workers: int
    ) -> list[Unit]:
        """Plans each stretch of files on its own, so that no unit reaches across a carried one."""
        units = []
        stretches = itertools.groupby(enumerate(self.converted(files)), lambda at: at[1] - at[0])
        for _, stretch in stretches:
            indexes = [index for _, index in stretch]
            for unit in plan([files[index] for index in indexes], shard_size, workers):
                units.append(dataclasses.replace(unit, index=number(indexes[0], unit.index)))
        return units


def number(first_file: int, unit: int) -> int:
    return first_file * _UNITS_A_FILE + unit


def basis(pipeline: str, settings: BuildSettings, classes: Classes | None) -> dict[str, Any]:
    """All that decides the dataset, beside its input."""
    listed = classes and checksums.Checksum(classes.model_dump_json().encode()).hexdigest()
    libraries = {f"the version of {name}": each for name, each in description.versions().items()}
    return {"pipeline": pipeline, **description.options(settings), "classes": listed, **libraries}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def identity(path: str, digest: str | None) -> tuple[str | None, str]:
    """The same bytes are other records under another suffix."""
    stem, suffix = posixpath.splitext(path.lower())
    return digest, posixpath.splitext(stem)[1] + suffix if suffix == ".gz" else suffix


def obstacle(settings: BuildSettings) -> str | None:
    """The option, if any, under which one file's shards depend on the other files."""
    names = ("shuffle", "dedupe", "shards", "limit")
    return next((name for name in names if getattr(settings, name)), None)


def match(
    old: Manifest,
    unit_files: Sequence[Sequence[int]],
    present: Mapping[str, int],
    after: list[tuple[str | None, str]],
) -> dict[int, Group]:
    """The groups to carry over, for files with the identities ``after``.

    ``unit_files`` are each old unit's inputs, and ``present`` the sizes of the old version's files.
    """
    before = [identity(file.path, file.digest) for file in old.inputs]
    damaged = {shard.unit for shard in old.shards if present.get(shard.name) != shard.bytes}
    candidates = collections.defaultdict(list)
    for group in _groups(unit_files):
        if damaged.isdisjoint(group.units) and old.lists.keys() <= present.keys():
            candidates[before[group.files.start]].append(group)
    carried, index = {}, 0
    while index < len(after):
        for group in candidates[after[index]]:
            stop = index + len(group.files)
            if after[index:stop] == before[group.files.start : group.files.stop]:
                carried[index], index = group, stop
                break
        else:
            index += 1
    return carried


def what_changed(old: Manifest, files: Sequence[InputFile], found: Mapping[str, str]) -> str:
    before, after = {file.path: file.digest for file in old.inputs}, {f.path for f in files}
    known, kept = set(before.values()), {found[path] for path in after}
    fresh = [file.path for file in files if found[file.path] not in known]
    kinds = {
        "new": [path for path in fresh if path not in before],
        "changed": [path for path in fresh if path in before],
        "gone": [path for path, old in before.items() if path not in after and old not in kept],
    }
    described = (
        f"{counted(len(paths), 'file')} {kind} ({some([*map(posixpath.basename, paths)])})"
        for kind, paths in kinds.items()
        if paths
    )
    return ", ".join(described) or "the same files, in another order or number"


def _groups(unit_files: Sequence[Sequence[int]]) -> list[Group]:
    groups: list[Group] = []
    for unit, own in enumerate(unit_files):
        group = Group(range(unit, unit + 1), range(own[0], own[-1] + 1))
        if groups and own[0] < groups[-1].files.stop:
            last = groups.pop()
            group = Group(range(last.units.start, unit + 1), range(last.files.start, own[-1] + 1))
        groups.append(group)
    return groups
