"""Files on a disk or in a bucket, for commands that should import Beam only for a bucket."""

import glob
from collections.abc import Iterable, Sequence
from typing import IO

from shardwright.planning import file_changes
from shardwright.sources import inputs
from shardwright.sources.inputs import InputFile
from shardwright.storage import folders
from shardwright.storage.folders import LocalFolder, WritableFolder, is_remote


def connect(beam_flags: Sequence[str], locations: Iterable[str]) -> None:
    """Gives the stores their options, and raises unless they answer."""
    if remote := list(filter(is_remote, locations)):
        from pipelines.beam_flags import parse
        from pipelines.runners import stores

        stores.connect(parse(beam_flags), remote)


def folder_at(location: str) -> WritableFolder:
    if not is_remote(location):
        return LocalFolder(folders.absolute(location))
    from transforms import files

    return files.folder_at(location)


def match(patterns: Sequence[str], suffixes: tuple[str, ...]) -> list[InputFile]:
    if not any(map(is_remote, patterns)):
        return inputs.match(patterns, suffixes, inputs.match_local)
    from transforms import files

    return files.match(patterns, suffixes)


def find(pattern: str) -> list[str]:
    if not is_remote(pattern):
        return glob.glob(pattern)
    from transforms import files

    return [file.path for file in files.listing(pattern)]


def open_raw(path: str) -> IO[bytes]:
    parent, _, name = path.rpartition("/")
    return folder_at(parent or "/").open(name)


def stamp(path: str) -> str:
    if not is_remote(path):
        return file_changes.on_disk(path)
    from transforms import files

    return files.stamp(path)
