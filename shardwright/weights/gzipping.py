"""Packs a stream into one gzip member on several cores.

Stretches of it are deflated apart. Each ends with a sync flush, so that together they are one
deflate stream.
"""

import collections
import concurrent.futures
import os
import struct
from collections.abc import Iterable, Iterator

from isal import isal_zlib

# The magic number, deflate, and then no name, time or system, so that the output is repeatable.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_EMPTY_LAST_BLOCK = b"\x03\0"
_STRETCH_BYTES = 512 * 1024
# More would only wait for the thread that reads and writes.
_THREADS = min(4, os.cpu_count() or 1)


def gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    yield _HEADER
    checksum = size = 0
    pending = collections.deque[concurrent.futures.Future[bytes]]()
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        for stretch in _joined(pieces):
            pending.append(pool.submit(_deflated, stretch))
            checksum, size = isal_zlib.crc32(stretch, checksum), size + len(stretch)
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    yield _EMPTY_LAST_BLOCK + struct.pack("<II", checksum, size % 2**32)


def _joined(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Small tensors pack better together."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + len(piece)) >= _STRETCH_BYTES:
            yield b"".join(held)
            held, size = [], 0
    if size:
        yield b"".join(held)


def _deflated(stretch: bytes) -> bytes:
    deflate = isal_zlib.compressobj(1, wbits=-15)
    return deflate.compress(stretch) + deflate.flush(isal_zlib.Z_SYNC_FLUSH)
