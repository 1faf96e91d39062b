"""Carries each step's ledger entries past the other steps, to Commit."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.core.errors import ShardwrightError
from shardwright.core.ledger import Entry, Ledger
from shardwright.dataset import audit
from shardwright.sources import coverage
from shardwright.sources.inputs import InputFile
from transforms.storage import STORAGE

_ENTRIES = "entries"


class Books:
    """Collects the entries of the steps that it is given to, as Beam's ErrorHandler does errors."""

    def __init__(self, staging: str | None = None) -> None:
        """``staging`` is the folder for shards and lists. Without one, rejects are only counted."""
        self.staging = staging
        self.steps: list[str] = []
        self._entries: list[beam.PCollection] = []

    def add(self, step: str, entries: beam.PCollection) -> None:
        self.steps += [] if step in self.steps else [step]
        self._entries.append(entries)

    def closed(self) -> beam.PCollection:
        """One element: the list of all entries."""
        return self._entries | beam.Flatten() | beam.combiners.ToList()


class BookkeepingFn(beam.DoFn):
    """A DoFn that writes in ``self.ledger``, which is given up once for each bundle."""

    label: str | None = None
    """Its name in the pipeline, if several DoFns make up the step."""

    def __init__(self, step: str, books: Books | None) -> None:
        self.step = step
        self._staging = books.staging if books else None

    def start_bundle(self) -> None:
        self.staging = STORAGE.folder(self._staging) if self._staging else None
        self.ledger = Ledger(self.step, self.staging)

    def finish_bundle(self) -> Iterator[Any]:
        for entry in self.ledger.close():
            yield beam.pvalue.TaggedOutput(_ENTRIES, GlobalWindows.windowed_value(entry))


def keep_books(
    pcoll: beam.PCollection, fn: BookkeepingFn, books: Books, *sides: Any
) -> beam.PCollection:
    """Applies ``fn``, with any side inputs, and hands its entries to ``books``."""
    return keep_outputs(pcoll, fn, books, sides=sides).elements


def keep_outputs(
    pcoll: beam.PCollection, fn: BookkeepingFn, books: Books, *tags: str, sides: Sequence[Any] = ()
) -> Any:
    """`keep_books` for a DoFn with tagged outputs. The main one is called ``elements``."""
    step = beam.ParDo(fn, *sides).with_outputs(_ENTRIES, *tags, main="elements")
    outputs = pcoll | (fn.label or fn.step) >> step
    books.add(fn.step, outputs[_ENTRIES])
    return outputs


def refuse_rejects(entries: list[Entry]) -> None:
    """For a step on its own: with no Commit to list a reject, it must fail the pipeline."""
    if reject := audit.first_reject(entries):
        raise ShardwrightError(reject)


def prove_read(entries: list[Entry], inputs: Sequence[InputFile]) -> None:
    """For a read on its own: fails the pipeline unless all of the input was read, once."""
    coverage.prove(inputs, (span for entry in entries for span in entry.spans))
    refuse_rejects(entries)
