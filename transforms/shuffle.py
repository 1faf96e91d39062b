"""Sorts a build's records into their final order and shards. See `shardwright.shuffle`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput

from shardwright.core.batch import Batch
from shardwright.core.chunk import ChunkId
from shardwright.dataset.results import DUPLICATES, ChunkResult, Recorder
from shardwright.dataset.staged_plan import StagedPlan
from shardwright.shuffle import duplicates, layout, sorted_files, spilling
from shardwright.shuffle.sorted_files import Interval, Reader, SortedFile
from transforms import flow
from transforms.flow import Destination, FlowFn
from transforms.shards import RecordingFn
from transforms.store_sorted import StoreSorted

# How large a PCollection of dicts is taken to be. A wrong size costs only time.
_ASSUMED_SIZE = 2 * 1024**3


@dataclasses.dataclass(eq=False, repr=False)
class Sort(beam.PTransform):
    """From batches in input order to ``batches`` whose ids are shards, and the input's ``results``.

    With ``by_engine``, the runner's shuffle groups the records. Beam's local runner and Flink keep
    what they group in memory, so there only the names of files pass between the stages. Both ways
    give the same shards.
    """

    destination: Destination
    seed: int | None
    """None to keep the input's order."""
    dedupe: bool
    shard_count: int | None
    input_size: int | None
    """None if the rows do not come from files."""
    by_engine: bool
    file_count: int = 0
    is_flat_mapped: bool = False

    def expand(self, batches: beam.PCollection) -> Any:
        to, add_up = self.destination, layout.Histogram.sum
        spiller = functools.partial(
            spilling.Spiller, self.seed, self.dedupe, self.file_count, self.is_flat_mapped
        )
        spill = beam.ParDo(_SpillFn(to, spiller, self.dedupe))
        spilled = batches | "Spill" >> spill.with_outputs(
            "records", "digests", "histograms", main="results"
        )
        size = _ASSUMED_SIZE if self.input_size is None else self.input_size
        intervals = math.ceil(size / sorted_files.TABLE_BYTES)
        store = functools.partial(StoreSorted, to, by_engine=self.by_engine)
        records = spilled.records | "Records" >> store(0 if self.seed is None else intervals)
        # Summed before the Flatten, at which a runner would hold every table's histogram.
        histograms = [spilled.histograms | "SumSpilled" >> beam.CombinePerKey(add_up)]
        results, removed = [spilled.results], []
        if self.dedupe:
            digests = spilled.digests | "Digests" >> store(intervals)
            found = digests | _FindDuplicates(to, reads_files=self.input_size is not None)
            results.append(found.results)
            histograms.append(found.histograms | "SumLost" >> beam.CombinePerKey(add_up))
            removed.append(AsList(found.removals | "Removals" >> store()))
        gathered = (
            histograms
            | beam.Flatten()
            | beam.CombinePerKey(add_up)
            | beam.combiners.ToDict()
            | "Plan" >> beam.FlatMap(layout.plan, self.shard_count, to.shard_size, size)
            | beam.Reshuffle()
            | "Gather"
            >> flow.flat_map(to, _gather, self.dedupe, AsList(records), *removed).with_output_types(
                Batch
            )
        )
        return {"batches": gathered, "results": results | "Results" >> beam.Flatten()}


class _SpillFn(RecordingFn):
    def __init__(
        self, destination: Destination, spiller: Callable[[], spilling.Spiller], dedupe: bool
    ) -> None:
        super().__init__(destination)
        self._new_spiller = spiller
        self.summarizes = not dedupe  # Which records stay is known only after the sort.

    def start_bundle(self) -> None:
        super().start_bundle()
        self._spiller = self._new_spiller()

    def take(self, batch: Batch, result: ChunkResult) -> Iterator[TaggedOutput]:
        return _outputs(self._spiller.add(batch), result)

    def flush(self, result: ChunkResult) -> Iterator[TaggedOutput]:
        return _outputs(self._spiller.flush(), result)


def _outputs(spills: Iterable[spilling.Spill], result: ChunkResult) -> Iterator[TaggedOutput]:
    for spill in spills:
        result.written += len(spill.records)
        yield TaggedOutput("records", (spill.split, spill.records))
        yield TaggedOutput("histograms", (spill.split, spill.histogram))
        if spill.digests:
            yield TaggedOutput("digests", ("", spill.digests))


@dataclasses.dataclass(eq=False, repr=False)
class _FindDuplicates(beam.PTransform):
    """From the files of digests to ``removals``, their ``histograms``, and ``results``."""

    destination: Destination
    reads_files: bool

    def expand(self, digests: beam.PCollection) -> Any:
        tasks = digests | beam.combiners.ToList() | beam.FlatMap(_divide) | beam.Reshuffle()
        compare = beam.ParDo(_CompareFn(self.destination, self.reads_files), AsList(digests))
        return tasks | "Compare" >> compare.with_outputs("removals", "histograms", main="results")


def _divide(digests: Sequence[SortedFile]) -> Iterable[tuple[int, Interval]]:
    count = math.ceil(sum(file.rows for file in digests) / duplicates.RECORDS_A_TASK)
    return enumerate(sorted_files.even_intervals(max(1, count)))


class _CompareFn(FlowFn):
    def __init__(self, destination: Destination, reads_files: bool) -> None:
        super().__init__(destination)
        self._reads_files = reads_files

    def setup(self) -> None:
        plan = StagedPlan(self.destination.staging if self._reads_files else None)
        self._files = {file.index: file.within(0, 0) for file in plan.files()}

    def work(self, element: tuple[int, Interval], *sides: Sequence[SortedFile]) -> Iterator[Any]:
        (number, interval), [digests] = element, sides
        recorder = Recorder(ChunkId(DUPLICATES, number), self.destination.staging)
        recorder.result.is_last = True
        for lost, kept in duplicates.find(
            Reader(self.destination.scratch_folder, digests), interval
        ):
            duplicates.record(lost, kept, self._files, recorder)
            for split, orders, histogram in duplicates.removals(lost):
                yield TaggedOutput("removals", (split, orders))
                yield TaggedOutput("histograms", (split, histogram))
        yield recorder.close()


def _gather(
    task: layout.Task,
    to: Destination,
    with_values: bool,
    records: Sequence[SortedFile],
    removed: Sequence[SortedFile] = (),
) -> Iterator[Batch]:
    readers = (
        Reader(to.scratch_folder, [file for file in stored if file.split == task.split])
        for stored in (records, removed)
    )
    return layout.batches(task, *readers, with_values=with_values)
