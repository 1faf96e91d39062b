"""Tells which format the inputs of ``shardwright images`` have, from their names and heads."""

import collections
import contextlib
import itertools
from collections.abc import Sequence

from shardwright.core import progress
from shardwright.core.chunk import InputFile
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.sources import archives, inputs, registry, webdataset
from shardwright.sources.bson import archives as dump_archives
from shardwright.sources.bson import framing, mongodump
from shardwright.sources.pictures import file_names
from shardwright.sources.source import ReadOptions, explaining
from shardwright.sources.tfrecord import file_names as tfrecord_names
from shardwright.storage import Storage
from shardwright.storage.folders import FileInfo
from shardwright.tfrecord.compression import StreamError, decompressed

BSON, PICTURES, WEBDATASET, TFRECORD = "bson", "pictures", "webdataset", "tfrecord"
# Of the files that a glob matches, this many decide.
_JUDGED = 1000
_TARS_JUDGED = 3


def format_of(patterns: Sequence[str], storage: Storage, names_field: bool = False) -> str | None:
    """A folder with any BSON in it is read as BSON, and so is whatever has no other format.

    With ``names_field``, the user has said that the pictures are a field of some rows. None if
    there is no file that could be read.
    """
    counts, tars, named = collections.Counter[str](), list[FileInfo](), list[FileInfo]()

    def look(folder: str, name: str) -> bool:
        """Counts by name, which spares the system a look at each file."""
        if "/." in f"/{name}" or name.endswith("/"):
            return "/." not in f"/{name}"
        progress.find(1)
        kind = _by_name(name) or TFRECORD * tfrecord_names.is_data(folder, name, storage)
        counts[kind] += 1
        return kind == BSON or (kind == WEBDATASET and counts[kind] <= _TARS_JUDGED)

    for pattern in patterns[:_JUDGED]:
        for file in itertools.islice(storage.find(pattern, look, lambda _: None), _JUDGED):
            kind = _by_name(file.path)
            if kind == BSON:
                return BSON
            tars += [file] * (kind == WEBDATASET)
            named += [] if file.found_in else [file]
            counts[kind] += not file.found_in
    if named and _is_bson(named[0], storage):
        return BSON
    tables = [kind for kind, count in counts.most_common() if count and kind in registry.TABLES]
    if tables and (names_field or not (counts[PICTURES] or tars)):
        kind = min(tables, key=lambda kind: kind in ("csv", "json"))  # Those hold no bytes.
        own = [file for file in named if _by_name(file.path) == kind]
        return _by_head(own[0], storage) if own and registry.TABLES[kind].shares_names else kind
    if others := [file for file in named if _by_name(file.path) in (TFRECORD, "parquet", "arrow")]:
        raise UsageError(f"{others[0].path} cannot be read with picture files. Name only one kind.")
    if counts[WEBDATASET] > counts[PICTURES] and any(
        _is_webdataset(tar, storage) for tar in tars[:_TARS_JUDGED]
    ):
        return WEBDATASET
    if tars or counts[PICTURES]:
        return PICTURES
    return _by_head(named[0], storage) if named else None


def are_tfrecords(patterns: Sequence[str], storage: Storage) -> bool:
    """Whether ``shardwright table`` would read nothing else."""
    files = inputs.find(patterns, storage).files
    return all(_by_name(file.path) in (TFRECORD, "") for file in files)


def _by_name(path: str) -> str:
    """A tar is taken for a WebDataset. An unknown suffix gives ``""``."""
    name = path.lower()
    if name.endswith((*file_names.SUFFIXES, *archives.ZIP)):
        return PICTURES
    if name.endswith(mongodump.SUFFIXES):
        return BSON
    if name.endswith(archives.TAR):
        return WEBDATASET
    source = registry.by_name(InputFile(path, 0), None)
    return source.name if source else ""


def _is_bson(file: FileInfo, storage: Storage) -> bool:
    """A dump is read as one whatever it is named."""
    with explaining(file.path), contextlib.closing(storage.open(file.path)) as stream:
        if dump_archives.is_archive(stream):
            return True
        stream.seek(0)
        content = decompressed(stream, "gzip" if InputFile(file.path, 0).gzipped else "none")
        with contextlib.suppress(StreamError):
            return framing.starts_with_document(content)
    return False


def _is_webdataset(file: FileInfo, storage: Storage) -> bool:
    with explaining(file.path), contextlib.closing(storage.open(file.path)) as stream:
        return webdataset.looks_like(stream, file.size)


def _by_head(file: FileInfo, storage: Storage) -> str:
    if file.path.lower().endswith(archives.OTHERS):
        raise UsageError(
            f"{file.path}: of archives, only zip, tar and tgz are read. "
            "Unpack it, and name the folder."
        )
    with contextlib.suppress(ShardwrightError), explaining(file.path):  # The build will say why.
        with contextlib.closing(storage.open(file.path)) as stream:
            source = registry.pick(InputFile(file.path, file.size), stream, ReadOptions())
        return BSON if source.name in ("csv", "json") else source.name
    return BSON
