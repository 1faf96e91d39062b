"""The program that makes every call to the HDF5 library, for `hdf5_process`.

Damage to a file can make the library loop or crash. Here that ends only this process: a timer
kills it when one call has taken too much processor time, even while the library has control.

It is run as a script and imports nothing of Shardwright, so that it starts quickly.
"""

import math
import resource
import signal
import sys
from collections.abc import Callable
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, Literal, TypedDict

import h5py
import numpy as np

# A call that decompresses values gets one more second for each of so many bytes.
_BYTES_A_SECOND = 10_000_000
# A loop can take memory as it goes. Reading values needs a few times their size on top of this.
_MEMORY = 2 * 1024**3


class Member(TypedDict, total=False):
    """What a name in a group leads to. From ``shape`` on, the keys are those of a tensor."""

    kind: Literal["group", "tensor", "soft link", "elsewhere", "other"]
    address: int
    shape: tuple[int, ...] | None
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    is_written: bool
    offset: int | None
    """Where its values start, if the file has them in one piece just as NumPy would."""


class Group(TypedDict):
    address: int
    members: dict[bytes, Member]
    is_in_creation_order: bool
    base_address: int | None
    """Where in the file addresses count from. None unless addresses and lengths have 8 bytes."""


class _Server:
    """Each public method is a request. ``file`` is the number that `open` gave."""

    def __init__(self, client: Connection, seconds: float) -> None:
        self._client, self._seconds = client, seconds
        self._files: list[tuple[h5py.File, Any]] = []
        self._memory_limits = resource.getrlimit(resource.RLIMIT_DATA)

    def serve(self) -> None:
        while True:
            try:
                request, arguments = self._client.recv()
            except EOFError:
                return
            self._allow()
            method: Callable[..., Any] = getattr(self, request)
            try:
                self._client.send((method(*arguments), None))
            except Exception as error:
                self._client.send((None, str(error) or type(error).__name__))

    def open(self) -> int:
        """Opens the file whose descriptor follows the request."""
        stream = open(reduction.recv_handle(self._client), "rb")  # noqa: SIM115
        self._files.append((h5py.File(stream, "r"), stream))
        return len(self._files) - 1

    def close_all(self) -> None:
        while self._files:
            for opened in self._files.pop():
                opened.close()

    def group(self, file: int, key: bytes, most: int) -> Group | None:
        """None if it has more than ``most`` members."""
        root = self._files[file][0]
        if len(group := root[key]) > most:
            return None
        is_wide = root.id.get_create_plist().get_sizes() == (8, 8)
        return Group(
            address=h5py.h5o.get_info(group.id).addr,
            members={name: self._member(group, name) for name in list(group.id)},
            is_in_creation_order=bool(group.id.get_create_plist().get_link_creation_order()),
            base_address=root.userblock_size if is_wide else None,
        )

    def attribute(self, file: int, key: bytes, name: str) -> Any:
        attributes = self._files[file][0][key].attrs
        if name not in attributes:
            return None
        # A damaged string type can read as VLEN, and HDF5 crashes when reading such a value.
        if attributes.get_id(name).get_type().get_class() == h5py.h5t.VLEN:
            raise TypeError(f"its {name} is neither text nor numbers")
        return attributes[name]

    def values(self, file: int, key: bytes, slab: tuple[Any, ...], size: int) -> Any:
        """``size`` is the number of bytes that the library must unpack for them."""
        self._allow(size)
        return np.asarray(self._files[file][0][key][slab])

    def _allow(self, size: int = 0) -> None:
        """Starts the limits of one call. Nothing handles SIGPROF, so it ends the process."""
        signal.setitimer(signal.ITIMER_PROF, self._seconds + size / _BYTES_A_SECOND)
        if self._memory_limits[0] == resource.RLIM_INFINITY and sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY + 4 * size, self._memory_limits[1]))

    def _member(self, group: h5py.Group, name: bytes) -> Member:
        self._allow()
        link = group.id.links.get_info(name).type
        if link != h5py.h5l.TYPE_HARD:
            return Member(kind="soft link" if link == h5py.h5l.TYPE_SOFT else "elsewhere")
        if isinstance(member := group[name], h5py.Dataset):
            return _tensor(member)
        if isinstance(member, h5py.Group):
            return Member(kind="group", address=h5py.h5o.get_info(member.id).addr)
        return Member(kind="other")


def _tensor(dataset: h5py.Dataset) -> Member:
    if dataset.is_virtual or dataset.external:
        return Member(kind="elsewhere")
    if (shape := dataset.shape) is None:
        return Member(kind="tensor", shape=None)
    dtype, chunks, offset = dataset.dtype, dataset.chunks, None
    if chunks:
        needed = math.prod(-(-n // c) for n, c in zip(shape, chunks, strict=True))
        is_written = dataset.id.get_num_chunks() >= needed
    else:
        is_written = (size := dataset.id.get_storage_size()) > 0
        is_plain = dtype.kind in "iuf" and dataset.id.get_type() == h5py.h5t.py_create(dtype)
        if is_plain and size == math.prod(shape) * dtype.itemsize:
            offset = dataset.id.get_offset()
    # Without h5py's notes on the type, which only h5py can unpickle.
    plain = np.dtype(object if dtype.fields or dtype.subdtype else dtype.str)
    return Member(
        kind="tensor", shape=shape, dtype=plain, chunks=chunks, is_written=is_written, offset=offset
    )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    _Server(Connection(int(sys.argv[1])), float(sys.argv[2])).serve()
