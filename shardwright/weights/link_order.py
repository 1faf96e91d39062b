"""The order in which the members of an HDF5 group were made.

That is the only record that Keras 3 leaves of the order of a model's layers. HDF5 lists members
by name, but it appends each new name to the group's local heap, which is read here. See "Version 1
Data Object Header Prefix", "Symbol Table Message" and "Local Heaps" in the format's specification.
"""

import struct
from typing import IO

import h5py

# Version, then the type of the first message and, if that is a symbol table, its heap's address.
_HEADER = struct.Struct("<B15xH14xQ")
_SYMBOL_TABLE = 0x11
# Signature, size of the data, offset of the free space in the data, address of the data.
_HEAP = struct.Struct("<4s4xQQQ")
_NO_FREE_SPACE = 1


def as_made(group: h5py.Group, stream: IO[bytes]) -> list[bytes] | None:
    """The members' names in creation order, or None if the file does not record that order."""
    names = list(group.id)
    if len(names) < 2 or group.id.get_create_plist().get_link_creation_order():
        return names
    file = group.file
    if file.id.get_create_plist().get_sizes() != (8, 8):
        return None

    def read(address: int, size: int) -> bytes:
        stream.seek(file.userblock_size + address)
        return stream.read(size).ljust(size, b"\0")

    version, message, heap = _HEADER.unpack(read(h5py.h5o.get_info(group.id).addr, _HEADER.size))
    if (version, message) != (1, _SYMBOL_TABLE):
        return None
    signature, size, free, address = _HEAP.unpack(read(heap, _HEAP.size))
    if signature != b"HEAP":
        return None
    used = read(address, size if free == _NO_FREE_SPACE else min(size, free))
    made = [name for name in used.split(b"\0") if name]
    return made if sorted(made) == sorted(names) else None
