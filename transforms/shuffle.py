"""Sorts a build's records into their final order and shards. See `shardwright.shuffle`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput

from shardwright.core import progress
from shardwright.core.batch import Batch
from shardwright.core.chunk import ChunkId
from shardwright.dataset.results import DUPLICATES, ChunkResult, Recorder, StagedSpill
from shardwright.dataset.staged_plan import StagedPlan
from shardwright.dataset.stored_work import StoredFile
from shardwright.shuffle import duplicates, layout, sorted_files, spilling
from shardwright.shuffle.sorted_files import Interval, Reader, SortedFile
from transforms import flow
from transforms.flow import Destination, FlowFn
from transforms.shards import RecordingFn
from transforms.store_sorted import StoreSorted

# How large a PCollection of dicts is taken to be. A wrong size costs only time.
_ASSUMED_SIZE = 2 * 1024**3
_TAGS = "records", "digests", "histograms"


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
        spill = beam.ParDo(_SpillFn(to, spiller, self.dedupe, self.by_engine))
        outputs = batches | "Spill" >> spill.with_outputs(*_TAGS, main="results")
        spilled = {tag: outputs[tag] for tag in _TAGS}
        # Summed before a Flatten, at which a runner would hold every table's histogram.
        histograms = [outputs.histograms | "SumSpilled" >> beam.CombinePerKey(add_up)]
        if self.by_engine:
            to.declare(None)  # What the engine's shuffle holds is lost with the job.
        elif self.input_size is not None:
            resumed = batches.pipeline | _ResumeSpills(to, self.seed is not None)
            histograms.append(resumed.histograms | "SumResumed" >> beam.CombinePerKey(add_up))
            for tag in _TAGS[: 1 + self.dedupe]:
                spilled[tag] = (spilled[tag], resumed[tag]) | f"All {tag}" >> beam.Flatten()
        size = _ASSUMED_SIZE if self.input_size is None else self.input_size
        intervals = math.ceil(size / sorted_files.TABLE_BYTES)
        store = functools.partial(StoreSorted, to, by_engine=self.by_engine)
        records = spilled["records"] | "Records" >> store(0 if self.seed is None else intervals)
        results, removed = [outputs.results], []
        if self.dedupe:
            digests = spilled["digests"] | "Digests" >> store(intervals)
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
        self,
        destination: Destination,
        spiller: Callable[[], spilling.Spiller],
        dedupe: bool,
        by_engine: bool,
    ) -> None:
        super().__init__(destination)
        self._new_spiller, self._by_engine = spiller, by_engine
        self.summarizes = not dedupe  # Which records stay is known only after the sort.

    def start_bundle(self) -> None:
        super().start_bundle()
        self._spiller = self._new_spiller()

    def take(self, batch: Batch, result: ChunkResult) -> Iterator[TaggedOutput]:
        return self._outputs(self._spiller.add(batch), result)

    def flush(self, result: ChunkResult) -> Iterator[TaggedOutput]:
        return self._outputs(self._spiller.flush(), result)

    def _outputs(
        self, spills: Iterable[spilling.Spill], result: ChunkResult
    ) -> Iterator[TaggedOutput]:
        for spill in spills:
            result.written += len(spill.records)
            yield self._stored("records", spill.split, spill.records, result)
            yield TaggedOutput("histograms", (spill.split, spill.histogram))
            if spill.digests:
                yield self._stored("digests", "", spill.digests, result)

    def _stored(self, tag: str, split: str, table: Any, result: ChunkResult) -> TaggedOutput:
        """The file is written here, so that the chunk's stored result can name it."""
        if self._by_engine:
            return TaggedOutput(tag, (split, table))
        file = sorted_files.write(self.destination.scratch_folder, split, table)
        result.spills.append(StagedSpill(tag, split, file.name))
        result.other_files.append(file.stored)
        return TaggedOutput(tag, file)


@dataclasses.dataclass(eq=False, repr=False)
class _ResumeSpills(beam.PTransform):
    """Gives what `_SpillFn` gave for the chunks that an earlier run has finished."""

    destination: Destination
    is_shuffled: bool

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        resume = flow.flat_map(self.destination, _resume, self.is_shuffled)
        return (
            begin
            | beam.Impulse()
            | "List" >> flow.flat_map(self.destination, _resumed_spills)
            | beam.Reshuffle()
            | "Resume" >> resume.with_outputs(*_TAGS)
        )


# With how many bytes of the input it stands for.
_Resumed = tuple[StagedSpill, StoredFile, float]


def _resumed_spills(impulse: bytes, to: Destination) -> Iterator[_Resumed]:
    for chunk, reused, _ in StagedPlan(to.staging if to.stores_work else None).chunks():
        if reused:
            files = {file.name: file for file in reused.other_files}
            for spill in reused.spills:
                yield spill, files[spill.name], chunk.work / len(reused.spills)


def _resume(element: _Resumed, to: Destination, is_shuffled: bool) -> Iterator[TaggedOutput]:
    (tag, split, name), stored, work = element
    table = Reader(to.scratch_folder, ()).table(name)
    yield TaggedOutput(tag, SortedFile.of(stored, split, table))
    if tag == "records":
        yield TaggedOutput("histograms", (split, spilling.histogram(table, is_shuffled)))
    progress.advance(work)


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
