"""The serialized records of a dataset, as a ``tf.data.Dataset``."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from shardwright.loading.datasets import Dataset, Slice
from shardwright.storage.folders import is_remote

_COMPRESSION = {"zlib": "ZLIB", "gzip": "GZIP", "none": ""}
_SHARDS_AT_ONCE = 8
# Records are taken from each shard, and handed over from Python, this many at a time.
_BLOCK = 64
_READ = 1024 * 1024


def serialized(dataset: Dataset, parts: Sequence[Slice], shuffle: bool, seed: int | None) -> Any:
    """The records of ``parts`` in order or, with ``shuffle``, interleaved anew each epoch."""
    reader = _downloader if is_remote(dataset.folder.location) else _file_reader
    read = tf.autograph.experimental.do_not_convert(reader(dataset, parts))
    numbers = tf.data.Dataset.range(len(parts))
    if shuffle and len(parts) > 1:
        records = numbers.shuffle(len(parts), seed).interleave(
            read, _SHARDS_AT_ONCE, _BLOCK, num_parallel_calls=tf.data.AUTOTUNE
        )
    else:
        records = numbers.flat_map(read)
    count = sum(part.stop - part.start for part in parts)
    return records.apply(tf.data.experimental.assert_cardinality(count))


def _file_reader(dataset: Dataset, parts: Sequence[Slice]) -> Any:
    paths = [os.path.abspath(dataset.folder.path(part.shard.name)) for part in parts]
    names = tf.constant(paths, tf.string)
    starts = tf.constant([part.start for part in parts], tf.int64)
    stops = tf.constant([part.stop for part in parts], tf.int64)
    whole = all(part.stop - part.start == part.shard.records for part in parts)

    def read(number: Any) -> Any:
        compression = _COMPRESSION[dataset.manifest.compression]
        records = tf.data.TFRecordDataset(tf.gather(names, number), compression, _READ)
        if whole:
            return records
        return records.take(tf.gather(stops, number)).skip(tf.gather(starts, number))

    return read


def _downloader(dataset: Dataset, parts: Sequence[Slice]) -> Any:
    """TensorFlow has no S3 file system, so a bucket is read by our own reader."""

    def blocks(number: int) -> Iterator[list[bytes]]:
        records = dataset.read(parts[number])
        while block := list(itertools.islice(records, _BLOCK)):
            yield block

    def read(number: Any) -> Any:
        signature = tf.TensorSpec([None], tf.string)
        source = tf.data.Dataset.from_generator(blocks, args=[number], output_signature=signature)
        return source.prefetch(8).unbatch()

    return read
