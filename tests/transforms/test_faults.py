"""Whatever loses, repeats or reorders rows fails the build, and nothing is published."""

import dataclasses
import os

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.transforms.window import GlobalWindows

from shardwright.core.batch import Batch, pick
from shardwright.shuffle import layout, spilling
from shardwright.sources.bson.source import BsonSource
from shardwright.steps import documents, splitting, to_examples
from shardwright.steps.column_types.apply_schema import ApplySchema
from shardwright.steps.mapping import functions
from shardwright.steps.pictures.extract import ExtractPictures
from shardwright.steps.pictures.recheck import RecheckPictures
from shardwright.tfrecord.shard_writer import ShardSeries
from tests.helpers import rows, run_bare
from tests.pipelines.test_images import expected_rows
from transforms import (
    ExtractImages,
    FilterRows,
    MapRows,
    Read,
    WriteDataset,
    shards,
    shuffle,
    steps,
    write,
)

UNACCOUNTED = "not every row is accounted for"


def with_batch(batches, change):
    """Replaces the first batch that has several rows."""
    at = next(at for at, batch in enumerate(batches) if len(batch.rows) > 1)
    return [*batches[:at], *change(batches[at]), *batches[at + 1 :]]


def without_a_row(rows):
    return pick(rows, np.arange(1, len(rows)))


# Each takes all the batches of a bundle.
FAULTS = {
    "a batch lost": lambda batches: with_batch(batches, lambda _: []),
    "the last batch lost": lambda batches: batches[:-1],
    "all batches lost": lambda _: [],
    "a batch repeated": lambda batches: with_batch(batches, lambda batch: [batch, batch]),
    "all batches repeated": lambda batches: batches * 2,
    "two batches swapped": lambda batches: [batches[1], batches[0], *batches[2:]],
    "a batch held back": lambda batches: [*batches[1:], batches[0]],
    "a row dropped": lambda batches: with_batch(
        batches, lambda batch: [dataclasses.replace(batch, rows=without_a_row(batch.rows))]
    ),
    "a row dropped with its id": lambda batches: with_batch(
        batches, lambda batch: [batch.take(range(1, len(batch.rows)))]
    ),
    "a row in place of another": lambda batches: with_batch(
        batches, lambda batch: [batch.take([1, *range(1, len(batch.rows))])]
    ),
}


class Faulty(beam.DoFn):
    def __init__(self, fault):
        self._fault = fault

    def start_bundle(self):
        self._held = []

    def process(self, batch):
        self._held.append(batch)

    def finish_bundle(self):
        if self._held:
            yield from map(GlobalWindows.windowed_value, self._fault(self._held))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("shardwright.sources.bson.source.BATCH_BYTES", 8000)


@pytest.fixture
def fails(tmp_path):
    def run(transform, message=UNACCOUNTED, **options):
        out = tmp_path / "out"
        with pytest.raises(Exception, match=message):
            run_bare(transform | WriteDataset(out, **options), out)
        assert not out.exists() or set(os.listdir(out)) <= {".shardwright"}

    return run


def parts(dump):
    return [Read(dump, typed=False), FilterRows(bool), ExtractImages(), MapRows(dict)]


def chained(transforms):
    first, *rest = transforms
    return first | chained(rest) if rest else first


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seam", range(1, 5))
def test_between_the_public_parts(dump, fails, seam, fault):
    transforms = parts(dump)
    transforms.insert(seam, beam.ParDo(Faulty(FAULTS[fault])))
    fails(chained(transforms))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("before", ["ToExamples", "Split", "Sort", "WriteShards", "sorted shards"])
def test_between_the_steps_of_write_dataset(dump, fails, monkeypatch, before, fault):
    faulty = beam.ParDo(Faulty(FAULTS[fault]))
    if before in ("ToExamples", "Split"):
        apply = steps.apply
        monkeypatch.setattr(
            steps, "apply", lambda n, *a: faulty | apply(n, *a) if n == before else apply(n, *a)
        )
    else:
        kind = shuffle.Sort if before == "Sort" else shards.WriteShards
        expand = kind.expand
        monkeypatch.setattr(kind, "expand", lambda self, batches: expand(self, batches | faulty))
    is_sorted = before in ("Sort", "sorted shards")
    fails(Read(dump, typed=False) | ExtractImages(), split="a=80,b=20", shuffle=is_sorted)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("source", ["table", "dicts"])
def test_after_a_table_or_plain_dicts(dump, fails, source, fault):
    read = Read(dump) if source == "table" else beam.Create([{"x": 1}] * 9) | MapRows(dict)
    fails(read | beam.ParDo(Faulty(FAULTS[fault])))


@pytest.mark.parametrize("copies", [0, 2])
def test_a_result_lost_or_repeated_before_commit(dump, fails, monkeypatch, copies):
    expand = write.CommitDataset.expand
    copied = beam.FlatMap(lambda result: [result] * copies)
    monkeypatch.setattr(write.CommitDataset, "expand", lambda self, p: expand(self, p | copied))
    fails(Read(dump))


def test_batches_that_became_dicts(dump, fails):
    unbatched = beam.FlatMap(lambda batch: batch.rows)
    fails(Read(dump, typed=False) | unbatched, "got a dict where a Batch should be")


STEPS = [
    *(documents.AsDocuments, documents.AcceptDicts, documents.TakeKeys, ApplySchema),
    *(functions.Filter, functions.Map, ExtractPictures, RecheckPictures),
    *(to_examples.Encode, to_examples.RejectUnknownLabels, splitting.AssignSplits),
]


@pytest.mark.parametrize("fault", ["drops a row", "keeps a row that it counts as dropped"])
@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.__name__)
def test_inside_each_step(tmp_path, dump, fails, monkeypatch, step, fault):
    sound = step.__call__

    def faulty(self, batch):
        result = sound(self, batch)
        if fault == "drops a row":
            result.rows = without_a_row(result.rows)
        else:
            result.left_out["filtered"] = [0]
        return result

    monkeypatch.setattr(step, "__call__", faulty)
    (tmp_path / "classes.csv").write_text("category_id\n1000\n1001\n1002\n")
    others = {ApplySchema: Read(dump), documents.AcceptDicts: beam.Create([{"category_id": 1000}])}
    options = {"split": "a=80,b=20", "classes": tmp_path / "classes.csv", "target": "category_id"}
    options["split_key"] = "category_id"
    fails(others.get(step) or chained(parts(dump)), **options)


def test_inside_the_source(dump, fails, monkeypatch):
    read = BsonSource.read_claimed
    monkeypatch.setattr(BsonSource, "read_claimed", lambda *given: list(read(*given))[1:])
    fails(Read(dump, typed=False, exact_split=True) | ExtractImages())


def test_inside_the_writer(dump, fails, monkeypatch):
    sound = ShardSeries.write
    monkeypatch.setattr(
        ShardSeries, "write", lambda self, s, records, keys: sound(self, s, records[1:], keys)
    )
    fails(Read(dump))


def test_inside_the_spill(dump, fails, monkeypatch):
    add = spilling.Spiller.add
    shorter = lambda batch: batch.take(range(1, len(batch.rows)))  # noqa: E731
    monkeypatch.setattr(spilling.Spiller, "add", lambda self, batch: add(self, shorter(batch)))
    fails(Read(dump), shuffle=True)


def test_inside_the_gathering_of_sorted_records(dump, fails, monkeypatch):
    read = layout._read
    shorter = lambda rows: rows.take(np.arange(1, len(rows)))  # noqa: E731
    monkeypatch.setattr(layout, "_read", lambda *given: shorter(read(*given)))
    fails(Read(dump), shuffle=True)


def test_a_plain_step_that_passes_every_batch_on_does_no_harm(tmp_path, dump):
    def checked(batch, side):
        assert isinstance(batch, Batch) and side == [1]
        return batch

    @beam.ptransform_fn
    def with_side_input(begin):
        side = beam.pvalue.AsList(begin | beam.Create([1]))
        return begin | Read(dump, typed=False) | beam.Map(checked, side) | ExtractImages()

    run_bare(with_side_input() | WriteDataset(tmp_path / "out"), tmp_path / "out")
    assert rows(tmp_path / "out") == expected_rows(dump)
