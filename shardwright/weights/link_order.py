"""The order in which the members of an HDF5 group were made.

That is the only record that Keras 3 leaves of the order of a model's layers. HDF5 lists members
by name, but it appends each new name to the group's local heap, which is read here. See "Version 1
Data Object Header Prefix", "Symbol Table Message" and "Local Heaps" in the format's specification.
"""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shardwright.weights.hdf5_server import Group

# Version, then the type of the first message and, if that is a symbol table, its heap's address.
_HEADER = struct.Struct("<B15xH14xQ")
_SYMBOL_TABLE = 0x11
# Signature, size of the data, offset of the free space in the data, address of the data.
_HEAP = struct.Struct("<4s4xQQQ")
_NO_FREE_SPACE = 1


def as_made(group: "Group", read: Callable[[int, int], bytes]) -> list[bytes] | None:
    """The members' names in creation order, or None if the file does not record that order.

    ``read`` takes an offset in the file and a size.
    """
    names = list(group["members"])
    if len(names) < 2 or group["is_in_creation_order"]:
        return names
    if (base := group["base_address"]) is None:
        return None
    header = read(base + group["address"], _HEADER.size).ljust(_HEADER.size, b"\0")
    version, message, heap = _HEADER.unpack(header)
    if (version, message) != (1, _SYMBOL_TABLE):
        return None
    signature, size, free, address = _HEAP.unpack(read(base + heap, _HEAP.size).ljust(_HEAP.size))
    if signature != b"HEAP":
        return None
    used = read(base + address, size if free == _NO_FREE_SPACE else min(size, free))
    made = [name for name in used.split(b"\0") if name]
    return made if sorted(made) == sorted(names) else None
