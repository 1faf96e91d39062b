"""Moves a staged dataset into its folder. After a kill at any moment, it is whole or absent.

A folder is a dataset exactly when it has a manifest. So the old manifest goes first, and the new
one comes last. Before either, a journal names every file that will be moved or deleted, which
lets the next run tell our leftovers from a user's files.

An export is published in the same way. Only its manifest has another name.
"""

import contextlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import pydantic

from shardwright.core.errors import LockedError, ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import export_manifest, manifest, runs, tfds, versions
from shardwright.dataset.checked_json import DamagedError
from shardwright.dataset.export_manifest import ExportManifest
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.runs import Run
from shardwright.dataset.side_files import MaybeHiddenName
from shardwright.dataset.stored_work import ChecksummedFile
from shardwright.storage.folders import Folder, is_remote

# The journal, and its copy. Without both, half-published shards would pass for a user's files.
JOURNALS = _JOURNAL, _ = "journal.json", "journal.copy.json"
_JOURNALED = pydantic.TypeAdapter(list[MaybeHiddenName])
# What systems put into a folder that its owner would call empty.
_LITTER = {".DS_Store", "lost+found/"}
_RESERVED = (
    manifest.REJECTS,
    manifest.REPAIRS,
    manifest.DUPLICATES,
    manifest.STATISTICS,
    manifest.PARENT_STATISTICS,
    tfds.INFO,
    tfds.FEATURES,
)

AnyManifest = Manifest | ExportManifest


class _Kind(NamedTuple):
    noun: str
    read: Callable[[Folder], AnyManifest]


# What a folder can hold, by the name of its manifest.
_KINDS = {
    manifest.NAME: _Kind("a dataset", manifest.read),
    export_manifest.NAME: _Kind("an export", export_manifest.read),
}


def check_room(run: Run, overwrite: bool) -> AnyManifest | None:
    """Raises unless the run may publish. Returns the manifest of what it would replace."""
    folder, kind = run.folder, _KINDS[run.manifest_name]
    names = set(folder.list()) - _LITTER - {manifest.STAGING}
    if versions.POINTER in names:
        raise ShardwrightError(f"{folder.location} holds nightly versions. Name another folder.")
    for other in names & _KINDS.keys() - {run.manifest_name}:
        raise ShardwrightError(
            f"{folder.location} holds {_KINDS[other].noun}, which {kind.noun} never replaces. "
            "Name another folder."
        )
    old = kind.read(folder) if run.manifest_name in names else None
    if old and is_remote(folder.location):
        raise ShardwrightError(
            f"{folder.location} already holds {kind.noun}, and an object store cannot replace one "
            "safely, even with --overwrite. Build into a new folder."
        )
    if old and not overwrite:
        raise ShardwrightError(
            f"{folder.location} already holds {kind.noun}. "
            "Name another folder, or pass --overwrite."
        )
    foreign = sorted(names - _journaled(_journals(folder)) - (old.files if old else set()))
    if foreign and not overwrite:
        raise ShardwrightError(
            f"{folder.location} is not empty: it holds {some(foreign)}. Name an empty folder."
        )
    if in_the_way := [
        n for n in foreign if n.rstrip("/") in _RESERVED or manifest.looks_like_shard(n)
    ]:
        raise _not_ours(folder, in_the_way)
    return old


def begin(
    run: Run, overwrite: bool, proof: runs.Proof = runs.Proof.PROCESS, spared: Collection[str] = ()
) -> None:
    """Comes before a run stages anything. Raises if it could not publish.

    ``spared`` are the ids of runs whose files it may still want.
    """
    if not is_published(run):  # A cluster may run a whole job again, also after its commit.
        check_room(run, overwrite)
    discard_dead_runs(run, proof, spared)
    run.register(has_lock=proof is runs.Proof.LOCK)


def is_published(run: Run) -> bool:
    folder, name = run.folder, run.manifest_name
    try:
        return name in folder.list() and _KINDS[name].read(folder).run == run.id
    except ShardwrightError:
        return False  # What is wrong with the manifest is for `check_room` to say.


def publish(
    run: Run,
    overwrite: bool,
    dataset: AnyManifest,
    staged: Mapping[str, str],
    others: Mapping[str, Iterable[bytes]],
) -> None:
    """Publishes ``staged`` files under their new names, and ``others`` from their content.

    A dataset's manifest gains the checksums of ``others``. It resumes an interrupted call, whose
    staged manifest has them already.
    """
    folder, own = run.folder, run.subfolder
    old = check_room(run, overwrite)
    resumed = _JOURNAL in folder.list(own)
    if not resumed:
        found = {name: _write(folder, own + name, content) for name, content in others.items()}
        if isinstance(dataset, Manifest):
            sides = {file.name for file in dataset.side_files.values()}  # They have their own.
            dataset.checksums = {name: each for name, each in found.items() if name not in sides}
        folder.write(own + run.manifest_name, dataset.to_bytes())

    ready, present = folder.list(own), folder.list() if resumed and not old else {}
    targets = {**staged, **{name: name for name in others}}
    sizes = dataset.sizes
    _check_sizes(run, sizes, {**present, **{targets[n]: ready[n] for n in targets if n in ready}})

    if not resumed:
        _write_journal(run, overwrite, dataset, old)
    if old:
        folder.delete([run.manifest_name])
    folder.move({own + name: targets[name] for name in targets if name in ready})
    present = folder.list()
    folder.delete(sorted((_journals(folder).get(own, set()) & set(present)) - dataset.files))
    _check_sizes(run, sizes, present)
    folder.move({own + run.manifest_name: run.manifest_name})


def _write(folder: Folder, name: str, content: Iterable[bytes]) -> str:
    """Gives the file's checksum."""
    with ChecksummedFile(folder, name) as file:
        file.writelines(content)
    return file.described().checksum


def _write_journal(
    run: Run, overwrite: bool, dataset: AnyManifest, old: AnyManifest | None
) -> None:
    """Raises unless the run is the only one that is publishing.

    Not every run has a lock. Each writes its journal and then looks for others, so of two that
    publish at once, at least one sees the other.
    """
    folder, journals = run.folder, [run.subfolder + name for name in JOURNALS]
    replaced = old.files if old else set()
    in_the_way = (set(folder.list()) & dataset.files) - replaced - _journaled(_journals(folder))
    if in_the_way and run.manifest_name not in in_the_way:
        raise _not_ours(folder, sorted(in_the_way))
    discard_dead_runs(run, runs.Proof.PROCESS)
    for journal in reversed(journals):
        folder.replace(journal, [json.dumps(sorted(dataset.files | replaced)).encode()])
    try:
        others = sorted(_journals(folder).keys() - {run.subfolder})
        # A run whose manifest is no longer staged has published it, or never can.
        if others := [other for other in others if _KINDS.keys() & folder.list(other)]:
            raise LockedError(
                f"another build is publishing in {folder.location}, from {others[0]}. Wait for it, "
                "or name another folder. If its job has ended, empty the folder."
            )
        now = check_room(run, overwrite)
        if (now and now.run) != (old and old.run):
            raise LockedError(f"another build has just published in {folder.location}. Run again.")
    except ShardwrightError:
        folder.delete(journals)
        raise


def discard(run: Run) -> None:
    """Deletes all that the run has staged, spilled or half published."""
    _discard(run.folder, run.subfolder)
    run.folder.delete_if_empty(manifest.STAGING)
    if run.temporary:
        temporary = run.storage.folder(run.temporary)
        temporary.delete([f"{run.id}/"])
        temporary.delete_if_empty()


def drop_unjournaled(root: Folder, subfolder: str) -> None:
    """Undoes a dead run's half-done publishing, if its journal no longer names all that it moved.

    It is for a version's folder, where no file is a user's. The staged work stays.
    """
    folder = root.at(subfolder)
    files = {name for name in folder.list() if not name.endswith("/")}
    with contextlib.suppress(DamagedError):
        if files <= _journaled(_journals(folder)) - {manifest.NAME}:
            return
    root.delete(subfolder + name for name in sorted(files, key=lambda name: name != manifest.NAME))
    staged = (manifest.STAGING + name for name in folder.list(manifest.STAGING) if name[-1] == "/")
    root.delete([subfolder + run + n for run in staged for n in folder.list(run) if n in JOURNALS])


def other_runs(run: Run) -> list[str]:
    """The staging folders of other runs, which may be alive."""
    found = (manifest.STAGING + name for name in run.folder.list(manifest.STAGING))
    return [run.folder.path(name) for name in found if name[-1] == "/" and name != run.subfolder]


def discard_dead_runs(run: Run, proof: runs.Proof, spared: Collection[str] = ()) -> None:
    kept = {f"{id}/" for id in (run.id, *spared)}
    for dead in runs.dead_runs(run.folder, manifest.STAGING, proof):
        if dead.removeprefix(manifest.STAGING) not in kept:
            _discard(run.folder, dead)
    if run.temporary:
        temporary = run.storage.folder(run.temporary)
        temporary.delete(set(runs.dead_runs(temporary, "", proof)) - kept)


def _discard(folder: Folder, staging: str) -> None:
    """Nothing of a published dataset is deleted, and nothing that another run is publishing."""
    staged = folder.list(staging)
    # First, so that the run cannot publish what is deleted next.
    folder.delete([staging + name for name in _KINDS if name in staged])
    if staged.keys() & JOURNALS:
        journals, names = _journals(folder), set(folder.list())
        published = {file for n in _KINDS if n in names for file in _KINDS[n].read(folder).files}
        own = journals.pop(staging, set()) & names
        folder.delete(sorted(own - published - _journaled(journals)))
    folder.delete([staging])


def _check_sizes(run: Run, expected: Mapping[str, int], found: Mapping[str, int]) -> None:
    if lost := [name for name, size in expected.items() if found.get(name) != size]:
        raise ShardwrightError(
            f"{run.output}: what was staged for {some(lost)} is missing or incomplete, so nothing "
            "was published. All workers must see the same folder, and no other build may use it."
        )


def _journals(folder: Folder) -> dict[str, set[str]]:
    """The names in each run's journal, by the run's staging folder."""
    journals: dict[str, set[str]] = {}
    for run in (manifest.STAGING + n for n in folder.list(manifest.STAGING) if n.endswith("/")):
        damaged = []
        for name in JOURNALS:
            try:
                with folder.open(run + name) as file:
                    names = _JOURNALED.validate_json(file.read())
                journals.setdefault(run, set()).update(names)
            except FileNotFoundError:
                continue
            except pydantic.ValidationError:
                damaged.append(name)
        # The copy comes first, so without the journal nothing has been moved yet.
        if _JOURNAL in damaged and run not in journals:
            path = folder.path(run + _JOURNAL)
            raise DamagedError(f"{path} is damaged. Empty the folder, or name another.")
    return journals


def _journaled(journals: Mapping[str, set[str]]) -> set[str]:
    return set[str]().union(*journals.values())


def _not_ours(folder: Folder, names: list[str]) -> ShardwrightError:
    return ShardwrightError(
        f"{folder.location} holds {some(names)}, which would pass for part of the dataset "
        "but is not ours to delete. Move it away, or name another folder."
    )
