"""Stores sorted tables as files, in such a way that an interval of orders is cheap to read."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from shardwright.shuffle import regrouping, sorted_files
from shardwright.shuffle.regrouping import Key
from shardwright.shuffle.sorted_files import SortedFile
from shardwright.storage.folders import is_remote
from transforms import flow
from transforms.flow import Destination


@dataclasses.dataclass(eq=False, repr=False)
class StoreSorted(beam.PTransform):
    """Turns ``(split, sorted table)`` into `SortedFile` elements in the scratch folder.

    Unless ``by_engine``, it also takes tables that are such files already.

    Where the orders are hashes, each table has a little of every interval. On a disk, a reader maps
    all files and takes its part of each. Otherwise, the rows are first grouped into ``intervals``.
    """

    destination: Destination
    intervals: int = 0
    by_engine: bool = False
    """Whether the runner's GroupByKey can take the rows themselves."""

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        if self.intervals and self.by_engine:
            grouped = tables | beam.FlatMap(_cut, self.intervals) | beam.GroupByKey()
            tables = grouped | beam.FlatMapTuple(_join)
        stored = tables | "Write" >> flow.flat_map(self.destination, _write)
        in_bucket = is_remote(self.destination.scratch_folder.location)
        if self.intervals > 1 and in_bucket and not self.by_engine:
            stored |= _Regroup(self.destination, regrouping.fans(self.intervals))
        return stored


def _cut(element: tuple[str, Any], intervals: int) -> Iterator[tuple[Key, Any]]:
    split, table = element
    for index, interval in enumerate(sorted_files.even_intervals(intervals)):
        if len(part := sorted_files.within(table, interval)):
            yield (split, index), sorted_files.copied(part)


def _join(key: Key, parts: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for table in sorted_files.merged(parts):
        yield key[0], table.sort_by("order")


def _write(element: tuple[str, Any] | SortedFile, to: Destination) -> Iterator[SortedFile]:
    yield (
        element
        if isinstance(element, SortedFile)
        else sorted_files.write(to.scratch_folder, *element)
    )


@dataclasses.dataclass(eq=False, repr=False)
class _Regroup(beam.PTransform):
    """Groups rows through files. The runner sees only their names."""

    destination: Destination
    fans: Sequence[int]

    def expand(self, stored: beam.PCollection) -> beam.PCollection:
        keyed = stored | "Key" >> beam.Map(_whole_split)
        for step, fan in enumerate(self.fans):
            intervals = math.prod(self.fans[:step])
            keyed = (
                keyed
                | f"Collect{step}" >> beam.GroupByKey()
                | f"Divide{step}" >> beam.FlatMap(regrouping.groups, fan)
                | f"Deal{step}" >> beam.Reshuffle()
                | f"Merge{step}" >> flow.flat_map(self.destination, _merge, intervals, fan)
            )
        return keyed | beam.Values()


def _whole_split(file: SortedFile) -> tuple[Key, SortedFile]:
    return (file.split, 0), file


def _merge(
    group: tuple[Key, list[SortedFile]], to: Destination, intervals: int, fan: int
) -> Iterator[tuple[Key, SortedFile]]:
    return regrouping.merge(to.scratch_folder, *group, intervals, fan)
