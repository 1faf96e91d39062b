"""Shares a file among workers where its format cannot: one reads it, and stores rows for the rest.

That serves a gzipped archive, and a table whose few bytes name many pictures. The offsets of such
spans count rows, so whoever makes them proves first that the file was read once.
"""

import bisect
import contextlib
import dataclasses
import itertools
import operator
import pickle
import uuid
from collections.abc import Iterator, Sequence

from shardwright.core.chunk import Span
from shardwright.sources import coverage
from shardwright.sources.rows import Rows
from shardwright.sources.source import Found, Opener, Source
from shardwright.storage.folders import Folder

SUFFIX = ".rows"


def align(source: Source, spans: Sequence[Span], scratch: Folder | None) -> list[Span]:
    """`Source.align` for any source. ``source`` must have the whole file."""
    read: list[Span] = []
    file, start, aligned = source.file.within(0, 0), 0, [Span(source.file, 0, 0)] * len(spans)
    pieces = _pieces(source, [span.stop for span in spans[:-1]], read) if scratch else ()
    for at, own in itertools.groupby(pieces, operator.itemgetter(0)):
        assert scratch, "there are no pieces without it"
        name, stop = uuid.uuid4().hex + SUFFIX, start
        with scratch.create(name) as copy:
            for _, rows in own:
                pickle.dump(rows, copy)
                stop += _count(rows)
            pickle.dump(source.warnings, copy)
        weight = spans[at].work / (stop - start)
        aligned[at] = Span(file, start, stop, copy=scratch.path(name), weight=weight)
        start, last = stop, at
    if not start:
        return Source.align(source, spans, scratch)
    coverage.check_file(source.file, read)
    digest = sum(span.digest for span in read)
    aligned[last] = dataclasses.replace(aligned[last], is_last=True, digest=digest)
    return aligned


def is_copied(span: Span) -> bool:
    return bool(span.copy and span.copy.endswith(SUFFIX))


def read(span: Span, opener: Opener, warnings: dict[str, str]) -> Iterator[Found]:
    """`Source.read` for a span of `align`. It adds what the first read warned of."""
    assert span.copy, "is_copied"
    with contextlib.closing(opener(span.copy)) as copy:
        start = span.start
        while start < span.stop:
            rows = pickle.load(copy)
            found = Span(span.file, start, start := start + _count(rows))
            if start == span.stop:
                found = dataclasses.replace(found, is_last=span.is_last, digest=span.digest)
            yield found, [rows]
        warnings |= pickle.load(copy)


def _count(rows: Rows) -> int:
    return len(rows.positions) + len(rows.unreadable)


def _pieces(source: Source, edges: list[int], read: list[Span]) -> Iterator[tuple[int, Rows]]:
    """All rows, each with the index of the share that it is in. Adds their spans to ``read``."""
    done = 0
    for span, found in source.read(Span.whole(source.file)):
        both = coverage.joined(read[-1], span) if read else None
        read[-1:] = [both] if both else [*read[-1:], span]
        parts = [part for rows in found for part in source.in_batches(rows) if _count(part)]
        start, done = done, source.stored_offset(span) if parts else done
        for number, rows in enumerate(parts):
            yield bisect.bisect(edges, start + (done - start) * (number + 0.5) / len(parts)), rows
