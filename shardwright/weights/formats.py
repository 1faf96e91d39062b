"""The files that an export writes."""

import dataclasses
import json
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shardwright.tfrecord.compression import Compressor
from shardwright.weights.casting import Cast, Nearest
from shardwright.weights.models import Weight
from shardwright.weights.settings import FormatName

# Each file's name and content. Consume one file's content fully before asking for the next.
Files = Iterator[tuple[str, Iterable[bytes]]]

# The shard size of TensorFlow.js's own converter, small enough for browsers to cache.
_SHARD_BYTES = 4 * 1024 * 1024


@dataclasses.dataclass(frozen=True)
class Format:
    """An output format. In its file and folder names, ``{}`` stands for the model's name."""

    files: Callable[[Sequence[Weight], Cast], Files]
    """Yields the files to write. The last is the main file, which describes the others."""
    main: str
    """The name of the main file."""
    subfolder: str = ""
    stale: re.Pattern[str] | None = None
    """Matches an earlier export's files, to delete them: the new ones may have other names."""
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


def _buffer(weights: Sequence[Weight], cast: Cast) -> Files:
    yield "{}_weights.buf.gz", _gzipped(_data(weights, cast))
    entries, offset = [], 0
    for weight in weights:
        entries.append(
            {
                "layer_name": weight.layer_name,
                "weight_name": weight.weight_name,
                "size": cast.size_of(weight),
                "shape": weight.stored.shape,
                "type": cast.type_of(weight).name,
                "offset": offset,
                "length": weight.stored.length,
            }
        )
        offset += cast.size_of(weight)
    yield FORMATS["buffer"].main, _json(entries)


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = Compressor("gzip")
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _safetensors(weights: Sequence[Weight], cast: Cast) -> Files:
    yield FORMATS["safetensors"].main, _safetensors_content(weights, cast)


def _safetensors_content(weights: Sequence[Weight], cast: Cast) -> Iterator[bytes]:
    """Not through the safetensors package, which wants all tensors in memory at once."""
    # The format allows no padding, so tensors are aligned by putting the widest dtypes first.
    named = zip(unique_names(weights), weights, strict=True)
    placed = dict(sorted(named, key=lambda item: -cast.type_of(item[1]).itemsize))
    entries, offset = {}, 0
    for name, weight in placed.items():
        dtype, end = cast.type_of(weight), offset + cast.size_of(weight)
        kind = {"bool": "BOOL", "bfloat16": "BF16"}.get(dtype.name)
        entries[name] = {
            "dtype": kind or f"{dtype.kind.upper()}{dtype.itemsize * 8}",
            "shape": weight.stored.shape,
            "data_offsets": [offset, end],
        }
        offset = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    yield struct.pack("<Q", len(header)) + header
    yield from _data(placed.values(), cast)


def _tfjs(weights: Sequence[Weight], cast: Cast) -> Files:
    count = max(1, -(-sum(map(cast.size_of, weights)) // _SHARD_BYTES))
    paths = [f"group1-shard{number + 1}of{count}.bin" for number in range(count)]
    for path, shard in zip(paths, _cut(_data(weights, cast), _SHARD_BYTES), strict=True):
        yield path, [shard]
    entries = []
    for name, weight in zip(unique_names(weights), weights, strict=True):
        entry: dict[str, Any] = {"name": name, "shape": weight.stored.shape}
        if (dtype := cast.type_of(weight).name) == "float16":
            quantization = {"dtype": dtype, "original_dtype": "float32"}
            entries.append(entry | {"dtype": "float32", "quantization": quantization})
        else:
            entries.append(entry | {"dtype": dtype})
    yield FORMATS["tfjs"].main, _json([{"paths": paths, "weights": entries}])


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
        nearest=_nearest_in_tfjs,
    ),
}
