"""Reads back what an export has written, in any of the formats."""

import contextlib
import dataclasses
import json
import math
import os
import struct
from collections.abc import Iterator, Sequence
from typing import IO, Annotated, Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from shardwright.core.errors import ShardwrightError
from shardwright.storage.folders import Folder, is_remote
from shardwright.tfrecord import compression
from shardwright.weights import dtypes, formats, hdf5, sources
from shardwright.weights.formats import FORMATS
from shardwright.weights.quantization import Quantization
from shardwright.weights.settings import FormatName

_SAFETENSORS_TYPES = {code: name for name, code in dtypes.SAFETENSORS.items()}
# Deflate cannot pack more than this many bytes into one.
_BEST_RATIO = 1032
_PIECE = 1024 * 1024


@dataclasses.dataclass(frozen=True)
class ExportFiles:
    """Where an export is."""

    folder: Folder
    format: FormatName
    stem: str
    """The name of the model, which its files or its folder begin with."""

    @property
    def main(self) -> str:
        return FORMATS[self.format].main.format(self.stem)

    @property
    def location(self) -> str:
        return self.folder.path(self.main)

    def damaged(self, cause: str) -> ShardwrightError:
        return ShardwrightError(f"{self.location}: {cause}. Export the model again.")


class _Range(pydantic.BaseModel, allow_inf_nan=False):
    dtype: Literal["uint8"]
    min: float
    scale: pydantic.PositiveFloat


class Entry(pydantic.BaseModel):
    """What an export says of one tensor."""

    layer_name: str
    weight_name: str
    shape: Annotated[tuple[pydantic.NonNegativeInt, ...], pydantic.Field(max_length=32)]
    type: Annotated[np.dtype[Any], pydantic.PlainValidator(dtypes.named)]
    role: str | None = None
    quantization: _Range | None = None
    offset: int | None = None
    size: int | None = None

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * self.type.itemsize


class _Data:
    """The bytes of all tensors, in order."""

    def __init__(self, export: ExportFiles, pieces: Iterator[bytes]) -> None:
        self._export, self._pieces, self._pending = export, pieces, bytearray()

    def take(self, size: int) -> bytes:
        self._fill(size)
        if len(self._pending) < size:
            raise self._export.damaged("its data is cut short")
        taken = bytes(self._pending[:size])
        del self._pending[:size]
        return taken

    def finish(self) -> None:
        """Reading to the end also tests a buffer's checksum."""
        self._fill(1)
        if self._pending:
            raise self._export.damaged("there is more data than it lists")

    def _fill(self, size: int) -> None:
        try:
            while len(self._pending) < size and (piece := next(self._pieces, None)) is not None:
                self._pending += piece
        except compression.StreamError as error:
            raise self._export.damaged(str(error)) from None


@dataclasses.dataclass(frozen=True)
class Exported:
    """A tensor of an export. Read each one's values once, and in the export's order."""

    entry: Entry
    data: _Data

    @property
    def path(self) -> str:
        return f"{self.entry.layer_name}/{self.entry.weight_name}"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.entry.shape

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    @property
    def quantization(self) -> Quantization | None:
        stated = self.entry.quantization
        return Quantization(stated.min, stated.scale) if stated else None

    def take(self, count: int) -> NDArray[Any]:
        """The next values, as they are stored."""
        dtype = self.entry.type
        bits = np.frombuffer(self.data.take(count * dtype.itemsize), f"<u{dtype.itemsize}")
        return bits.astype(f"u{dtype.itemsize}", copy=False).view(dtype)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Quantized values come as float32."""
        for start in range(0, self.length, hdf5.BLOCK):
            block = self.take(min(hdf5.BLOCK, self.length - start))
            yield self.quantization.decode(block) if self.quantization else block


def named(folder: Folder, name: str) -> ExportFiles | None:
    """The export that has this file, or that is this folder. None for anything else."""
    patterns: list[tuple[str, FormatName]] = [
        (FORMATS["buffer"].main, "buffer"),
        (formats.BUFFER, "buffer"),
        (FORMATS["safetensors"].main, "safetensors"),
    ]
    for pattern, form in patterns:
        if name.endswith(suffix := pattern.format("")):
            return ExportFiles(folder, form, name.removesuffix(suffix))
    tfjs = FORMATS["tfjs"]
    if name not in (tfjs.main, *tfjs.optional):
        # In a bucket, only a listing would tell a folder from a file.
        is_folder = name.endswith(tfjs.subfolder.format(""))
        if not (is_folder if is_remote(folder.location) else os.path.isdir(folder.path(name))):
            return None
        folder = folder.at(name)
    stem = folder.location.rstrip("/").rpartition("/")[2].removesuffix(tfjs.subfolder.format(""))
    return ExportFiles(folder, "tfjs", stem) if tfjs.main in folder.list() else None


@contextlib.contextmanager
def opened(export: ExportFiles) -> Iterator[list[Exported]]:
    """Read all the tensors inside the ``with`` block. Leaving it checks that nothing follows."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(export.folder.open(export.main))
        read = {"buffer": _buffer, "safetensors": _safetensors, "tfjs": _tfjs}[export.format]
        try:
            listed, pieces, most = read(export, stream)
            entries = [Entry(**each) for each in listed]
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error):
            raise export.damaged("not as shardwright weights writes it") from None
        _check_places(export, entries, most)
        data = _Data(export, stack.enter_context(contextlib.closing(pieces)))
        yield [Exported(entry, data) for entry in entries]
        data.finish()


def _check_places(export: ExportFiles, entries: Sequence[Entry], most: int) -> None:
    offset = 0
    for entry in entries:
        is_in_place = entry.offset in (None, offset) and entry.size in (None, entry.byte_count)
        if not is_in_place or (entry.quantization and entry.type != np.uint8):
            name = f"{entry.layer_name}/{entry.weight_name}"
            raise export.damaged(f"the offset, size, shape and type of {name} do not agree")
        offset += entry.byte_count
    if offset > most:
        raise export.damaged("its data is cut short")


# Each tensor's entry, the data in pieces, and the most bytes that those can have.
_Contents = tuple[list[dict[str, Any]], Any, int]


def _buffer(export: ExportFiles, stream: IO[bytes]) -> _Contents:
    name = formats.BUFFER.format(export.stem)
    size = _size_of(export, [name])
    entries = [dict(entry) for entry in sources.load_json(stream, export.location)]
    if any(entry["length"] != math.prod(map(int, entry["shape"])) for entry in entries):
        raise ValueError
    return entries, _pieces_of(export, [name], "gzip"), size * _BEST_RATIO


def _safetensors(export: ExportFiles, stream: IO[bytes]) -> _Contents:
    [length] = struct.unpack("<Q", stream.read(8))
    header = json.loads(stream.read(min(length, sources.MAX_JSON_BYTES)))
    notes = header.pop("__metadata__", {})
    entries = [
        {
            **json.loads(notes.get(name, "{}")),
            **_names(name),
            "shape": entry["shape"],
            "type": _SAFETENSORS_TYPES[entry["dtype"]],
            "offset": entry["data_offsets"][0],
            "size": entry["data_offsets"][1] - entry["data_offsets"][0],
        }
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"])
    ]
    return entries, _pieces(stream), _size_of(export, [export.main])


def _tfjs(export: ExportFiles, stream: IO[bytes]) -> _Contents:
    [group] = sources.load_json(stream, export.location)
    entries = []
    for entry in group["weights"]:
        stored = entry.get("quantization", entry)
        quantization = stored if stored["dtype"] == "uint8" else None
        facts = {"shape": entry["shape"], "type": stored["dtype"], "quantization": quantization}
        entries.append(_names(entry["name"]) | facts)
    return entries, _pieces_of(export, group["paths"], "none"), _size_of(export, group["paths"])


def _names(name: str) -> dict[str, Any]:
    layer_name, _, weight_name = name.partition("/")
    return {"layer_name": layer_name, "weight_name": weight_name}


def _size_of(export: ExportFiles, names: Sequence[str]) -> int:
    """It also makes sure that they are files beside the main one, and not paths to elsewhere."""
    sizes = export.folder.list()
    if missing := [name for name in names if name not in sizes or name.endswith("/")]:
        raise export.damaged(f"{missing[0]} is missing")
    return sum(sizes[name] for name in names)


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    while piece := stream.read(_PIECE):
        yield piece


def _pieces_of(export: ExportFiles, names: Sequence[str], packing: Any) -> Iterator[bytes]:
    for name in names:
        with export.folder.open(name) as stream:
            yield from _pieces(compression.decompressed(stream, packing))
