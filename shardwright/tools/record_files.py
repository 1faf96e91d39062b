"""What a path given to ``inspect`` or ``verify`` names: one of our datasets, or loose files."""

import fnmatch
import glob
import os
from collections.abc import Iterator

from shardwright.core.errors import ShardwrightError
from shardwright.dataset import export_manifest, manifest, versions
from shardwright.storage import Storage, folders
from shardwright.storage.folders import Folder
from shardwright.tfrecord.record_file import RecordFile


def dataset_at(location: str) -> tuple[Folder, manifest.Manifest] | None:
    """The folder and manifest of the dataset at ``location``. None if no build wrote there."""
    folder = Storage().folder(location.removesuffix("/" + manifest.NAME))
    names = folder.list() if not os.path.isfile(folder.location) else {}
    if versions.POINTER in names or (versions.VERSIONS in names and versions.read(folder).current):
        folder = versions.resolve(folder)
        return folder, manifest.read(folder)
    if export_manifest.NAME in names:
        raise ShardwrightError(
            f"{location} is an export, and holds no TFRecord files. Name the dataset that it is of."
        )
    if names.keys() & {manifest.NAME, manifest.STAGING, manifest.REPAIRS}:
        return folder, manifest.read(folder)
    return None


def loose_files(location: str) -> list[RecordFile]:
    """A file, the matches of a glob, or the TFRecord files in and below a folder."""
    files = list(_in_bucket(location) if folders.is_remote(location) else _on_disk(location))
    if not files:
        raise ShardwrightError(
            f"{location} is no dataset and names no TFRecord file. Check the path."
        )
    return files


def _on_disk(location: str) -> Iterator[RecordFile]:
    location = os.path.expanduser(location)
    for path in [location] if os.path.exists(location) else sorted(glob.glob(location)):
        if os.path.isdir(path):
            yield from _below(Storage().folder(path))
        else:
            parent, name = os.path.split(path)
            yield RecordFile(Storage().folder(parent or "."), name, os.path.getsize(path))


def _in_bucket(location: str) -> Iterator[RecordFile]:
    """Only the last part of an address may be a glob."""
    folder = Storage().folder(location)
    parent, _, pattern = location.rstrip("/").rpartition("/")
    if folder.list() or parent.endswith("/"):
        yield from _below(folder)
        return
    folder = Storage().folder(parent)
    for name, size in sorted(folder.list().items()):
        if not name.endswith("/") and (name == pattern or fnmatch.fnmatchcase(name, pattern)):
            yield RecordFile(folder, name, size)


def _below(folder: Folder, subfolder: str = "") -> Iterator[RecordFile]:
    for name, size in sorted(folder.list(subfolder).items()):
        if name.startswith("."):
            continue
        if name.endswith("/"):
            yield from _below(folder, subfolder + name)
        elif _is_tfrecord(file := RecordFile(folder, subfolder + name, size)):
            yield file


def _is_tfrecord(file: RecordFile) -> bool:
    """Whether a file is a TFRecord file, judged by its name or else by its first record.

    The name comes first, so that a damaged shard is reported and not skipped.
    """
    if file.name.lower().endswith((".json", ".idx", ".index", ".txt", ".md")):
        return False
    if manifest.looks_like_shard(os.path.basename(file.name)):
        return True
    try:
        return next(file.records(), None) is not None
    except ShardwrightError:
        return False
