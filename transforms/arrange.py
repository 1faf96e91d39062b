"""Puts a build's records into their final order and shards. See `shardwright.arranging`."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from shardwright.core.batch import Batch
from shardwright.core.chunk import Piece
from shardwright.core.ledger import NO_UNIT
from shardwright.dataset.runs import Run
from shardwright.shuffle import duplicates, layout, sorted_files, spilling
from shardwright.shuffle.sorted_files import Interval, Reader, SortedFile
from transforms.books import BookkeepingFn, Books, keep_books, keep_outputs
from transforms.storage import STORAGE
from transforms.store_sorted import StoreSorted

_STEP = "Arrange"


@dataclasses.dataclass(eq=False, repr=False)
class Arrange(beam.PTransform):
    """Turns `Batch` elements in input order into `Batch` elements whose pieces are shards.

    With ``by_engine``, the runner's shuffle groups the records. Beam's local runner and Flink keep
    what they group in memory, so there only the names of files pass between the stages. Both ways
    give the same shards.
    """

    run: Run
    books: Books
    by_engine: bool

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        run, books, add_up = self.run, self.books, layout.Histogram.sum
        spilled = keep_outputs(batches, _SpillFn(run, books), books, "claims", "histograms")
        ranges = math.ceil(sum(file.extent for file in run.files) / sorted_files.TABLE_BYTES)
        store = functools.partial(StoreSorted, run.scratch, by_engine=self.by_engine)
        records = spilled.elements | "Records" >> store(ranges * run.settings.shuffle)
        # Summed before the Flatten, at which a runner would hold every table's histogram.
        histograms = [spilled.histograms | "SumSpilled" >> beam.CombinePerKey(add_up)]
        removed = []
        if run.settings.dedupe:
            claims = spilled.claims | "Claims" >> store(ranges)
            found = claims | _FindDuplicates(run, books)
            histograms.append(found.histograms | "SumLost" >> beam.CombinePerKey(add_up))
            removed.append(AsList(found.elements | "Removals" >> store()))
        tasks = (
            histograms
            | beam.Flatten()
            | beam.CombinePerKey(add_up)
            | beam.combiners.ToDict()
            | "Plan" >> beam.FlatMap(layout.plan, run)
            | beam.Reshuffle()
        )
        return keep_books(tasks, _GatherFn(run, books), books, AsList(records), *removed)


class _SpillFn(BookkeepingFn):
    label = "Spill"

    def __init__(self, run: Run, books: Books) -> None:
        super().__init__(_STEP, books)
        self._run = run

    def start_bundle(self) -> None:
        super().start_bundle()
        self._spiller = spilling.Spiller(self._run)

    def process(self, batch: Batch) -> Iterator[Any]:
        self.ledger.entry(batch.piece).taken += len(batch.records)
        for tag, value in _outputs(self._spiller.add(batch)):
            yield TaggedOutput(tag, value) if tag else value

    def finish_bundle(self) -> Iterator[Any]:
        for tag, value in _outputs(self._spiller.flush()):
            windowed = GlobalWindows.windowed_value(value)
            yield TaggedOutput(tag, windowed) if tag else windowed
        yield from super().finish_bundle()


def _outputs(spills: Iterable[spilling.Spill]) -> Iterator[tuple[str | None, Any]]:
    for spill in spills:
        yield None, (spill.split, spill.records)
        yield "histograms", (spill.split, spill.histogram)
        if spill.claims:
            yield "claims", ("", spill.claims)


@dataclasses.dataclass(eq=False, repr=False)
class _FindDuplicates(beam.PTransform):
    """From the files of claims to ``(split, orders to remove)``, and their ``histograms``."""

    run: Run
    books: Books

    def expand(self, claims: beam.PCollection) -> Any:
        tasks = claims | beam.combiners.ToList() | beam.FlatMap(_divide) | beam.Reshuffle()
        judge = _JudgeFn(self.run, self.books)
        return keep_outputs(tasks, judge, self.books, "histograms", sides=[AsList(claims)])


def _divide(claims: Sequence[SortedFile]) -> Iterable[tuple[int, Interval]]:
    count = math.ceil(sum(file.rows for file in claims) / duplicates.CLAIMS_A_TASK)
    return enumerate(sorted_files.even_intervals(max(1, count)))


class _JudgeFn(BookkeepingFn):
    label = "Judge"

    def __init__(self, run: Run, books: Books) -> None:
        super().__init__(_STEP, books)
        self._run = run

    def process(self, task: tuple[int, Interval], claims: Sequence[SortedFile]) -> Iterator[Any]:
        number, digests = task
        reader = Reader(STORAGE.folder(self._run.scratch), claims)
        for lost, kept in duplicates.find(reader, digests):
            duplicates.write_down(lost, kept, self._run, self.ledger, Piece(NO_UNIT, number))
            for split, orders, histogram in duplicates.removals(lost):
                yield split, orders
                yield TaggedOutput("histograms", (split, histogram))


class _GatherFn(BookkeepingFn):
    label = "Gather"

    def __init__(self, run: Run, books: Books) -> None:
        super().__init__(_STEP, books)
        self._scratch = run.scratch

    def process(
        self, task: layout.Task, records: Sequence[SortedFile], removed: Sequence[SortedFile] = ()
    ) -> Iterator[Batch]:
        readers = (
            Reader(STORAGE.folder(self._scratch), [f for f in stored if f.split == task.split])
            for stored in (records, removed)
        )
        for batch in layout.batches(task, *readers):
            self.ledger.entry(batch.piece).given += len(batch.records)
            yield batch
