"""What one HDF5 file holds, found without following any link out of it."""

import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shardwright.core import progress, wording
from shardwright.core.errors import ShardwrightError
from shardwright.weights import dtypes, link_order
from shardwright.weights.hdf5_process import LibraryError, Process

if TYPE_CHECKING:
    from shardwright.weights.hdf5_server import Group, Member

MAX_DEPTH = 100
MAX_OBJECTS = 200_000
MAX_TENSOR_BYTES = 64 * 10**9
# Values that are read, cast and written at a time: few enough to stay in the processor's cache.
BLOCK = 256 * 1024
_LINKS = {
    # A soft link's target can itself lead through a link to another file.
    "soft link": "is a soft link, which is not followed",
    "elsewhere": "is a link to another file, which is not followed",
    "group": "is a second link to a group, which is not followed",
}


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
    layout: "Member | None" = None

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The values in C order, as short flat arrays."""
        if not (self.layout and self.length):
            return
        offset, dtype = self.layout["offset"], self.layout["dtype"]
        with self.file.explaining(self.path):
            if offset is None:
                yield from self._unpacked(self.layout["chunks"], dtype)
                return
            for start in range(0, self.length, BLOCK):
                size = min(BLOCK, self.length - start) * dtype.itemsize
                if len(data := self.file.read(offset + start * dtype.itemsize, size)) < size:
                    raise LibraryError("truncated file")
                progress.advance(size)
                yield np.frombuffer(data, dtype)

    def _unpacked(
        self, chunks: tuple[int, ...] | None, dtype: np.dtype[Any]
    ) -> Iterator[NDArray[Any]]:
        """The blocks of a tensor that only the library can read."""
        for slab, length in _slabs(self.shape, chunks):
            values = self.file.ask("values", self.key, slab, length * dtype.itemsize).reshape(-1)
            progress.advance(values.nbytes)
            if values.dtype.kind == "V":
                values = values.view(self.dtype)
            # Copies, since a view would keep this slab in memory beside the next.
            for start in range(0, values.size, BLOCK):
                yield values[start : start + BLOCK].copy()
            del values


class File:
    """An open HDF5 file, with an index of its groups and tensors by path.

    Paths are ``str``, with no slash at either end. The root's path is empty.
    """

    def __init__(self, descriptor: int, location: str, library: Process) -> None:
        self.location = location
        self.tensors: dict[str, Stored] = {}
        self.groups: dict[str, bytes] = {}
        """Each group's HDF5 key by path, in creation order, with parents before members."""
        self.unordered: set[str] = set()
        """The groups whose creation order is unknown, so that their members are in name order."""
        self._descriptor, self._library = descriptor, library
        self._size = os.fstat(descriptor).st_size
        self._seen: set[int] = set()
        with self.explaining():
            self._number: int = library.ask("open", descriptor=descriptor)
            self._add(b"", 0)

    def ask(self, request: str, *arguments: Any) -> Any:
        """Makes one of `hdf5_server`'s requests about this file."""
        return self._library.ask(request, self._number, *arguments)

    def read(self, offset: int, size: int) -> bytes:
        """Gives fewer bytes if the file ends before them."""
        offset = min(offset, self._size)
        return os.pread(self._descriptor, min(size, self._size - offset), offset)

    def attribute(self, group: str, name: str) -> Any:
        """The value of a group's attribute. None if there is no such group or attribute."""
        with self.explaining(group):
            return self.ask("attribute", self.groups[group], name) if group in self.groups else None

    def error(self, cause: str, advice: str = "Save the model again.") -> ShardwrightError:
        return ShardwrightError(f"{self.location}: {cause}. {advice}")

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(f"groups nest more than {MAX_DEPTH} deep, which is the limit")

    @contextlib.contextmanager
    def explaining(self, path: str = "") -> Iterator[None]:
        """Turns the library's failure on a bad file into a `ShardwrightError`."""
        try:
            yield
        except LibraryError as error:
            if "file signature not found" in str(error):
                advice = "Name a .h5, .hdf5, .keras or .weights.json file that Keras saved."
                raise self.error("not an HDF5 file", advice) from None
            cause = "cut short" if "truncated file" in str(error) else f"damaged ({error})"
            raise self.error(f"{path or 'the file'} is {cause}", "Copy or save it again.") from None

    def _add(self, key: bytes, depth: int) -> None:
        path = text(key[1:])
        self.check_depth(depth)
        room = MAX_OBJECTS - len(self.groups) - len(self.tensors)
        group: Group | None = self.ask("group", key or b"/", room)
        if group is None:
            raise self.error(f"more than {MAX_OBJECTS:,} groups and tensors, which is the limit")
        self._seen.add(group["address"])
        self.groups[path] = key or b"/"
        if (names := link_order.as_made(group, self.read)) is None:
            names = list(group["members"])
            self.unordered.add(path)
        for name in names:
            self._add_member(group["members"][name], key + b"/" + name, depth + 1)

    def _add_member(self, member: "Member", key: bytes, depth: int) -> None:
        path, kind = text(key[1:]), member["kind"]
        if kind == "group" and member["address"] not in self._seen:
            self._add(key, depth)
        elif kind in _LINKS:
            self.tensors[path] = Stored(self, path, fault=_LINKS[kind])
        elif kind == "tensor" and (shape := member["shape"]) is not None:
            dtype = _number_type(member["dtype"])
            self.tensors[path] = Stored(self, path, key, shape, dtype, _fault(member), member)
        elif kind == "tensor":
            self.tensors[path] = Stored(self, path)


def text(name: bytes | str) -> str:
    """A name from an HDF5 file as ``str``. Bytes that are not UTF-8 are backslash-escaped."""
    stored = name if isinstance(name, bytes) else str(name).encode(errors="surrogateescape")
    return stored.decode(errors="backslashreplace")


def _number_type(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    if dtype.kind == "V" and dtype.itemsize == 2:
        return dtypes.named("bfloat16")  # HDF5 lacks it, so Keras stores two opaque bytes.
    is_real = dtype.kind in "biuf" and dtype.itemsize <= 8
    return dtype.newbyteorder("=") if is_real else None


def _fault(tensor: "Member") -> str | None:
    """Why a tensor cannot be read, if so: it is too large, or was not fully written.

    HDF5 itself would silently give zeros for values that were never written.
    """
    size = math.prod(tensor["shape"] or ()) * tensor["dtype"].itemsize
    if size > MAX_TENSOR_BYTES:
        return f"declares {wording.size(size)}, and the limit is {wording.size(MAX_TENSOR_BYTES)}"
    return None if tensor["is_written"] or not size else "has values that were never written"


def _slabs(
    shape: tuple[int, ...], chunks: tuple[int, ...] | None
) -> Iterator[tuple[tuple[Any, ...], int]]:
    """Slices that cover a tensor in C order, each with the most values that it can have.

    No two share an HDF5 chunk, so that a chunk is decompressed once.
    """
    if not shape:
        yield (), 1
        return
    chunks = chunks or (1,) * len(shape)
    axis = 0
    while math.prod(shape[axis + 1 :]) > BLOCK and chunks[axis] == 1:
        axis += 1
    row = math.prod(shape[axis + 1 :])
    step = max(1, BLOCK // row // chunks[axis]) * chunks[axis]
    for leading in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            yield (*leading, slice(start, start + step)), min(step, shape[axis]) * row
