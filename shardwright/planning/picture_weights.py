"""Estimates how much work a table is whose rows name pictures, so that workers share it evenly.

A poor estimate costs time, and changes no record.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence

from shardwright.core.chunk import InputFile
from shardwright.sources import registry
from shardwright.sources.detection.one_file import OneFileSource
from shardwright.sources.pictures.paths import Root
from shardwright.sources.reader import Reader
from shardwright.sources.source import explaining

_FILES = 4
_PICTURES_A_FILE = 16
# What opening a file costs, in bytes that could be read meanwhile.
_LEAST_SIZE = 4_000
_BATCH_BYTES = 8_000_000
_BATCH_ROWS = 256


def weighed(files: Sequence[InputFile], reader: Reader) -> list[InputFile]:
    """With their ``weight`` and ``batch_rows``, from the heads of a few."""
    rows, covered, sizes = 0, 0.0, list[int]()
    for file in files[:: 1 + len(files) // _FILES]:
        count, size, spread = _sample(file, reader)
        rows, covered, root = rows + count, covered + size, Root(reader.options.root_of(file))
        sizes += filter(None, (root.size(str(name), reader.opener) for name in spread if name))
    mean = _LEAST_SIZE + sum(sizes) / max(1, len(sizes))
    weight = 1 + mean * rows / max(1, covered)
    batch_rows = max(1, min(_BATCH_ROWS, int(_BATCH_BYTES / mean)))
    return [dataclasses.replace(file, weight=weight, batch_rows=batch_rows) for file in files]


def _sample(file: InputFile, reader: Reader) -> tuple[int, float, Sequence[object]]:
    """A number of rows, how many of the file's bytes they take, and some of their pictures."""
    source = registry.SOURCES.get(reader.options.format or "")
    if source and issubclass(source, OneFileSource):  # Its first row would cost a whole read.
        with explaining(file.path), contextlib.closing(reader.stream(file)) as stream:
            opened = source(file, stream, reader.options, reader.opener)
            count, paths = opened.survey(_PICTURES_A_FILE)
        return count, file.size, paths
    sample = reader.sample(file, 0, 0)
    names = [*itertools.chain.from_iterable(b.ids.names or () for b in sample.batches)]
    size = min(file.extent, file.size * sample.share)
    return len(names), size, names[:: 1 + len(names) // _PICTURES_A_FILE]
