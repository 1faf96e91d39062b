"""Shards that a run takes from elsewhere: from the last version, or from the run that it resumes.

On a disk they are linked into its staging folder. In a bucket that would be a copy, and publishing
would make another. So there the run only notes where they are, and publishing copies them from
there. Until then, a run that *lends* files must be kept.
"""

import json
import posixpath
from collections.abc import Collection, Mapping

import pydantic

from shardwright.dataset import manifest, runs
from shardwright.dataset.runs import Run
from shardwright.storage.folders import Folder, is_remote

# In a staging folder: the path of each borrowed file, by the name that it would have there.
NAME = "borrowed.json"
_PATHS = pydantic.TypeAdapter(dict[str, str])


def borrow(staging: Folder, sources: Mapping[str, str]) -> None:
    """``sources`` are paths in the same store, by their names in ``staging``."""
    if not is_remote(staging.location):
        staging.copy_in(sources)
    elif sources:
        _write(staging, {**paths(staging), **sources})


def paths(staging: Folder) -> dict[str, str]:
    """If the note is damaged, the files count as lost."""
    try:
        with staging.open(NAME) as file:
            return _PATHS.validate_python(json.load(file))
    except (FileNotFoundError, ValueError):
        return {}


def sizes(run: Run, sources: Mapping[str, str]) -> dict[str, int]:
    """Those of the files that are still there, by their keys in ``sources``."""
    places = {name: posixpath.split(path) for name, path in sources.items()}
    parents = {parent for parent, _ in places.values()}
    found = {parent: run.storage.folder(parent).list() for parent in parents}
    return {name: found[at][file] for name, (at, file) in places.items() if file in found[at]}


def lenders(folder: Folder, staging: str) -> set[str]:
    """The other staging folders in ``folder`` from which that one borrows."""
    return {lender for path in paths(folder.at(staging)).values() if (lender := _of(folder, path))}


def is_lending(run: Run) -> bool:
    """Whether another run in its output borrows from it."""
    folder = run.folder
    others = runs.staging_folders(folder) if is_remote(folder.location) else ()
    return any(run.subfolder in lenders(folder, other) for other in others)


def take_in(run: Run) -> None:
    """Copies what the run borrows from other runs in its output, so that those can be deleted."""
    borrowed = paths(run.staging)
    if taken := {name: path for name, path in borrowed.items() if _of(run.folder, path)}:
        run.staging.copy_in(taken)
        _write(run.staging, {name: path for name, path in borrowed.items() if name not in taken})


def unneeded(outputs: Collection[str], run: Run) -> list[str]:
    """Those of the ``outputs`` that hold neither the run nor a file that it borrows."""
    needed = [run.staging.location, *paths(run.staging).values()] if outputs else []
    return [out for out in outputs if not any(path.startswith(f"{out}/") for path in needed)]


def _of(folder: Folder, path: str) -> str | None:
    """The staging folder in ``folder`` that holds the file, if one does."""
    top, id = posixpath.split(posixpath.dirname(path))
    return f"{manifest.STAGING}{id}/" if f"{top}/" == folder.path(manifest.STAGING) else None


def _write(staging: Folder, sources: Mapping[str, str]) -> None:
    staging.replace(NAME, [json.dumps(sources).encode()])
