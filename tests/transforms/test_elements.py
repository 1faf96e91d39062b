import gzip
import json
import time

import apache_beam as beam
import bson
import pytest
from apache_beam.testing.util import assert_that, equal_to

from shardwright import ShardwrightError
from tests.helpers import DATA, local_pipeline, needs_data, parse, product, raw_records, write_dump
from tests.sources.test_bson import NESTED, corpus
from transforms import DecodeImages, ReadFromBson, ToExamples


def test_it_reads_ranges_gzip_and_empty_collections(tmp_path):
    documents = [{"_id": n, "text": "x" * n} for n in range(60)]
    write_dump(tmp_path / "a.bson", documents[:40])
    write_dump(tmp_path / "empty.bson", [])
    (tmp_path / "b.bson.gz").write_bytes(gzip.compress(b"".join(map(bson.encode, documents[40:]))))
    with local_pipeline() as pipeline:
        read = pipeline | ReadFromBson(tmp_path, range_size=300) | beam.Values()
        assert_that(read, equal_to(documents))


def test_the_runner_can_split_a_chunk_while_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("shardwright.sources.bson.source.BATCH_BYTES", 1)
    path = write_dump(tmp_path / "a.bson", [{"_id": n} for n in range(40)])
    # Several tries, since a busy machine may not have begun to read by the first.
    tries = {"timings": [0.3, 0.6, 1.0, 1.5, 2.2], "fractions": [0.5] * 5}
    split = {"Read/ReadChunks/ReadRows": tries}

    def slowly(element):
        time.sleep(0.06)
        return element[0].piece, element[1]["_id"]

    def check(read):
        assert sorted(number for _, number in read) == list(range(40))
        assert len({piece for piece, _ in read}) > 1

    options = {"direct_test_splits": json.dumps(split), "direct_running_mode": "multi_threading"}
    with local_pipeline(**options) as pipeline:
        assert_that(pipeline | "Read" >> ReadFromBson(path) | beam.Map(slowly), check)


def test_a_wrong_guess_fails_the_pipeline_and_exact_split_does_not(tmp_path):
    path = write_dump(tmp_path / "a.bson", NESTED)
    with pytest.raises(Exception, match="exact-split"), local_pipeline() as pipeline:
        _ = pipeline | ReadFromBson(path, range_size=50)
    with local_pipeline() as pipeline:
        read = pipeline | ReadFromBson(path, range_size=50, exact_split=True) | beam.Values()
        assert_that(read, equal_to(NESTED))


def test_a_pattern_that_matches_nothing_fails_at_once(tmp_path):
    with pytest.raises(ShardwrightError, match="matches nothing"):
        ReadFromBson(tmp_path / "*.bson")


@needs_data
def test_every_type_and_deep_nesting_survive_a_shuffle(tmp_path):
    path = write_dump(
        tmp_path / "a.bson", [bytes.fromhex(c["canonical_bson"]) for c in corpus("valid")]
    )
    deep = DATA / "mongodump-tools" / "deep_nested.bson"
    with local_pipeline() as pipeline:
        read = pipeline | ReadFromBson([path, deep]) | beam.Reshuffle()
        assert_that(read | beam.combiners.Count.Globally(), equal_to([729]))


@pytest.mark.parametrize(
    ("bad", "message"),
    [(b"\x08\0\0\0\x60a\0\0", "not valid BSON"), (product(1, [b"junk"]), "no picture")],
)
def test_outside_a_build_nothing_is_dropped_silently(tmp_path, bad, message):
    path = write_dump(tmp_path / "a.bson", [product(0), bad, product(2)])
    with (
        pytest.raises(Exception, match=f"a.bson: offset .*{message}"),
        local_pipeline() as pipeline,
    ):
        _ = pipeline | ReadFromBson(path) | DecodeImages()


def test_our_sink_writes_the_records_of_the_stock_transform(tmp_path, dump, build):
    build(dump, workers=3, shard_size=5000)
    with local_pipeline() as pipeline:
        _ = (
            pipeline
            | ReadFromBson(dump)
            | DecodeImages()
            | ToExamples()
            | beam.Values()
            | beam.io.WriteToTFRecord(f"{tmp_path}/stock/x", file_name_suffix=".tfrecord.deflate")
        )
    stock = raw_records(tmp_path / "stock")
    assert raw_records(tmp_path / "out") == stock
    assert [parse(record)["product_id"] for record in stock[:3]] == [[0], [1], [1]]
