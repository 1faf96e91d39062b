"""Reads files as a build does, but with no runner."""

import dataclasses
import io
import itertools

import pyarrow.parquet as pq
from bson import json_util

from shardwright.planning import chunking
from shardwright.sources import coverage
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions


def bson_reader(contents):
    """For files that are in memory, by their names."""
    return Reader(ReadOptions(typed=False, format="bson"), lambda path: io.BytesIO(contents[path]))


def numbered(files):
    return [dataclasses.replace(file, index=index) for index, file in enumerate(files)]


def aligned_chunks(reader, files, size, scratch=None):
    chunks = []
    for file, group in itertools.groupby(chunking.cut(files, size), lambda c: c.spans[0].file):
        own = list(group)
        must_align = len(own) > 1 and reader.must_align(file, exact=False)
        chunks += reader.align(own, scratch) if must_align else own
    return chunks


def proven(files, batches):
    """The batches, once their spans are seen to cover the files."""
    batches = list(batches)
    coverage.check(files, spans_of(batches))
    return batches


def spans_of(batches):
    return [batch.span for batch in batches if batch.span]


def documents_of(batches):
    return [row for batch in batches if len(batch.rows) for row in batch.rows.documents()]


def rejects_of(batches):
    return [note.details["reason"] for batch in batches for note in batch.notes]


def as_parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def as_lines(documents):
    return "".join(json_util.dumps(document) + "\n" for document in documents)
