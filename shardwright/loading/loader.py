"""``shardwright.load``. TensorFlow is imported only once it is called."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shardwright.core.errors import ShardwrightError
from shardwright.dataset import model_inputs
from shardwright.dataset.manifest import Manifest
from shardwright.loading import datasets

if TYPE_CHECKING:
    import tensorflow as tf

# The shuffle buffer holds about this many bytes, and at most this many records.
_SHUFFLE_BYTES = 128_000_000
_SHUFFLE_RECORDS = 100_000


def load(
    path: datasets.Path,
    split: str | None = None,
    *,
    supervised: bool | None = None,
    class_index: bool | str | None = None,
    decode: bool | None = None,
    size: tuple[int, int] | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    batch_size: int | None = None,
    host: int = 0,
    hosts: int = 1,
    version: str | None = None,
) -> "tf.data.Dataset":
    """A dataset as a ``tf.data.Dataset`` of known cardinality. No feature spec is needed.

    An element is a dict of tensors. A feature that only some records have comes with a boolean
    ``NAME_present``. Where that is false, the feature's value is a placeholder. A table that was
    built with ``--schema-from`` has the masks and shapes of that dataset.

    Args:
        path: a dataset, or the output of ``shardwright rebuild``.
        split: needed if there are several.
        supervised: give ``(image, label)`` or ``(features, label)`` instead. It is the default for
            a table that was built with ``--target``. A missing label is -1 (or less, if labels are
            negative), NaN or empty, and there is a warning. With boxes, the label is a dict of
            ``boxes`` and ``classes``, which a batch pads with zeros and -1.
        class_index: give the label as its class index, or as its group's in the named column of
            ``--classes``. A missing label is -1. It is the default for supervised pictures
            without boxes.
        decode: give pictures as uint8 tensors with three channels, white where they are
            transparent. The default for supervised pictures, and with ``size``.
        size: scale decoded pictures to this ``(height, width)``.
        shuffle: read the shards interleaved and in a new order each epoch, through a buffer.
        seed: makes that order repeatable.
        batch_size: give batches, which is quicker than calling ``batch`` afterwards.
        host: which of ``hosts`` even shares to read, from 0.
        version: one of ``shardwright versions``, instead of the current one.
    """
    dataset = datasets.open_dataset(path, version)
    parts = dataset.share(split, host, hosts)
    try:
        from shardwright.loading import parsing, streaming
    except ModuleNotFoundError:
        raise ShardwrightError("load needs TensorFlow: pip install tensorflow") from None

    is_table = dataset.manifest.picture is None
    if supervised is None:
        supervised = is_table and dataset.manifest.target is not None
    of_pictures = supervised and not is_table
    is_classifying = of_pictures and not dataset.manifest.boxes
    shape = parsing.Shape(
        supervised=supervised,
        class_index=is_classifying if class_index is None else class_index,
        decode=(of_pictures or size is not None) if decode is None else decode,
        size=size,
    )
    records = streaming.serialized(dataset, parts, shuffle, seed)
    if shuffle and parts:
        held = _SHUFFLE_BYTES * parts[0].shard.records // parts[0].shard.bytes
        records = records.shuffle(max(1, min(held, _SHUFFLE_RECORDS)), seed)
    elements = parsing.parsed(records, dataset, shape, batch_size)
    for warning in _warnings(dataset.manifest, supervised, bool(shape.class_index)):
        warnings.warn(f"{dataset.folder.location}: {warning}", stacklevel=2)
    return elements


def _warnings(dataset: Manifest, supervised: bool, indexed: bool) -> Iterator[str]:
    """Whoever trains on a dataset has often not seen the summary of its build."""
    if supervised and (rows := model_inputs.unlabelled(dataset)):
        is_ragged = None in model_inputs.forms(dataset)[dataset.target or ""].shape
        mark: object = -1 if indexed else [] if is_ragged else model_inputs.no_label(dataset)
        yield (
            f"{rows}, and the label of each is {mark!r}. Filter them out before training, "
            "or build with --drop-unlabelled."
        )
    yield from model_inputs.misfits(dataset)
