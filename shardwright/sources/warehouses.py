"""Tells the data from all else in a folder that Spark, Hive or a table format has written."""

import contextlib
import functools
import glob
import json
import posixpath
import re
import urllib.parse
from collections.abc import Iterable, Iterator

from shardwright.core.errors import ShardwrightError, StoreError
from shardwright.storage import Storage

PARTITION = re.compile(r"[^=/]+=[^=/]*")
# Markers, checksums and the output of unfinished tasks. No user gives a table such a name.
_BOOKKEEPING = re.compile(
    r"(^|/)(_temporary|_task_tmp[^/]*|_tmp\.[^/]*|_impala_insert_staging|_spark_metadata)/"
    r"|(^|/)(_SUCCESS|_metadata|_common_metadata|_(started|committed)_(vacuum)?\d+)$"
    r"|(\.crc|_\$folder\$)$"
)
_OF_AN_ENGINE = re.compile(r"(^|/)(_SUCCESS$|part[-.]\d|\d{6}_\d|[^=/]+=[^=/]*/)")
# To Hadoop, whatever starts with an underscore is hidden, unless it is a partition.
_UNDERSCORED = re.compile(r"(^|/)_[^=/]*(/|$)")
_STREAM_LOG = "_spark_metadata"
# The id of the job that wrote a file on Databricks.
_TRANSACTION = re.compile(r"part-\d+-tid-(\d+)-")

# These keep deleted and replaced rows in their files, and tell which count only in a log. For each:
# a glob that finds the log from the table's folder, and a pattern for the paths of its files.
_LOGS = {
    "a Delta Lake": ("_delta_log/*", r"_delta_log/.*"),
    "an Iceberg": (
        "metadata/*.metadata.json*",
        r"metadata/(v\d+|\d+-[^/]+)(\.gz)?\.metadata\.json.*",
    ),
    "a Hudi": (".hoodie/hoodie.properties", r"\.hoodie/.*"),
}
_IN_A_LOG = re.compile(rf"(?:^|/)(?:{'|'.join(paths for _, paths in _LOGS.values())})$")
# Between a table's folder and a data file: partitions, Iceberg's data/, and random prefixes.
_INSIDE_A_TABLE = re.compile(rf"{PARTITION.pattern}|data|[A-Za-z0-9]{{2}}")


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.search(name))


def names_bookkeeping(path: str) -> bool:
    """Whether the last part of a path is such a file or folder."""
    name = posixpath.basename(path.rstrip("/"))
    return is_bookkeeping(name) or is_bookkeeping(f"{name}/")


def hidden_from_engines(names: list[str]) -> list[str]:
    """Of all the ``names`` in a folder, those that the engine which wrote it would not read."""
    hidden = [name for name in names if _UNDERSCORED.search(name)]
    return hidden if hidden and any(map(_OF_AN_ENGINE.search, names)) else []


def partition(name: str) -> str:
    """Of the folders in a relative path, those such as ``label=cat``."""
    return "/".join(filter(PARTITION.fullmatch, name.split("/")[:-1])) if "=" in name else ""


def refuse_log(folder: str, name: str) -> None:
    """Raises if ``name``, in ``folder``, belongs to the log of a table."""
    if not (found := _IN_A_LOG.search(name)):
        return
    inner = found[0].lstrip("/")
    kind = next(kind for kind, (_, paths) in _LOGS.items() if re.fullmatch(paths, inner))
    table = posixpath.join(folder, name[: found.start()]).rstrip("/")
    raise ShardwrightError(
        f"{table} is {kind} table, whose files also hold rows that its log has deleted or "
        "replaced. Export the table to plain Parquet, with Spark or DuckDB, and give that."
    )


def refuse_logs_around(folders: Iterable[str], storage: Storage) -> None:
    """Raises if one of these folders of Parquet files is part of a table with a log."""
    for table in sorted({table for folder in set(folders) for table in _possible_tables(folder)}):
        for pattern, _ in _LOGS.values():
            for path in _glob(table, pattern, storage):
                refuse_log(table, path.removeprefix(f"{table}/"))


def _glob(folder: str, pattern: str, storage: Storage) -> list[str]:
    with contextlib.suppress(StoreError):  # The user may have no right to list a parent folder.
        return storage.glob(f"{glob.escape(folder)}/{pattern}")
    return []


def _possible_tables(folder: str) -> Iterator[str]:
    while True:
        parent, _, name = folder.rpartition("/")
        if not PARTITION.fullmatch(name):
            yield folder
        if not (parent.rpartition("/")[2] and _INSIDE_A_TABLE.fullmatch(name)):
            return
        folder = parent


def uncommitted(paths: Iterable[str], storage: Storage) -> Iterator[str]:
    """Those parts that a Spark stream or a Databricks job has not finished, or has replaced."""
    by_folder: dict[str, list[str]] = {}
    for folder, name in map(posixpath.split, paths):
        if name.startswith("part-"):
            by_folder.setdefault(folder, []).append(name)
    streamed = functools.cache(lambda table: _committed_by_stream(table, storage))
    for folder, names in by_folder.items():
        finished = streamed(next(_possible_tables(folder), folder))
        others = set(names) - finished if finished is not None else set()
        if any(map(_TRANSACTION.match, names)):
            others |= _uncommitted_on_databricks(folder, names, storage)
        yield from (f"{folder}/{name}" for name in others)


def _committed_by_stream(folder: str, storage: Storage) -> set[str] | None:
    """Names of files, each of which has a UUID. None if no stream writes to the folder."""
    if not (batches := _glob(folder, f"{_STREAM_LOG}/[0-9]*", storage)):
        return None
    names = set()
    for batch in batches:
        with _reading(batch, storage) as content:
            paths = (json.loads(line)["path"] for line in content.splitlines()[1:])
            names |= {urllib.parse.unquote(posixpath.basename(path)) for path in paths}
    return names


def _uncommitted_on_databricks(folder: str, names: list[str], storage: Storage) -> set[str]:
    started = {path.rpartition("_")[2] for path in _glob(folder, "_started_*", storage)}
    removed = set()
    for commit in _glob(folder, "_committed_*", storage):
        started.discard(commit.rpartition("_")[2])
        with _reading(commit, storage) as content:
            removed.update(json.loads(content or "{}").get("removed", ()))
    jobs = {name: found[1] for name in names if (found := _TRANSACTION.match(name))}
    return {name for name in names if name in removed or jobs.get(name) in started}


@contextlib.contextmanager
def _reading(path: str, storage: Storage) -> Iterator[bytes]:
    with contextlib.closing(storage.open(path)) as file:
        try:
            yield file.read()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ShardwrightError(f"{path} is damaged, or is not Spark's log.") from None
