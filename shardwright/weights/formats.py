"""The files that an export writes."""

import dataclasses
import json
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import shardwright
from shardwright.weights import dtypes
from shardwright.weights.architecture import ArchitectureError
from shardwright.weights.casting import Cast, Nearest
from shardwright.weights.gzipping import gzipped
from shardwright.weights.models import Model, Weight
from shardwright.weights.settings import FormatName

# Each file's name and content. Consume one file's content fully before asking for the next.
Files = Iterator[tuple[str, Iterable[bytes]]]

# The shard size of TensorFlow.js's own converter, small enough for browsers to cache.
_SHARD_BYTES = 4 * 1024 * 1024
BUFFER, MODEL_JSON = "{}_weights.buf.gz", "model.json"


@dataclasses.dataclass(frozen=True)
class Format:
    """An output format. In its file and folder names, ``{}`` stands for the model's name."""

    files: Callable[[Model, Cast], Files]
    """Yields the files to write. The last is the main file, which describes the others."""
    main: str
    """The name of the main file."""
    subfolder: str = ""
    stale: re.Pattern[str] | None = None
    """Matches an earlier export's files, to delete them: the new ones may have other names."""
    optional: tuple[str, ...] = ()
    """Files that describe the data as the main one does, and that only some exports have."""
    nearest: Nearest | None = None


def unique_names(weights: Sequence[Weight]) -> list[str]:
    """``layer/weight`` without ``:0``, as TensorFlow.js names them. A repeat gets ``_2``."""
    plain = []
    for weight in weights:
        name = weight.weight_name.removesuffix(":0")
        has_layer = f"/{weight.layer_name}/" in f"/{name}"
        plain.append(name if has_layer else f"{weight.layer_name}/{name}")
    taken, counts, names = set(plain), dict[str, int](), []
    for name in plain:
        unique = name
        while name in counts and unique in taken:
            counts[name] += 1
            unique = f"{name}_{counts[name]}"
        counts.setdefault(name, 1)
        taken.add(unique)
        names.append(unique)
    return names


def _data(weights: Iterable[Weight], cast: Cast) -> Iterator[bytes]:
    for weight in weights:
        yield from cast.data(weight)


def _json(value: Any) -> list[bytes]:
    return [json.dumps(value).encode(), b"\n"]


def _notes(weight: Weight, cast: Cast) -> dict[str, Any]:
    """What only some tensors have."""
    quantization = cast.quantization(weight)
    notes = {"role": weight.role, "quantization": quantization and quantization.as_json()}
    return {key: value for key, value in notes.items() if value}


def _buffer(model: Model, cast: Cast) -> Files:
    yield BUFFER, gzipped(_data(model.weights, cast))
    entries, offset = [], 0
    for weight in model.weights:
        entries.append(
            {
                "layer_name": weight.layer_name,
                "weight_name": weight.weight_name,
                "size": cast.size_of(weight),
                "shape": weight.stored.shape,
                "type": cast.type_of(weight).name,
                "offset": offset,
                "length": weight.stored.length,
                **_notes(weight, cast),
            }
        )
        offset += cast.size_of(weight)
    yield FORMATS["buffer"].main, _json(entries)


def _safetensors(model: Model, cast: Cast) -> Files:
    yield FORMATS["safetensors"].main, _safetensors_content(model.weights, cast)


def _safetensors_content(weights: Sequence[Weight], cast: Cast) -> Iterator[bytes]:
    """Not through the safetensors package, which wants all tensors in memory at once."""
    # The format allows no padding, so tensors are aligned by putting the widest dtypes first.
    named = zip(unique_names(weights), weights, strict=True)
    placed = dict(sorted(named, key=lambda item: -cast.type_of(item[1]).itemsize))
    entries, offset = dict[str, Any](), 0
    if notes := {name: json.dumps(n) for name, w in placed.items() if (n := _notes(w, cast))}:
        entries["__metadata__"] = notes  # The format allows only text here.
    for name, weight in placed.items():
        dtype, end = cast.type_of(weight), offset + cast.size_of(weight)
        entries[name] = {
            "dtype": dtypes.SAFETENSORS[dtype.name],
            "shape": weight.stored.shape,
            "data_offsets": [offset, end],
        }
        offset = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    yield struct.pack("<Q", len(header)) + header
    yield from _data(placed.values(), cast)


def _tfjs(model: Model, cast: Cast) -> Files:
    weights = model.weights
    count = max(1, -(-sum(map(cast.size_of, weights)) // _SHARD_BYTES))
    paths = [f"group1-shard{number + 1}of{count}.bin" for number in range(count)]
    for path, shard in zip(paths, _cut(_data(weights, cast), _SHARD_BYTES), strict=True):
        yield path, [shard]
    entries = []
    for name, weight in zip(unique_names(weights), weights, strict=True):
        entry: dict[str, Any] = {"name": name, "shape": weight.stored.shape, "dtype": "float32"}
        if quantization := cast.quantization(weight):
            entries.append(entry | {"quantization": quantization.as_json()})
        elif (dtype := cast.type_of(weight).name) == "float16":
            entries.append(entry | {"quantization": {"dtype": dtype, "original_dtype": "float32"}})
        else:
            entries.append(entry | {"dtype": dtype})
    group = {"paths": paths, "weights": entries}
    try:
        if layers_model := model_json(model, group):
            yield MODEL_JSON, _json(layers_model)
    except ArchitectureError as error:
        model.warnings.append(f"wrote the weights, but no {MODEL_JSON}: {error}.")
    yield FORMATS["tfjs"].main, _json([group])


def model_json(model: Model, group: dict[str, Any]) -> dict[str, Any] | None:
    """What ``tf.loadLayersModel`` loads, over the shards of a manifest's ``group``.

    None for a model without an architecture. Raises `ArchitectureError`.
    """
    if model.architecture_fault:
        raise ArchitectureError(model.architecture_fault)
    if not model.architecture:
        return None
    from shardwright.weights.tfjs import translator  # Other formats need not wait for its import.

    translated = translator.translate(model.architecture, model.weights, model.matches)
    model.warnings += translated.warnings
    # Each byte of the shards must be listed. An optimizer's tensors are the ones that it skips.
    entries = [
        entry | ({"name": name} if name else {"name": f"_unused/{number}", "group": "optimizer"})
        for number, (entry, name) in enumerate(zip(group["weights"], translated.names, strict=True))
    ]
    return {
        "format": "layers-model",
        "convertedBy": f"Shardwright {shardwright.__version__}",
        "modelTopology": {"class_name": "Model", "config": translated.config},
        "weightsManifest": [group | {"weights": entries}],
    }


def _cut(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    """The same bytes in pieces of ``size``, and then the rest. There is always a piece."""
    pending = bytearray()
    for piece in pieces:
        pending += piece
        while len(pending) > size:
            yield bytes(pending[:size])
            del pending[:size]
    yield bytes(pending)


def _nearest_in_tfjs(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.name in ("float16", "bool"):
        return dtype
    return np.dtype("int32" if dtype.kind in "iu" else "float32")


FORMATS: dict[FormatName, Format] = {
    "buffer": Format(_buffer, "{}_metadata.json"),
    "safetensors": Format(_safetensors, "{}.safetensors"),
    "tfjs": Format(
        _tfjs,
        "weights_manifest.json",
        subfolder="{}_tfjs",
        stale=re.compile(r"group1-shard[0-9]+of[0-9]+\.bin"),
        optional=(MODEL_JSON,),
        nearest=_nearest_in_tfjs,
    ),
}
