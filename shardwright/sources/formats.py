"""Tells a file's format, and opens its content."""

import codecs
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import IO, Literal, Protocol

from shardwright.core.cells import Rows, TableError
from shardwright.core.chunk import Measure
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import blocks, json_files, lines
from shardwright.sources.blocks import Block
from shardwright.sources.bson import bson_ranges, mongodump
from shardwright.sources.bson.bson_framing import Window
from shardwright.sources.csv.source import CsvReader
from shardwright.sources.documents import BsonReader
from shardwright.sources.inputs import InputFile
from shardwright.tfrecord.compression import decompressed

Format = Literal["csv", "json", "bson", "parquet"]

_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".bson": "bson",
}
# What to look for in a folder.
SUFFIXES = tuple(
    dict.fromkeys([*(s + gz for gz in ("", ".gz") for s in _BY_SUFFIX), *mongodump.SUFFIXES])
)
_PARQUET = b"PAR1"
_NO_TABLES = {
    b"\x1f\x8b\x08": "it is gzipped, so its name must end in .gz",
    b"PK\x03\x04": "it is a zip archive or a workbook, so unpack it or save it as CSV",
    b"\xd0\xcf\x11\xe0": "it is a workbook, so save it as CSV",
    b"<!DOCTYPE": "it is a web page, so fetch the file again",
    b"<!doctype": "it is a web page, so fetch the file again",
    b"<html": "it is a web page, so fetch the file again",
    b"version https://git-lfs": "it is a Git LFS pointer, so run git lfs pull",
}
# A header, and the rows that show how the file is laid out, must fit in here.
_HEAD = 1024 * 1024


class BlockReader(Protocol):
    @property
    def notes(self) -> Sequence[str]:
        """What the user should know of how the file was read."""

    def blocks(self, window: Window, offset: int, row: int) -> Iterator[Block]:
        """The blocks from one on."""

    def rows(self, block: Block) -> Iterator[Rows]: ...


@dataclasses.dataclass(frozen=True)
class Layout:
    file: InputFile
    reader: BlockReader | None
    """None for Parquet, which is not read in order."""
    gzipped: bool = False
    encoding: str = "utf-8"
    relined: bool = False
    """Whether it is JSON that does not have one document a line."""

    @property
    def measure(self) -> Measure:
        return "offset" if isinstance(self.reader, BsonReader) else "row"

    @property
    def packed(self) -> bool:
        """Whether its content differs from its bytes, and so can only be read from its start."""
        return self.file.packed or self.relined or self.encoding != "utf-8"

    def content(self, stored: IO[bytes]) -> IO[bytes]:
        text = lines.as_utf8(bson_ranges.content(stored, self.file), self.encoding)
        return blocks.stream_of(json_files.as_lines(text)) if self.relined else text


def layout(file: InputFile, stored: IO[bytes], settings: ReadSettings) -> Layout:
    """By the file's name if that tells, and otherwise by its head."""
    name = file.path.lower().removesuffix(".gz")
    named = next((format for suffix, format in _BY_SUFFIX.items() if name.endswith(suffix)), None)
    if named == "bson" or file.collection:
        return Layout(file, BsonReader(settings))
    # Parquet compresses inside, and such a file is often named .parquet.gz too.
    if stored.read(len(_PARQUET)) == _PARQUET:
        return Layout(file, None)
    stored.seek(0)
    content = decompressed(stored, "gzip" if file.gzipped else "none")
    if named == "parquet":
        return Layout(file, None, file.gzipped)
    head = lines.as_utf8(content, settings.encoding).read(_HEAD)
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    for signature, hint in _NO_TABLES.items():
        if text.startswith(signature):
            raise TableError(f"this is not a table: {hint}.")
    if b"\0" in text[:256]:
        raise lines.not_text(1)
    if named == "json" or (not named and re.match(rb'\{\s*"|\[\s*\{', text)):
        reader, relined = json_files.JsonReader(settings), not json_files.is_lines(head)
        return Layout(file, reader, encoding=settings.encoding, relined=relined)
    if len(head) == _HEAD:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1)) + 1]
        if not head.strip():
            raise TableError(f"there is no header within the first {_HEAD >> 20} MiB.")
    return Layout(file, CsvReader(head, settings), encoding=settings.encoding)
