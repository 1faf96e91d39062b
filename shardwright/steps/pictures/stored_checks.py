"""The files in which a nightly version keeps what was found of its pictures, for the next night.

A *finding* is what checking one picture gave, and its *key* is a hash of the picture. Workers stage
them in *segments*, each with those of some neighbouring pictures. `SEGMENTS` is all of these, end
to end. `INDEX` says where each segment is, and which one to read for a sample of the keys. Since
tomorrow's pictures come in much the same order, one sampled key leads to thousands of findings.

Each segment and the index start with a checksum. What fails it is taken to be empty.
"""

import bisect
import functools
import itertools
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from shardwright.core import checksums
from shardwright.core.chunk import ChunkId
from shardwright.core.errors import ShardwrightError
from shardwright.storage.folders import Folder

SEGMENTS, INDEX = "checks.bin", "checks.index.bin"
STAGED = "checks/"
KEY_BYTES = 16
# Reading a segment from a bucket takes as long as decoding some hundreds of small pictures.
SEGMENT_KEYS = 16_384
SEGMENT_BYTES = 4 * 1024 * 1024
# At 12 bytes each. Up to this many pictures, every key is in the index. Of 12 million, every 32nd.
_MOST_SAMPLED = 500_000
# It goes into each checksum, so that files of another layout fail theirs.
_LAYOUT = 1
_CHECKSUM_BYTES = 16
# After a segment's checksum: its keys, its distinct findings, and its `Counts`. Then come the keys,
# the number of each one's finding, where each finding ends, and the findings, compressed.
_SEGMENT_HEAD = struct.Struct("<IIQQ")
_KEYS_START = _CHECKSUM_BYTES + _SEGMENT_HEAD.size
# After the index's checksum: its sampled keys, its segments, and the sum of their `Counts`. Then
# come the keys' first halves in order, where each segment ends, and each key's segment.
_INDEX_HEAD = struct.Struct("<QQQQ")


class Counts(NamedTuple):
    checks: int = 0
    reused: int = 0
    """Those of the checks that an earlier night had made."""


def stage(
    staging: Folder, id: ChunkId, batch: int, findings: Mapping[bytes, bytes], counts: Counts
) -> None:
    """Writes the segment that ends with this batch. A retry writes the same file again."""
    distinct: dict[bytes, int] = {}
    numbers = [distinct.setdefault(finding, len(distinct)) for finding in findings.values()]
    parts = [
        _SEGMENT_HEAD.pack(len(findings), len(distinct), *counts),
        b"".join(findings),
        np.array(numbers, "<u4").tobytes(),
        np.cumsum([*map(len, distinct)], dtype="<u8").tobytes(),
        # Small JPEGs shrink by a third, since their headers are alike.
        isal_zlib.compress(b"".join(distinct), 1),
    ]
    staging.write(f"{STAGED}{id.chunk:08d}-{id.start:012d}-{batch:08d}", _sealed(parts))


def files(staging: Folder) -> dict[str, Iterable[bytes]]:
    """What to publish with the version, by name. Nothing if no picture was checked."""
    sizes = {STAGED + name: size for name, size in sorted(staging.list(STAGED).items())}
    return {SEGMENTS: _joined(staging, sizes), INDEX: _index(staging, sizes)} if sizes else {}


def counts(version: Folder) -> Counts:
    """Those of the night that published the version."""
    return Stored(version).counts


def _joined(staging: Folder, sizes: Mapping[str, int]) -> Iterator[bytes]:
    read = staging.range_reader()
    for name, size in sizes.items():
        yield read(name, 0, size).ljust(size, b"\0") if size else b""


def _index(staging: Folder, sizes: Mapping[str, int]) -> Iterator[bytes]:
    """Takes every nth key of each segment from its first on, and doubles n as they become many."""
    read, samples, held, step = staging.range_reader(), [], 0, 1
    checks = reused = 0
    for name, size in sizes.items():
        keys = np.empty(0, "<u8")
        if size >= _KEYS_START:  # A worker may have died in the middle of it.
            head = read(name, 0, min(size, _KEYS_START + 2 * SEGMENT_KEYS * KEY_BYTES))
            count, _, own_checks, own_reused = _SEGMENT_HEAD.unpack_from(head, _CHECKSUM_BYTES)
            count = min(count, (len(head) - _KEYS_START) // KEY_BYTES)
            keys = np.frombuffer(head, "<u8", 2 * count, _KEYS_START)[:: 2 * step].copy()
            checks, reused = checks + own_checks, reused + own_reused
        samples.append(keys)
        held += len(keys)
        if held - len(samples) > _MOST_SAMPLED:
            samples, step = [each[::2].copy() for each in samples], 2 * step
            held = sum(map(len, samples))
    sampled, firsts = np.unique(np.concatenate(samples), return_index=True)
    segments = np.repeat(np.arange(len(samples), dtype="<u4"), [*map(len, samples)])
    head = _INDEX_HEAD.pack(len(sampled), len(samples), checks % 2**64, reused % 2**64)
    ends = np.cumsum([*sizes.values()], dtype="<u8")
    yield _sealed([head, sampled.tobytes(), ends.tobytes(), segments[firsts].tobytes()])


class Stored:
    """Reads a version's findings. Threads may share it."""

    def __init__(self, version: Folder) -> None:
        self._version = version
        try:
            with version.open(INDEX) as file:
                content = _unsealed(file.read())
        except (OSError, ShardwrightError):
            content = None
        content = content or memoryview(bytes(_INDEX_HEAD.size))
        keys, segments, *counted = _INDEX_HEAD.unpack_from(content)
        self.counts = Counts(*counted)
        ends_start = _INDEX_HEAD.size + 8 * keys
        # A search in a memoryview takes a third of the time of a call of numpy's.
        self._keys = _numbers(content, "u8", keys, _INDEX_HEAD.size)
        self._ends = _numbers(content, "u8", segments, ends_start)
        self._segments = _numbers(content, "u4", keys, ends_start + 8 * segments)
        self._reader = functools.cache(version.range_reader)

    def segment_of(self, key: bytes) -> int | None:
        """None if the key is not in the sample. Its finding may be stored all the same."""
        half = int.from_bytes(key[:8], "little")
        at = bisect.bisect_left(self._keys, half)
        return self._segments[at] if at < len(self._keys) and self._keys[at] == half else None

    def findings(self, segment: int) -> dict[bytes, bytes]:
        start, stop = self._ends[segment - 1] if segment else 0, self._ends[segment]
        try:
            content = _unsealed(self._reader()(SEGMENTS, start, stop - start))
        except (OSError, ShardwrightError):
            content = None
        return _parsed(content) if content else {}


def _parsed(segment: memoryview) -> dict[bytes, bytes]:
    count, distinct, *_ = _SEGMENT_HEAD.unpack_from(segment)
    keys = np.frombuffer(segment, f"V{KEY_BYTES}", count, _SEGMENT_HEAD.size)
    numbers = np.frombuffer(segment, "<u4", count, _SEGMENT_HEAD.size + keys.nbytes)
    ends_start = _SEGMENT_HEAD.size + keys.nbytes + numbers.nbytes
    ends = np.frombuffer(segment, "<u8", distinct, ends_start)
    rest = isal_zlib.decompress(segment[ends_start + ends.nbytes :])
    findings = [rest[start:stop] for start, stop in itertools.pairwise([0, *ends.tolist()])]
    return dict(zip(keys.tolist(), map(findings.__getitem__, numbers.tolist()), strict=True))


def _numbers(content: memoryview, kind: str, count: int, offset: int) -> memoryview:
    """Stored as little-endian, and given in the machine's order."""
    return np.frombuffer(content, f"<{kind}", count, offset).astype(kind).data


def _sealed(parts: Iterable[bytes]) -> bytes:
    content = b"".join(parts)
    return checksums.Checksum(content, seed=_LAYOUT).digest() + content


def _unsealed(stored: bytes) -> memoryview | None:
    content = memoryview(stored)[_CHECKSUM_BYTES:]
    is_sound = checksums.Checksum(content, seed=_LAYOUT).digest() == stored[:_CHECKSUM_BYTES]
    return content if is_sound else None
