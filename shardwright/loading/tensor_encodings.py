"""The `encodings` as TensorFlow's own operations, so that no element passes through Python."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shardwright.loading.encodings import LARGEST_FLOAT32, UNKNOWN, Encoding, Standardizer


def encoder(encoding: Encoding) -> Callable[[Any], Any]:
    """A function of a dense or ragged tensor, which keeps its shape."""
    if isinstance(encoding, Standardizer):
        encode = functools.partial(_standardized, encoding)
    elif encoding.values:
        encode = lookup_table(encoding.indexes, tf.string, UNKNOWN).lookup
    else:  # A table cannot be empty.
        encode = functools.partial(tf.zeros_like, dtype=tf.int64)
    return functools.partial(tf.ragged.map_flat_values, encode)


def lookup_table(indexes: dict[Any, int], key_type: Any, default: int) -> Any:
    """An anonymous table is freed with the dataset that uses it."""
    keys, values = tf.constant(list(indexes), key_type), tf.constant([*indexes.values()], tf.int64)
    entries = tf.lookup.KeyValueTensorInitializer(keys, values)
    return tf.lookup.StaticHashTable(entries, default, experimental_is_anonymous=True)


def _standardized(by: Standardizer, numbers: Any) -> Any:
    # In float32, dates in milliseconds would be rounded to about two minutes.
    mean, deviation = tf.constant(by.mean, tf.float64), tf.constant(by.deviation, tf.float64)
    scores = (tf.cast(numbers, tf.float64) - mean) / deviation
    return tf.where(tf.abs(scores) <= LARGEST_FLOAT32, tf.cast(scores, tf.float32), by.fill)
