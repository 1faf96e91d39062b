"""Looks at tonight's inputs and the last version, and decides what there is to do."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.core.wording import some
from shardwright.dataset import class_lists, manifest, versions
from shardwright.dataset.manifest import Classes, Manifest
from shardwright.nightly import releases
from shardwright.nightly.recipes import Recipe
from shardwright.planning import file_changes, reuse, reuse_index
from shardwright.planning.settings import BuildSettings
from shardwright.sources import inputs
from shardwright.sources.bson import mongodump
from shardwright.sources.inputs import InputFile
from shardwright.storage import Storage
from shardwright.storage.folders import Folder

# Under these options a table has other columns, so the current version's schema cannot be kept.
_SHAPE_OF_A_TABLE = ("pipeline", "feature", "drop", "target")


@dataclasses.dataclass(frozen=True)
class Orders:
    """The flags of ``shardwright rebuild``."""

    inputs: Sequence[str] = ()
    plan: bool = False
    force: bool = False
    full: bool = False
    new_schema: bool = False


class Base(NamedTuple):
    """The newest version. After a rollback it is not the current one, but has all its classes."""

    manifest: Manifest
    notes: reuse_index.Notes | None
    folder: Folder


@dataclasses.dataclass(frozen=True)
class Night:
    settings: BuildSettings
    files: Sequence[InputFile]
    stamps: Mapping[str, str]
    digests: Mapping[str, str]
    basis: dict[str, Any]
    pointer: versions.Pointer
    base: Base | None
    warnings: Sequence[str]
    plan: reuse.Plan | None
    """None if nothing has changed."""

    @property
    def classes(self) -> Classes | None:
        """The classes that keep their indexes."""
        old = self.base.manifest if self.base else None
        return old.classes if old and old.options["target"] == self.settings.target else None


def survey(recipe: Recipe, orders: Orders, root: Folder, storage: Storage) -> Night:
    """Changes nothing. Raises `GateError` if the input is too old."""
    pointer, pipeline = versions.read(root), recipe.nightly.pipeline
    patterns = recipe.patterns(orders.inputs, storage.glob)
    settings = recipe.settings.model_copy(update={"inputs": tuple(patterns)})
    matched = inputs.match(patterns, settings.suffixes, storage)
    matched = [file for file in matched if not file.path.startswith(root.path(""))] or matched
    files = mongodump.select(matched, settings.collection, storage.open)

    age = 0 if orders.inputs else time.time() - max(file.modified for file in files)
    stale = list(recipe.gates.of_age(age))
    if stale and not (orders.force or orders.plan):
        raise releases.refusal(stale, pointer.current)

    def version(name: str) -> Folder:
        return storage.folder(root.path(versions.VERSIONS + name))

    stamped = file_changes.take([file.path for file in files], storage.stamp)
    found = file_changes.content_digests(stamped, root)
    basis = reuse.basis(pipeline, settings, class_lists.of(settings))
    base = None
    plan: reuse.Plan | None = reuse.Plan("there is no version yet")
    if pointer.newest and pointer.current:
        newest, current = version(pointer.newest), version(pointer.current)
        base = Base(manifest.read(newest), reuse_index.read_notes(newest), newest)
        in_use = manifest.read(current) if pointer.current != pointer.newest else base.manifest
        same_schema = in_use.columns == base.manifest.columns
        plan = _plan(base, basis, settings, files, found, _full(orders, same_schema))
        if not orders.new_schema and _keeps_schema(in_use, basis):
            settings = settings.model_copy(update={"schema_from": current.location})
    return Night(settings, files, stamped, found, basis, pointer, base, stale, plan)


def _full(orders: Orders, same_schema: bool) -> str | None:
    """A reason to convert everything, even if nothing else has changed."""
    if orders.full or orders.new_schema:
        return f"{'--full' if orders.full else '--new-schema'} was given"
    return None if same_schema else "the newest version has another schema than the current one"


def _plan(
    base: Base,
    basis: dict[str, Any],
    settings: BuildSettings,
    files: Sequence[InputFile],
    found: Mapping[str, str],
    full: str | None,
) -> reuse.Plan | None:
    old, notes, folder = base
    if full or not notes:
        return reuse.Plan(full or f"the last version has no usable {reuse_index.NAME}")
    if changed := reuse.changes(notes.basis, basis):
        return reuse.Plan(f"{some(changed)} changed")
    sizes = folder.list()
    whole = old.files <= sizes.keys() and all(sizes[s.name] == s.bytes for s in old.shards)
    before = [reuse.identity(file.path, file.digest) for file in old.inputs]
    after = [reuse.identity(file.path, found[file.path]) for file in files]
    if settings.limit and old.statistics["documents"] >= settings.limit:
        after = after[: len(before)]  # The files after these are not read.
    if before == after and whole:
        return None
    cause = (
        reuse.what_changed(old, files, found) if before != after else "the last version is damaged"
    )
    if option := reuse.obstacle(settings):
        return reuse.Plan(f"{cause}, and under {option} every shard depends on all files")
    return reuse.Plan(cause, reuse.match(old, [unit.files for unit in notes.units], sizes, after))


def _keeps_schema(current: Manifest, basis: Mapping[str, Any]) -> bool:
    was = {**current.options, "pipeline": current.pipeline}
    same = all(was.get(name) == basis.get(name) for name in _SHAPE_OF_A_TABLE)
    return bool(current.columns) and same and not basis["schema_from"]
