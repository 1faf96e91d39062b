"""What one HDF5 file holds, found without following any link out of it."""

import contextlib
import dataclasses
import itertools
import math
import types
from collections.abc import Iterator
from typing import IO, Any

import h5py
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from shardwright.core import wording
from shardwright.core.errors import ShardwrightError
from shardwright.weights import link_order

MAX_DEPTH = 100
MAX_OBJECTS = 200_000
MAX_TENSOR_BYTES = 64 * 10**9
# Values that are read, cast and written at a time: few enough to stay in the processor's cache.
_BLOCK = 256 * 1024
_BFLOAT16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
_ELSEWHERE = "is a link to another file, which is not followed"


@dataclasses.dataclass(frozen=True)
class Stored:
    """A tensor in an HDF5 file, or an unfollowed link that may lead to one."""

    file: "File"
    path: str
    key: bytes = b""
    """The path as HDF5 has it, which need not be UTF-8."""
    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] | None = None
    """None unless it holds real numbers or truth values."""
    fault: str | None = None
    """Why it cannot be read."""

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The values in C order, as short flat arrays."""
        with self.file.explaining(self.path):
            dataset = self.file.root[self.key]
            for slab in _slabs(self.shape, dataset.chunks) if self.length else ():
                values = np.asarray(dataset[slab]).reshape(-1)
                if values.dtype.kind == "V":
                    values = values.view(_BFLOAT16)
                if values.size <= _BLOCK:
                    yield values
                else:  # Copies, since a view would keep this slab in memory beside the next.
                    for start in range(0, values.size, _BLOCK):
                        yield values[start : start + _BLOCK].copy()
                del values


class File:
    """An open HDF5 file, with an index of its groups and tensors by path.

    Paths are ``str``, with no slash at either end. The root's path is empty.
    """

    def __init__(self, stream: IO[bytes], location: str) -> None:
        self.location = location
        self.tensors: dict[str, Stored] = {}
        self.groups: dict[str, bytes] = {}
        """Each group's HDF5 key by path, in creation order, with parents before members."""
        self.unordered: set[str] = set()
        """The groups whose creation order is unknown, so that their members are in name order."""
        self._stream = stream
        self._seen: set[int] = set()
        with self.explaining():
            # Hide readinto: h5py would prefer it, and `progress.watched` does not count its bytes.
            reader = types.SimpleNamespace(read=stream.read, seek=stream.seek, tell=stream.tell)
            self.root = h5py.File(reader, "r")
            self._add(self.root, b"", 0)

    def close(self) -> None:
        self.root.close()

    def attribute(self, group: str, name: str) -> Any:
        """The value of a group's attribute. None if there is no such group or attribute."""
        with self.explaining(group):
            held = self.root[self.groups[group]].attrs if group in self.groups else None
            if held is None or name not in held:
                return None
            # A damaged string type can read as VLEN, and HDF5 crashes when reading such a value.
            if held.get_id(name).get_type().get_class() == h5py.h5t.VLEN:
                raise TypeError(f"its {name} is neither text nor numbers")
            return held[name]

    def error(self, cause: str, advice: str = "Save the model again.") -> ShardwrightError:
        return ShardwrightError(f"{self.location}: {cause}. {advice}")

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(f"groups nest more than {MAX_DEPTH} deep, which is the limit")

    @contextlib.contextmanager
    def explaining(self, path: str = "") -> Iterator[None]:
        """Turns the exceptions that h5py raises for a bad file into a `ShardwrightError`."""
        try:
            yield
        except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
            if "file signature not found" in str(error):
                advice = "Name a .h5, .hdf5, .keras or .weights.json file that Keras saved."
                raise self.error("not an HDF5 file", advice) from None
            cause = "cut short" if "truncated file" in str(error) else f"damaged ({error})"
            raise self.error(
                f"{path or 'the file'} is {cause}", "Copy or save it again."
            ) from error

    def _add(self, group: h5py.Group, key: bytes, depth: int) -> None:
        path = text(key[1:])
        self.check_depth(depth)
        if len(self.groups) + len(self.tensors) + len(group) > MAX_OBJECTS:
            raise self.error(f"more than {MAX_OBJECTS:,} groups and tensors, which is the limit")
        self._seen.add(h5py.h5o.get_info(group.id).addr)
        self.groups[path] = key or b"/"
        if (names := link_order.as_made(group, self._stream)) is None:
            names = list(group.id)
            self.unordered.add(path)
        for name in names:
            self._add_member(group, name, key + b"/" + name, depth + 1)

    def _add_member(self, group: h5py.Group, name: bytes, key: bytes, depth: int) -> None:
        path = text(key[1:])
        kind = group.id.links.get_info(name).type
        if kind != h5py.h5l.TYPE_HARD:
            # A soft link's target can itself lead through a link to another file.
            soft = "is a soft link, which is not followed"
            fault = soft if kind == h5py.h5l.TYPE_SOFT else _ELSEWHERE
            self.tensors[path] = Stored(self, path, fault=fault)
        elif isinstance(member := group[name], h5py.Dataset):
            self.tensors[path] = self._stored(member, path, key)
        elif h5py.h5o.get_info(member.id).addr in self._seen:
            fault = "is a second link to a group, which is not followed"
            self.tensors[path] = Stored(self, path, fault=fault)
        elif isinstance(member, h5py.Group):
            self._add(member, key, depth)

    def _stored(self, dataset: h5py.Dataset, path: str, key: bytes) -> Stored:
        if dataset.is_virtual or dataset.external:
            return Stored(self, path, fault=_ELSEWHERE)
        if dataset.shape is None:
            return Stored(self, path)
        return Stored(self, path, key, dataset.shape, _number_type(dataset.dtype), _fault(dataset))


def text(name: bytes | str) -> str:
    """A name from an HDF5 file as ``str``. Bytes that are not UTF-8 are backslash-escaped."""
    stored = name if isinstance(name, bytes) else str(name).encode(errors="surrogateescape")
    return stored.decode(errors="backslashreplace")


def _number_type(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    if dtype.kind == "V" and dtype.itemsize == 2 and not (dtype.fields or dtype.subdtype):
        return _BFLOAT16  # HDF5 has no such type, so Keras stores it as two opaque bytes.
    is_real = dtype.kind in "biuf" and dtype.itemsize <= 8
    return dtype.newbyteorder("=") if is_real else None


def _fault(dataset: h5py.Dataset) -> str | None:
    """Why a tensor cannot be read, if so: it is too large, or was not fully written.

    HDF5 itself would silently give zeros for values that were never written.
    """
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    if size > MAX_TENSOR_BYTES:
        return f"declares {wording.size(size)}, and the limit is {wording.size(MAX_TENSOR_BYTES)}"
    if dataset.chunks:
        needed = math.prod(-(-n // c) for n, c in zip(dataset.shape, dataset.chunks, strict=True))
        written = dataset.id.get_num_chunks() >= needed
    else:
        written = dataset.id.get_storage_size() > 0
    return None if written or not size else "has values that were never written"


def _slabs(shape: tuple[int, ...], chunks: tuple[int, ...] | None) -> Iterator[tuple[Any, ...]]:
    """Slices that cover a tensor in C order. No two share an HDF5 chunk, to decompress it once."""
    if not shape:
        yield ()
        return
    chunks = chunks or (1,) * len(shape)
    axis = 0
    while math.prod(shape[axis + 1 :]) > _BLOCK and chunks[axis] == 1:
        axis += 1
    step = max(1, _BLOCK // math.prod(shape[axis + 1 :]) // chunks[axis]) * chunks[axis]
    for leading in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            yield (*leading, slice(start, start + step))
