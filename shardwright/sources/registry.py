"""The file formats that can be read, and which of them a file has."""

from typing import IO

from shardwright.core.chunk import InputFile
from shardwright.sources import lines
from shardwright.sources.arrow import ArrowSource
from shardwright.sources.bson.source import BsonSource
from shardwright.sources.csv.source import CsvSource
from shardwright.sources.detection import formats as detection
from shardwright.sources.json import JsonSource, looks_like_json
from shardwright.sources.mongodb.source import CollectionSource, GridFsSource
from shardwright.sources.parquet import ParquetSource
from shardwright.sources.pictures.source import PictureSource
from shardwright.sources.source import ReadOptions, Source
from shardwright.sources.tfrecord.source import TFRecordSource
from shardwright.sources.webdataset import WebDatasetSource

# The formats that a file's name or signature can tell.
TABLES: dict[str, type[Source]] = {
    source.name: source
    for source in (CsvSource, JsonSource, ParquetSource, BsonSource, ArrowSource, TFRecordSource)
}
# The others are read only where a format is named.
SOURCES: dict[str, type[Source]] = {
    **TABLES,
    **{source.name: source for source in (PictureSource, WebDatasetSource)},
    **{source.name: source for source in detection.SOURCES.values()},
    **{source.name: source for source in (CollectionSource, GridFsSource)},
}


def by_name(file: InputFile, format: str | None) -> type[Source] | None:
    """The source that ``format`` names, or else the one that the file's suffix does."""
    if file.key_range:
        return SOURCES[file.key_range.format]
    if format := BsonSource.name if file.collection else format:
        return SOURCES[format]
    return next((source for source in TABLES.values() if source.is_named(file.path)), None)


def pick(file: InputFile, stream: IO[bytes], options: ReadOptions) -> type[Source]:
    """By the file's signature, else by its name, and else by how its text starts."""
    named = by_name(file, options.format)
    # BSON starts with a length, which can spell any signature.
    if named and (options.format or named is BsonSource):
        return named
    signed = (source for source in TABLES.values() if source.recognizes(file, stream, options))
    if found := next(signed, None if named and named.shares_names else named):
        return found
    is_json = looks_like_json(lines.read_head(file, stream, options.encoding))
    return JsonSource if is_json else CsvSource
