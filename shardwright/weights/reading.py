"""The reading that ``shardwright weights`` does, for Python callers."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from shardwright.core.errors import UsageError, printable
from shardwright.storage import Storage, folders
from shardwright.weights import exports, sources
from shardwright.weights.casting import Cast
from shardwright.weights.models import Model, Weight

# Not uint8, whose bytes would be of no use without their scale.
_Dtype = Literal["float32", "float16", "keep"]


class _Fields(NamedTuple):
    layer_name: str
    weight_name: str
    values: NDArray[Any]


class Tensor(_Fields):
    """It unpacks into its three fields."""

    role: str | None = None
    """What its layer calls it, such as ``kernel``, if the architecture is known."""


class WeightsWarning(UserWarning):
    """Something was left out, a cast changed a value, or the order of some layers is not known."""


def read(
    path: str | os.PathLike[str],
    dtype: _Dtype = "float32",
    architecture: str | os.PathLike[str] | None = None,
) -> Iterator[Tensor]:
    """The weights in a Keras file or in an export, one at a time and in the file's order.

    ``path`` may be a ``gs://`` or ``s3://`` address. ``architecture`` is a file with the text of
    ``model.to_json()``, which gives roles to the tensors of a Keras file that lacks one. Raises
    `ShardwrightError` for a bad file, and `OSError` for one that cannot be opened.
    """
    if dtype not in get_args(_Dtype):
        raise UsageError(f"dtype {dtype!r}: give one of {', '.join(get_args(_Dtype))}.")
    location, cast = folders.absolute(os.fspath(path)), Cast(dtype)
    with _opened(location, os.fspath(architecture) if architecture else None) as model:
        _warn(location, model.warnings)
        for weight in model.weights:
            tensor = Tensor(weight.layer_name, weight.weight_name, _array(weight, cast))
            tensor.role = weight.role
            yield tensor
    _warn(location, cast.warnings())


@contextlib.contextmanager
def _opened(location: str, architecture: str | None) -> Iterator[Model]:
    folder_at = Storage().folder
    if export := exports.named(*sources.place(location, folder_at)):
        with exports.opened(export) as tensors:
            yield Model(list(map(_as_weight, tensors)))
    else:
        with sources.opened(location, folder_at, architecture) as model:
            yield model


def _as_weight(tensor: exports.Exported) -> Weight:
    entry = tensor.entry
    dtype = np.dtype("float32") if entry.quantization else entry.type
    return Weight(entry.layer_name, entry.weight_name, tensor, dtype, entry.role)


def _array(weight: Weight, cast: Cast) -> NDArray[Any]:
    values, filled = np.empty(weight.stored.length, cast.type_of(weight)), 0
    for block in cast.blocks(weight):
        values[filled : filled + block.size] = block
        filled += block.size
    return values.reshape(weight.stored.shape)


def _warn(location: str, messages: list[str]) -> None:
    for message in messages:
        warnings.warn(printable(f"{location}: {message}"), WeightsWarning, stacklevel=3)
