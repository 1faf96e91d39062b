"""Lists a zip archive once, so that a worker can read any member without its directory."""

import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from shardwright.core.errors import ReadError
from shardwright.core.fields import Unreadable
from shardwright.core.members import Member
from shardwright.sources import archives

_ENCRYPTED, _UTF_8 = 1 << 0, 1 << 11
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
# The systems that write their names as they have them, without the flag: Unix and macOS.
_UNIX = (3, 19)
# A local header: its signature, and the lengths of the name and the extra field that follow it.
_HEADER = struct.Struct("<4s22xHH")
_READ = 1024 * 1024


def members(stream: IO[bytes], size: int) -> Iterator[Member]:
    """The files, empty ones too."""
    try:
        entries = zipfile.ZipFile(stream).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise ReadError(
            f"it is damaged or cut short, or is no zip archive ({error}). Fetch or pack it again."
        ) from None
    archives.check_unpacked_size(sum(entry.file_size for entry in entries), size)
    entries.reverse()
    while entries:
        if (name := _name(entry := entries.pop())).endswith("/"):
            continue
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in _METHODS:
            method = zipfile.compressor_names.get(entry.compress_type, "an unknown method")  # type: ignore[attr-defined]
            how = "encrypted" if entry.flag_bits & _ENCRYPTED else f"packed with {method}"
            raise ReadError(f"{name} is {how}. Unpack the archive, and name the folder.")
        place = entry.header_offset, entry.compress_type, entry.compress_size, entry.CRC
        yield Member(archives.relative(name), entry.file_size, place)


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if entry.create_system in _UNIX and not entry.flag_bits & _UTF_8:
        name = name.encode("cp437").decode(errors="surrogateescape")
    return name.replace("\\", "/")


def content(stream: IO[bytes], member: Member) -> bytes | Unreadable:
    """Damage to one member leaves the others readable."""
    entry = zipfile.ZipInfo()
    offset, entry.compress_type, entry.compress_size, entry.CRC = member.place
    entry.file_size = member.size
    try:
        stream.seek(max(0, offset))
        signature, *lengths = _HEADER.unpack(stream.read(_HEADER.size))
        stream.read(sum(lengths))
        source: Any = stream
        with zipfile.ZipExtFile(source, "r", entry) as unpacked:
            # One read of it all would not stop at the size that the directory states.
            data = b"".join(iter(lambda: unpacked.read(_READ), b""))
        if signature == b"PK\x03\x04" and len(data) == member.size:
            return data
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, struct.error):
        pass
    return Unreadable("the archive's copy of it is damaged")
