"""``reuse.jsonl``, beside a version's manifest: what reuse needs that the manifest does not say.

Its first line is an `Index`. The others are each chunk's counts of its classes and the summary of
its values, in the order of the chunks. Those can be long, so they are copied without being parsed.
"""

import dataclasses
import json
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import pydantic

from shardwright.core.stats import Stats
from shardwright.dataset import results
from shardwright.dataset.results import ChunkResult
from shardwright.dataset.staged_plan import ContentKey, StagedPlan
from shardwright.dataset.statistics.summary import Summary
from shardwright.storage.folders import Folder

NAME = "reuse.jsonl"
_LINE = b'{"chunk": %d, "%s": %s}\n'
_LINE_START = re.compile(rb'\{"chunk": (\d+), "(\w+)": ')


class ChunkEntry(pydantic.BaseModel):
    files: list[int]
    """Indexes in the manifest's inputs."""
    stats: Stats
    """Without the schema, which the manifest has, and the warnings of the night that found it."""
    first_reject: str | None
    content: ContentKey | None


class Index(pydantic.BaseModel):
    basis: dict[str, Any]
    """See `reuse.basis`."""
    chunks: list[ChunkEntry] = []
    """Empty if nothing can be reused, as under a shuffle or from the first release."""
    partitions: dict[int, str] = {}
    """`InputFile.partition` for each input that has one, by its index."""


class Line(NamedTuple):
    chunk: int
    kind: Literal["classes", "summary"]
    content: bytes
    """As it was staged."""


def read(version: Folder) -> Index | None:
    """None if it is missing or damaged, which only costs a full build."""
    try:
        with version.open(NAME) as file:
            return Index.model_validate(json.loads(file.readline()))
    except (FileNotFoundError, ValueError):
        return None


def lines(
    basis: dict[str, Any], plan: StagedPlan, found: Sequence[ChunkResult], staging: Folder
) -> Iterator[bytes]:
    """The file's content. ``found`` is empty for a version of which nothing can be reused."""
    by_chunk, entries = results.by_chunk(found), []
    for chunk, _, content in plan.chunks() if found else ():
        own = by_chunk[chunk.index]
        entries.append(
            ChunkEntry(
                files=[span.file.index for span in chunk.spans],
                stats=_without_schema(Stats.total(result.stats for result in own)),
                first_reject=next(filter(None, (result.first_reject for result in own)), None),
                content=content,
            )
        )
    partitions = {file.index: file.partition for file in plan.files() if file.partition}
    described = Index(basis=basis, chunks=entries, partitions=partitions)
    yield json.dumps(described.model_dump()).encode() + b"\n"
    for index, own in by_chunk.items():
        for line in results.lines(results.CLASS_COUNTS, own, staging):
            yield _LINE % (index, b"classes", line.rstrip())
        if summarized := [result for result in own if result.summary]:
            yield _LINE % (index, b"summary", _summary(summarized, staging).rstrip())


def _without_schema(stats: Stats) -> Stats:
    of_schema = set(stats.schema_warnings)
    own = [warning for warning in stats.warnings if warning not in of_schema]
    return dataclasses.replace(stats, columns=None, warnings=own, schema_warnings=())


def _summary(own: Sequence[ChunkResult], staging: Folder) -> bytes:
    if len(own) == 1:
        return results.stored_summary(own[0], staging)
    total = Summary()
    for result in own:
        total.add(results.summary(result, staging))
    return total.to_bytes()


def after_index(version: Folder) -> Generator[Line, None, None]:
    with version.open(NAME) as file:
        file.readline()
        for line in file:
            start = _LINE_START.match(line)
            assert start, "the file has passed its checksum"
            kind: Any = start[2].decode()
            yield Line(int(start[1]), kind, line[start.end() : -2] + b"\n")
