"""The hashes that a manifest holds. Changing any of them changes the format."""

import functools
from collections.abc import Callable, Iterable

import xxhash

# A shard's checksum, as ``xxh128sum`` prints it.
Checksum = xxhash.xxh3_128
# ``document_hash(raw, offset)``. Their sum is a span's digest, however the span was split.
document_hash = xxhash.xxh3_128_intdigest


def record_hasher(split: str) -> Callable[[bytes], int]:
    """The hash of a record in this split. Their sum is the dataset's fingerprint."""
    return functools.partial(
        xxhash.xxh3_128_intdigest, seed=xxhash.xxh3_64_intdigest(split.encode())
    )


def total(hashes: Iterable[int]) -> str:
    """Adds hashes. A sum ignores order, as XOR would, but two equal records do not cancel."""
    return f"{sum(hashes) % 2**128:032x}"
