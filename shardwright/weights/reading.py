"""The reading that ``shardwright weights`` does, for Python callers."""

import os
import typing
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.core.errors import UsageError, printable
from shardwright.storage import Storage, folders
from shardwright.weights import sources
from shardwright.weights.casting import Cast
from shardwright.weights.models import Weight
from shardwright.weights.settings import Dtype


class Tensor(NamedTuple):
    layer_name: str
    weight_name: str
    values: NDArray[Any]


class WeightsWarning(UserWarning):
    """A tensor was left out, a cast changed a value, or the order of some layers is not known."""


def read(path: str | os.PathLike[str], dtype: Dtype = "float32") -> Iterator[Tensor]:
    """The weights in a Keras file, one at a time and in the model's order.

    ``path`` may be a ``gs://`` or ``s3://`` address. Raises `ShardwrightError` for a bad file, and
    `OSError` for one that cannot be opened.
    """
    if dtype not in typing.get_args(Dtype):
        raise UsageError(f"dtype {dtype!r}: give one of {', '.join(typing.get_args(Dtype))}.")
    location = folders.absolute(os.fspath(path))
    parent, _, name = location.rpartition("/")
    cast = Cast(dtype)
    with sources.opened(Storage().folder(parent or "/"), name) as model:
        _warn(location, model.warnings)
        for weight in model.weights:
            yield Tensor(weight.layer_name, weight.weight_name, _array(weight, cast))
    _warn(location, cast.warnings())


def _array(weight: Weight, cast: Cast) -> NDArray[Any]:
    values, filled = np.empty(weight.stored.length, cast.type_of(weight)), 0
    for block in cast.blocks(weight):
        values[filled : filled + block.size] = block
        filled += block.size
    return values.reshape(weight.stored.shape)


def _warn(location: str, messages: list[str]) -> None:
    for message in messages:
        warnings.warn(printable(f"{location}: {message}"), WeightsWarning, stacklevel=3)
