"""Reads a published dataset without TensorFlow."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

from shardwright.core.errors import ShardwrightError
from shardwright.dataset.manifest import Feature
from shardwright.loading import datasets


def records(
    path: datasets.Path,
    split: str | None = None,
    *,
    worker: int = 0,
    workers: int = 1,
    seed: int | None = None,
    version: str | None = None,
) -> Iterator[dict[str, Any]]:
    """Each record as a dict of int, float, bytes or a list of these. A missing value is None.

    Args:
        path: a dataset, or the output of ``shardwright rebuild``.
        split: needed if there are several.
        worker: which of ``workers`` even shares to read, from 0.
        seed: if given, the shards of the share are read in an order that it decides.
        version: one of ``shardwright versions``, instead of the current one.
    """
    dataset = datasets.open_dataset(path, version)
    parts = dataset.share(split, worker, workers)
    if seed is not None:
        random.Random(seed).shuffle(parts)
    features = dataset.manifest.features
    return (as_dict(record, features) for part in parts for record in dataset.read(part))


def as_dict(record: bytes, features: Mapping[str, Feature]) -> dict[str, Any]:
    """Parses a serialized Example, with None for each of ``features`` that it lacks."""
    from shardwright.core import example_reading

    found = example_reading.decode(record)
    if found is None:
        raise ShardwrightError("a record is no tf.train.Example. Run shardwright verify.")
    row: dict[str, Any] = dict.fromkeys(features)
    for name, stored in found.items():
        row[name] = stored.values if features[name].shape else stored.values[0]
    return row
