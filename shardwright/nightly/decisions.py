"""Looks at tonight's inputs and the last version, and decides what there is to do."""

import dataclasses
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.core import addresses
from shardwright.core.chunk import InputFile
from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import class_lists, manifest, versions
from shardwright.dataset.description import READER_VERSION, READERS
from shardwright.dataset.manifest import Classes, Manifest
from shardwright.dataset.staged_plan import PlannedChunk
from shardwright.nightly import refusals
from shardwright.nightly.recipes import Recipe
from shardwright.planning import file_changes, reuse, reuse_index, reused_chunks
from shardwright.planning.request import Request, selector
from shardwright.planning.reused_chunks import LastVersion
from shardwright.planning.settings import BuildSettings, recorded
from shardwright.planning.table_settings import ReadSettings, TableSettings
from shardwright.sources.source import ReadOptions
from shardwright.steps.mapping.user_code import UserFunction
from shardwright.storage import Storage
from shardwright.storage.folders import Folder

# A version has a copy of its statistics, but no shard depends on it.
_PARENT = "the dataset of schema_from"
# Under these options a table has other columns, so the current version's schema cannot be kept.
_SHAPE_OF_A_TABLE = (
    "feature",
    "drop",
    "target",
    "id",
    "where",
    "sample",
    "join",
    "on",
    "join_prefix",
    "map_digest",
    "row_names",
    "amounts",
    "json_rows",
    "json_orient",
)


@dataclasses.dataclass(frozen=True)
class Orders:
    """The flags of ``shardwright rebuild``."""

    inputs: Sequence[str] = ()
    plan: bool = False
    force: bool = False
    full: bool = False
    new_schema: bool = False

    def __post_init__(self) -> None:
        inputs = tuple(addresses.concealed(os.fspath(each)) for each in self.inputs)
        object.__setattr__(self, "inputs", inputs)


@dataclasses.dataclass(frozen=True)
class Decision:
    """What was found, and what is to be converted."""

    settings: BuildSettings
    reading: ReadOptions
    files: Sequence[InputFile]
    revisions: Mapping[str, str]
    digests: Mapping[str, str]
    basis: dict[str, Any]
    pointer: versions.Pointer
    last: LastVersion | None
    warnings: Sequence[str]
    plan: reuse.Plan | None
    """None if nothing has changed."""
    outdated_version: str | None
    """The version whose schema is kept, if older readers have found it."""

    @property
    def classes(self) -> Classes | None:
        """The classes that keep their indexes."""
        old = self.last.manifest if self.last else None
        return old.classes if old and old.options["target"] == self.settings.target else None

    @property
    def checked_in(self) -> str | None:
        """The folder of the last version, if it has checked pictures as tonight's run would."""
        if not (self.last and self.last.reuse):
            return None
        changed = set(reuse.changes(self.last.reuse.basis, self.basis)) - {_PARENT}
        return None if changed else self.last.folder.location

    def chunks(
        self, listed: Sequence[InputFile], shard_size: int, workers: int, staging: Folder
    ) -> list[PlannedChunk]:
        """The plan for the launcher, which has ``listed`` the inputs again."""
        assert self.plan, "nothing is built without one"
        paths, again = [file.path for file in self.files], [file.path for file in listed]
        if again != (paths[: len(again)] if self.settings.limit else paths):
            raise ShardwrightError("the inputs changed while they were being listed. Run again.")
        files = [
            dataclasses.replace(
                file, revision=self.revisions[file.path], digest=self.digests[file.path]
            )
            for file in listed
        ]
        return reused_chunks.plan(self.plan, self.last, files, shard_size, workers, staging)


def decide(recipe: Recipe, orders: Orders, root: Folder, storage: Storage) -> Decision:
    """Changes nothing. Raises `GateError` if the input is too old."""
    pointer, pipeline = versions.read(root), recipe.nightly.pipeline
    patterns = recipe.patterns(orders.inputs, storage.glob)
    settings = recipe.settings.model_copy(update={"inputs": tuple(patterns)}).for_inputs(storage)
    request = Request.of(reading := ReadSettings(**settings.reading))
    files = request.find(storage, root.location).files

    age = 0 if orders.inputs else time.time() - max(file.modified for file in files)
    stale = list(recipe.gates.of_age(age))
    if stale and not (orders.force or orders.plan):
        raise refusals.refusal(stale, pointer.current)

    def version(name: str) -> Folder:
        return storage.folder(root.path(versions.VERSIONS + name))

    watcher = file_changes.Watcher(storage, request.options)
    revisions = watcher.revisions(files)
    found = watcher.digests(files, revisions, root)
    listed = class_lists.read(settings.classes, settings.target or "") if settings.classes else None
    basis = reuse.basis(pipeline, settings, listed) | selector(reading).digests(storage)
    functions = map(UserFunction.of, [*settings.map_batches, *settings.map])
    basis["map_digest"] = [function.digest for function in functions] or None
    if reading.schema_from:
        parent = versions.read_manifest(reading.schema_from, storage)
        basis |= {"the columns of schema_from": parent.columns_read, _PARENT: parent.fingerprint}
    last = outdated = None
    plan: reuse.Plan | None = reuse.Plan("there is no version yet")
    if pointer.newest and pointer.current:
        newest, current = version(pointer.newest), version(pointer.current)
        last = LastVersion(manifest.read(newest), reuse_index.read(newest), newest)
        in_use = manifest.read(current) if pointer.current != pointer.newest else last.manifest
        same_schema = in_use.columns_read == last.manifest.columns_read
        plan = _plan(last, basis, settings, files, found, _full(orders, same_schema))
        if not orders.new_schema and _keeps_schema(in_use, settings, basis):
            if in_use.versions.get(READERS) == str(READER_VERSION):
                settings = settings.model_copy(update={"schema_from": current.location})
            else:
                outdated = pointer.current
    return Decision(
        settings,
        request.options,
        files,
        revisions,
        found,
        basis,
        pointer,
        last,
        stale,
        plan,
        outdated,
    )


def _full(orders: Orders, same_schema: bool) -> str | None:
    """A reason to convert everything, even if nothing else has changed."""
    if orders.full or orders.new_schema:
        return f"{'--full' if orders.full else '--new-schema'} was given"
    return None if same_schema else "the newest version has another schema than the current one"


def _plan(
    last: LastVersion,
    basis: dict[str, Any],
    settings: BuildSettings,
    files: Sequence[InputFile],
    found: Mapping[str, str],
    full: str | None,
) -> reuse.Plan | None:
    old, index, folder = last
    if full or not index:
        return reuse.Plan(full or f"the last version has no usable {reuse_index.NAME}")
    changed = reuse.changes(index.basis, basis)
    if changed and changed != [_PARENT]:
        return reuse.Plan(f"{some(changed)} changed")
    sizes = folder.list()
    whole = old.files <= sizes.keys() and old.sizes.items() <= sizes.items()
    before = reuse.identities(old, index)
    after = [reuse.Identity.of(file.path, found[file.path], file.partition) for file in files]
    if settings.limit and old.statistics["documents"] >= settings.limit:
        after = after[: len(before)]  # The files after these are not read.
    if before == after and whole and not changed:
        return None
    cause = f"{_PARENT} changed" if whole else "the last version is damaged"
    cause = reuse.what_changed(old, files, found) if before != after else cause
    if option := reuse.obstacle(settings):
        return reuse.Plan(f"{cause}, and under {option} every shard depends on all files")
    return reuse.Plan(cause, reuse.match(old, index, sizes, after))


def _keeps_schema(current: Manifest, settings: BuildSettings, basis: Mapping[str, Any]) -> bool:
    reading = ReadSettings(**settings.reading)
    if not (current.columns_read and reading.typed) or reading.schema_from:
        return False
    # An earlier release has not recorded the options that came later.
    was = {**recorded(TableSettings(inputs=".", output=".")), **current.options}
    return all(basis[name] == was.get(name) for name in _SHAPE_OF_A_TABLE)
