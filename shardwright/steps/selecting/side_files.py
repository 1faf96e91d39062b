"""Reads the files of ``--exclude`` and ``--join``, which may be in any table format."""

import dataclasses
import hashlib
import io
import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa

from shardwright.core import checksums, field_values, fields
from shardwright.core.batch import Batch
from shardwright.core.chunk import Chunk, Span
from shardwright.core.errors import ReadError, ShardwrightError, UsageError, naming
from shardwright.dataset.results import first_reject
from shardwright.sources import inputs, registry
from shardwright.sources.csv import spelling
from shardwright.sources.csv.source import CsvSource
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions
from shardwright.steps.selecting import lookup_keys
from shardwright.storage import Storage
from shardwright.storage.folders import is_remote

_LINES_AT_ONCE = 100_000
_LONGEST_LINE = 10_000


def digest(patterns: Sequence[str], storage: Storage) -> str:
    """Of the files' content. In a bucket, the store's own checksum stands for it."""
    total = checksums.Checksum()
    for file in inputs.find(patterns, storage).files:
        if is_remote(file.path):
            own = storage.revision(file.path)
        else:
            with open(file.path, "rb") as content:
                own = hashlib.file_digest(content, checksums.Checksum).hexdigest()
        total.update(f"{own} {file.partition}\n".encode(errors="replace"))
    return total.hexdigest()


@dataclasses.dataclass(frozen=True)
class Table:
    """A file, a folder or a glob. Its dialect is detected: the flags are for the input."""

    flag: str
    pattern: str
    storage: Storage

    def batches(self) -> Iterator[Batch]:
        """Those that have rows. Raises at a row that cannot be read, as it may be anyone's."""
        reader = Reader(ReadOptions(), self.storage.open, share=0)
        try:
            for file in inputs.find([self.pattern], self.storage).files:
                yield from map(self.without_rejects, reader.read(Chunk(0, (Span.whole(file),))))
        except ShardwrightError as error:
            raise self.explained(error) from None

    def without_rejects(self, batch: Batch) -> Batch:
        if reject := first_reject(batch):
            raise ShardwrightError(f"{self.flag} cannot use {reject}. Mend or delete that row.")
        return batch

    def explained(self, error: ShardwrightError) -> ShardwrightError:
        """A reader's advice names flags, which do not reach this table."""
        if " --" not in str(error).removeprefix(self.flag):
            return error
        return type(error)(
            f"{error} Those flags apply to the input alone: build the file of {self.flag} with "
            "shardwright table first, and name that dataset."
        )

    def key_field(self, named: str | None, paths: Sequence[str]) -> str:
        """``paths`` are its columns."""
        if found := named if named in paths else None if named else lookup_keys.id_field(paths):
            return found
        cause = fields.unknown("--on", named or "id", paths)
        raise UsageError(f"{self.pattern}: {cause} If the names differ, pass --on OURS=THEIRS.")


def listed_keys(pattern: str, field: str | None, storage: Storage) -> Iterator[pa.Array]:
    """The keys of ``--exclude``: a line each, or a table's only column, or its ``field``."""
    for file in inputs.find([pattern], storage).files:
        source = registry.by_name(file, None)
        table = Table("--exclude", file.path, storage)
        if source is CsvSource and not file.gzipped and _has_one_column(file.path, storage):
            source = None  # Its first line may be a key, and not a header.
        if source:
            yield from _of_table(table, field)
        else:
            with naming(file.path):
                yield from _of_lines(file.path, storage)


def _has_one_column(path: str, storage: Storage) -> bool:
    with storage.open(path) as file:
        return not set(file.read(_LONGEST_LINE)) & set(b",;\t|")


def _of_table(table: Table, field: str | None) -> Iterator[pa.Array]:
    paths = list({path: None for b in table.batches() if len(b.rows) for path in b.rows.paths})
    if paths:
        path = paths[0] if len(paths) == 1 else table.key_field(field, paths)
        yield from (lookup_keys.of_field(b.rows, path)[1] for b in table.batches() if len(b.rows))


def _of_lines(path: str, storage: Storage) -> Iterator[pa.Array]:
    with io.TextIOWrapper(storage.open(path), "utf-8-sig", "surrogateescape") as file:
        lines = iter(lambda: file.readline(_LONGEST_LINE + 1), "")
        while some := list(itertools.islice(lines, _LINES_AT_ONCE)):
            yield lookup_keys.of_texts([key for line in some for key in _meanings(line)])


def _meanings(line: str) -> set[str]:
    """A line has no type, so ``7.0`` stands for that text and for the number."""
    if len(line) > _LONGEST_LINE:
        raise ReadError(
            f"a line is past the limit of {_LONGEST_LINE:,} letters. Give one key a line."
        )
    if not (text := line.strip()).isprintable():
        raise ReadError(f"{text[:40]!r} is no key. Save the list as UTF-8, with one key a line.")
    bare = text.rstrip(",;").strip("\"'")
    return {text, bare, field_values.key(spelling.value(bare)) or ""} - {""}
