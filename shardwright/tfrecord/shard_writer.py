"""Writes records to staged shards. Only Commit gives them their names."""

import bisect
import dataclasses
import itertools
import sys
import uuid
from collections.abc import Sequence

from shardwright.core import checksums
from shardwright.storage.folders import Folder
from shardwright.tfrecord import framing
from shardwright.tfrecord.compression import Compression, Compressor

# Records are framed this much at a time. A larger buffer is new memory from the system each time.
_WRITE_BYTES = 256 * 1024


@dataclasses.dataclass(frozen=True)
class StagedShard:
    name: str
    split: str
    records: int
    bytes: int
    checksum: str
    fingerprint: int


class ShardWriter:
    """One shard. Its name is new, so a retried bundle never writes over another's file."""

    def __init__(
        self, staging: Folder, split: str, compression: Compression, cap: int | None = None
    ) -> None:
        """``cap`` is the most bytes to take before compression, unless one record has more."""
        self._room = cap or sys.maxsize
        self._name = f"{uuid.uuid4().hex}.shard"
        self._split = split
        self._file = staging.create(self._name)
        self._compressor = Compressor(compression)
        self._hash = checksums.record_hasher(split)
        self._checksum = checksums.Checksum()
        self._records = self._stored = self._fingerprint = 0

    def write(self, records: list[bytes]) -> list[bytes]:
        """Writes as many records as fit, and returns the rest."""
        size, rest = _framed_size(records), []
        if size > self._room:
            ends = itertools.accumulate(len(record) + framing.OVERHEAD for record in records)
            fitting = max(bisect.bisect(list(ends), self._room), not self._records)
            records, rest = records[:fitting], records[fitting:]
            size = _framed_size(records)
        self._room -= size
        self._records += len(records)
        self._fingerprint += sum(map(self._hash, records))
        self._store(self._compressor.compress(framing.frames(records)))
        return rest

    def close(self) -> StagedShard:
        self._store(self._compressor.flush())
        self._file.close()
        return StagedShard(
            name=self._name,
            split=self._split,
            records=self._records,
            bytes=self._stored,
            checksum=self._checksum.hexdigest(),
            fingerprint=self._fingerprint,
        )

    def _store(self, data: bytes) -> None:
        self._file.write(data)
        self._checksum.update(data)
        self._stored += len(data)


class ShardSeries:
    """Writes the records of several splits, and begins another shard whenever one is full."""

    def __init__(self, staging: Folder, compression: Compression, cap: int | None) -> None:
        self._staging, self._compression, self._cap = staging, compression, cap
        self._open: dict[str, ShardWriter] = {}
        self._closed: list[StagedShard] = []
        self._at_once = 1

    def write(self, split: str, records: Sequence[bytes]) -> None:
        start = 0
        while some := list(records[start : start + self._at_once]):
            sample = some[:: len(some) // 16 + 1]  # Enough to tell their usual size.
            start += len(some)
            self._at_once = 1 + _WRITE_BYTES * len(sample) // _framed_size(sample)
            self._write(split, some)

    def _write(self, split: str, records: list[bytes]) -> None:
        while records:
            if split not in self._open:
                self._open[split] = ShardWriter(self._staging, split, self._compression, self._cap)
            if records := self._open[split].write(records):
                self._closed.append(self._open.pop(split).close())

    def close(self) -> list[StagedShard]:
        """Gives the shards so far, in order. What is written next begins new ones."""
        shards = self._closed + [writer.close() for writer in self._open.values()]
        self._open, self._closed = {}, []
        return shards


def _framed_size(records: Sequence[bytes]) -> int:
    return sum(map(len, records)) + len(records) * framing.OVERHEAD
