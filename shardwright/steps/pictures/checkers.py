"""Checks pictures for a step: each anew, or only those that the last night did not see."""

import functools
import struct

import xxhash

from shardwright.core.batch import Batch
from shardwright.core.chunk import ChunkId
from shardwright.steps.pictures import pictures, resizing, stored_checks
from shardwright.steps.pictures.features import Check
from shardwright.steps.pictures.pictures import BadPictureError, Picture
from shardwright.steps.pictures.stored_checks import Counts, Stored
from shardwright.storage.folders import Folder

# Height, width, orientation, transparency, and the length of the text that follows: the reason of
# a repair or, with a height of 0, of a reject. After that comes the picture, if it was re-encoded.
_FINDING = struct.Struct("<IIB?I")
# A resized picture is kept if its original has this many times its bytes. Smaller originals are
# quick to resize again, and their copies would take nearly as much room as the input.
_LEAST_SHRINKING = 2
_HELD_SEGMENTS = 4
# If the pictures come in a new order, each could ask for another segment, which is far slower than
# a decode. So there is an allowance of reads. It is earned back by using an eighth of a segment,
# or else by looking for some thousands of pictures.
_MOST_READS = 32
_READS_FOR_WHOLE_USE = 8
_READS_FOR_A_SEARCH = 1 / 4096


class Checker:
    """Decodes every picture, and keeps nothing."""

    def check(self, data: bytes, depth: Check) -> Picture:
        """See `pictures.check`."""
        return pictures.check(data, depth)

    def resized(self, data: bytes, longest: int, depth: Check) -> Picture:
        """See `resizing.resized`."""
        return resizing.resized(data, longest, depth)

    def end_batch(self, batch: Batch) -> None:
        """Comes after all the pictures of each batch."""

    def flush(self) -> None:
        """Comes when there may be no more batches."""


class ReusingChecker(Checker):
    """Takes what it can from ``stored``, and stages all findings for the next night."""

    def __init__(self, stored: Stored | None, staging: Folder) -> None:
        self._earlier, self._staging = stored and _Finder(stored), staging
        self._findings: dict[bytes, bytes] = {}
        self._bytes = self._checks = self._reused = 0
        self._last_batch = ChunkId(0), 0

    def check(self, data: bytes, depth: Check) -> Picture:
        return self._picture(data, None, depth)

    def resized(self, data: bytes, longest: int, depth: Check) -> Picture:
        return self._picture(data, longest, depth)

    def end_batch(self, batch: Batch) -> None:
        self._last_batch = batch.id, batch.number
        is_full = len(self._findings) >= stored_checks.SEGMENT_KEYS
        if batch.is_last or is_full or self._bytes >= stored_checks.SEGMENT_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._checks:
            counts = Counts(self._checks, self._reused)
            stored_checks.stage(self._staging, *self._last_batch, self._findings, counts)
        self._findings, self._bytes, self._checks, self._reused = {}, 0, 0, 0

    def _picture(self, data: bytes, longest: int | None, depth: Check) -> Picture:
        key = xxhash.xxh3_128_digest(data, _seed(longest, depth))
        self._checks += 1
        if self._earlier and (finding := self._earlier.find(key)):
            self._reused += 1
            self._keep(key, finding)
            return _decoded(finding, data)
        try:
            picture = (
                super().resized(data, longest, depth) if longest else super().check(data, depth)
            )
        except BadPictureError as error:
            self._keep(key, _encoded(Picture(data, 0, 0, repair=str(error)), data))
            raise
        is_small = len(picture.data) * _LEAST_SHRINKING <= len(data)
        if picture.data is data or picture.repair or is_small:
            self._keep(key, _encoded(picture, data))
        return picture

    def _keep(self, key: bytes, finding: bytes) -> None:
        self._findings[key] = finding
        self._bytes += len(finding)


class _Finder:
    """Finds a key in the segments that were used last, or else through the index."""

    def __init__(self, stored: Stored) -> None:
        self._stored, self._reads = stored, float(_MOST_READS)
        self._held: list[dict[bytes, bytes]] = []
        self._damaged: set[int] = set()

    def find(self, key: bytes) -> bytes | None:
        for findings in self._held:
            if finding := findings.get(key):
                if findings is not self._held[0]:
                    self._hold(findings)
                self._reads += _READS_FOR_WHOLE_USE / len(findings)
                return finding
        self._reads = min(self._reads + _READS_FOR_A_SEARCH, _MOST_READS)
        segment = self._stored.segment_of(key) if self._reads >= 1 else None
        if segment is None or segment in self._damaged:
            return None
        if not (findings := self._stored.findings(segment)):
            self._damaged.add(segment)
            return None
        self._reads -= 1
        self._hold(findings)
        return self.find(key) if key in findings else None

    def _hold(self, findings: dict[bytes, bytes]) -> None:
        others = [each for each in self._held if each is not findings]
        self._held = [findings, *others[: _HELD_SEGMENTS - 1]]


@functools.cache
def _seed(longest: int | None, depth: Check) -> int:
    """So that a finding answers only the question that led to it."""
    return xxhash.xxh3_64_intdigest(f"{longest} {depth}".encode())


def _encoded(picture: Picture, original: bytes) -> bytes:
    data, height, width, orientation, repair, transparent = picture
    text = repair.encode(errors="surrogatepass") if repair else b""
    head = _FINDING.pack(height, width, orientation, transparent, len(text))
    return head + text + (b"" if data is original else data)


def _decoded(finding: bytes, original: bytes) -> Picture:
    """Raises `BadPictureError` if the picture was rejected."""
    height, width, orientation, transparent, length = _FINDING.unpack_from(finding)
    end = _FINDING.size + length
    text = finding[_FINDING.size : end].decode(errors="surrogatepass") if length else None
    if not height:
        raise BadPictureError(text or "")
    return Picture(finding[end:] or original, height, width, orientation, text, transparent)
