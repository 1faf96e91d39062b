"""Picks one collection from what ``mongodump`` wrote: a folder or an archive, gzipped or not."""

import contextlib
import dataclasses
import posixpath
import re
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from shardwright.core.chunk import InputFile
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.wording import some
from shardwright.sources.bson import archives
from shardwright.sources.bson.framing import FramingError

# The suffixes of a dump's files. The metadata files distinguish a dump from a plain folder of BSON
# files.
SUFFIXES = (".bson", ".bson.gz", ".archive", "archive.gz", ".metadata.json", ".metadata.json.gz")

_DATA = re.compile(r"\.bson(\.gz)?$", re.IGNORECASE)
_METADATA = re.compile(r"\.metadata\.json(\.gz)?$", re.IGNORECASE)
_NO_ARCHIVE = re.compile(r"\.(csv|tsv|json|jsonl|ndjson|parquet)(\.gz)?$", re.IGNORECASE)
_OF_THE_DUMP = re.compile(r"/(oplog\.bson|prelude\.json)(\.gz)?$")
_OF_THE_SERVER = re.compile(r"(config|local)\.|[^.]*\.system\.(?!buckets\.)")
_BUCKETS = ".system.buckets."
_MOST_LISTED = 30


def select(
    files: Sequence[InputFile], collection: str | None, opener: Callable[[str], IO[bytes]]
) -> list[InputFile]:
    """If ``files`` are a dump, those that hold the chosen collection. Otherwise all of them.

    ``collection`` is ``NAME`` or ``DATABASE.NAME``. It is needed if there are several.
    """
    found = list(_with_namespaces(files, opener, every_bson=collection is not None))
    namespaces = sorted({namespace for namespace, _ in found if namespace})
    chosen = _choose(namespaces, collection) if namespaces or collection else None
    selected = [file for namespace, file in found if namespace in (chosen, None)]
    if not selected:
        raise ShardwrightError(f"{some([file.path for file in files])}: there is no collection.")
    others = [file.path for namespace, file in found if namespace is None]
    if chosen and others:
        raise UsageError(
            f"beside the dump of {chosen} there is {some(others)}. "
            "Name only the dump, or only files."
        )
    return selected


def _with_namespaces(
    files: Sequence[InputFile], opener: Callable[[str], IO[bytes]], every_bson: bool
) -> Iterator[tuple[str | None, InputFile]]:
    described = {_METADATA.sub("", file.path) for file in files if _METADATA.search(file.path)}
    for file in files:
        stem = _DATA.sub("", file.path)
        if _METADATA.search(file.path):
            continue
        if described and stem not in described and _OF_THE_DUMP.search(file.path):
            continue
        if stem != file.path:
            folder, name = posixpath.split(stem)
            namespace = f"{posixpath.basename(folder)}.{urllib.parse.unquote(name)}"
            yield namespace if described or every_bson else None, file
        elif (names := _in_archive(file, opener)) is not None:
            yield from ((name, dataclasses.replace(file, collection=name)) for name in names)
        else:
            yield None, file


def _in_archive(file: InputFile, opener: Callable[[str], IO[bytes]]) -> list[str] | None:
    if _NO_ARCHIVE.search(file.path):
        return None
    with contextlib.closing(opener(file.path)) as stored:
        if not archives.is_archive(stored):
            return None
        stored.seek(0)
        try:
            return archives.collections(stored)
        except FramingError as error:
            raise ShardwrightError(f"{file.path}: {error}") from None


def _choose(namespaces: Sequence[str], collection: str | None) -> str:
    shown = {namespace: namespace.replace(_BUCKETS, ".") for namespace in namespaces}
    users = [name for name in namespaces if not _OF_THE_SERVER.match(name)]
    if collection is None:
        fitting = users
    else:
        fitting = [name for name in namespaces if collection in (name, shown[name])]
        fitting = fitting or [n for n in namespaces if shown[n].partition(".")[2] == collection]
    listed = some([shown[name] for name in fitting or users or namespaces], _MOST_LISTED)
    if len(fitting) > 1:
        raise UsageError(f"there are several collections. Pass --collection with one of {listed}.")
    if not fitting:
        cause = f"there is no collection {collection}" if collection else "there is no user's data"
        raise UsageError(f"{cause}. The input has {listed or 'no dump of a collection'}.")
    if _BUCKETS in fitting[0]:
        raise ShardwrightError(
            f"{listed} is a time series, which mongodump writes as the server's packed buckets. "
            "Export it with mongoexport, and give that file."
        )
    return fitting[0]
