"""Moves a staged dataset into its folder. After a kill at any moment, it is whole or absent.

A folder is a dataset exactly when it has a manifest. So the old manifest goes first, and the new
one comes last. Before either, a journal names every file that will be moved or deleted, which
lets the next run tell our leftovers from a user's files.
"""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping

import pydantic

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import manifest, tfds, versions
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.runs import Run
from shardwright.dataset.side_files import FileName
from shardwright.storage import disk
from shardwright.storage.folders import Folder, is_remote

_JOURNAL = "journal.json"
_JOURNALED = pydantic.TypeAdapter(list[FileName])
# What systems put into a folder that its owner would call empty.
_LITTER = {".DS_Store", "lost+found/"}


def check_room(folder: Folder, overwrite: bool) -> Manifest | None:
    """Raises unless a build may publish here. Returns the dataset that it would replace."""
    names = set(folder.list()) - _LITTER - {manifest.STAGING}
    if versions.POINTER in names:
        raise ShardwrightError(f"{folder.location} holds nightly versions. Name another folder.")
    old = manifest.read(folder) if manifest.NAME in names else None
    if old and is_remote(folder.location):
        raise ShardwrightError(
            f"{folder.location} already holds a dataset, and an object store cannot replace one "
            "safely, even with --overwrite. Build into a new folder."
        )
    if old and not overwrite:
        raise ShardwrightError(
            f"{folder.location} already holds a dataset. Name another folder, or pass --overwrite."
        )
    foreign = sorted(names - _journaled(folder) - (old.files if old else set()))
    if foreign and not overwrite:
        raise ShardwrightError(
            f"{folder.location} is not empty: it holds {some(foreign)}. Name an empty folder."
        )
    reserved = (manifest.REJECTS, manifest.REPAIRS, manifest.DUPLICATES, tfds.INFO, tfds.FEATURES)
    if in_the_way := [
        n for n in foreign if n.rstrip("/") in reserved or manifest.looks_like_shard(n)
    ]:
        raise ShardwrightError(
            f"{folder.location} holds {some(in_the_way)}, which would pass for part of the dataset "
            "but is not ours to delete. Move it away, or name another folder."
        )
    return old


@contextlib.contextmanager
def claimed(folder: Folder, overwrite: bool) -> Iterator[None]:
    """Takes an output folder for the length of a build, and clears it of leftovers."""
    with disk.locked(folder.location):
        check_room(folder, overwrite)
        # In a bucket there is no lock to say that their job is dead, so leftovers go at the end.
        if not is_remote(folder.location):
            sweep(folder)
        yield


def sweep(folder: Folder) -> None:
    """Deletes what killed or failed runs left, and nothing of a published dataset."""
    if manifest.STAGING not in folder.list():
        return
    # First, so that a job that is still alive somewhere cannot publish what is deleted next.
    runs = (manifest.STAGING + run for run in folder.list(manifest.STAGING) if run.endswith("/"))
    folder.delete([run + manifest.NAME for run in runs if manifest.NAME in folder.list(run)])
    names = set(folder.list())
    published = manifest.read(folder).files if manifest.NAME in names else set()
    folder.delete(sorted((_journaled(folder) & names) - published))
    folder.delete([manifest.STAGING])


def is_published(folder: Folder, run: Run) -> bool:
    return manifest.NAME in folder.list() and manifest.read(folder).run == run.id


def publish(
    folder: Folder,
    run: Run,
    dataset: Manifest,
    shards: Mapping[str, str],
    lists: Mapping[str, Iterable[bytes]],
) -> None:
    """Publishes staged ``shards`` under their new names. It resumes an interrupted call."""
    old = check_room(folder, run.settings.overwrite)
    resumed = _JOURNAL in folder.list(run.staging)
    if not resumed:
        for name, lines in lists.items():
            _write(folder, run.staging + name, lines)
        _write(folder, run.staging + manifest.NAME, [dataset.to_bytes()])

    staged, present = folder.list(run.staging), folder.list() if resumed and not old else {}
    targets = {**shards, **{name: name for name in lists}}
    sizes = {shard.name: shard.bytes for shard in dataset.shards}
    _check_sizes(run, sizes, {**present, **{targets[n]: staged[n] for n in targets if n in staged}})

    if not resumed:
        touched = sorted(dataset.files | (old.files if old else set()))
        _write(folder, run.staging + _JOURNAL + ".part", [json.dumps(touched).encode()])
        folder.move({run.staging + _JOURNAL + ".part": run.staging + _JOURNAL})
    if old:
        folder.delete([manifest.NAME])
    folder.move({run.staging + name: targets[name] for name in targets if name in staged})
    present = folder.list()
    folder.delete(sorted((_journaled(folder) & set(present)) - dataset.files))
    _check_sizes(run, sizes, present)
    folder.move({run.staging + manifest.NAME: manifest.NAME})


def _write(folder: Folder, name: str, content: Iterable[bytes]) -> None:
    with folder.create(name) as file:
        for part in content:
            file.write(part)


def _check_sizes(run: Run, expected: Mapping[str, int], found: Mapping[str, int]) -> None:
    if lost := [name for name, size in expected.items() if found.get(name) != size]:
        raise ShardwrightError(
            f"{run.output}: what was staged for {some(lost)} is missing or incomplete, so nothing "
            "was published. All workers must see the same folder, and no other build may use it."
        )


def _journaled(folder: Folder) -> set[str]:
    names: set[str] = set()
    for run in folder.list(manifest.STAGING):
        if run.endswith("/") and _JOURNAL in folder.list(manifest.STAGING + run):
            journal = manifest.STAGING + run + _JOURNAL
            with folder.open(journal) as file:
                try:
                    names.update(_JOURNALED.validate_json(file.read()))
                except pydantic.ValidationError:
                    raise ShardwrightError(
                        f"{folder.path(journal)} is damaged. Empty the folder, or name another."
                    ) from None
    return names
