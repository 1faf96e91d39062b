"""``reuse.jsonl``, beside a version's manifest: what reuse needs that the manifest does not say.

Its first line is an `Index`, and the others are each chunk's counts of its classes and summaries
of its values. As in the manifest, the stored word for a chunk is ``unit``.
"""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pydantic

from shardwright.core.field_values import EXACT_DOUBLES
from shardwright.core.stats import FeatureStats, Stats
from shardwright.dataset import results
from shardwright.dataset.results import ChunkResult
from shardwright.dataset.staged_plan import StagedPlan
from shardwright.storage.folders import Folder

NAME = "reuse.jsonl"
# Such a line can be long, so the summary is copied in and out without being parsed.
_SUMMARY_START = re.compile(rb'\{"unit": (\d+), "summary": ')


class ChunkEntry(pydantic.BaseModel):
    files: list[int]
    """Indexes in the manifest's inputs."""
    made: int
    """How many records ``features`` describes."""
    features: dict[str, FeatureStats]
    warnings: list[str]
    left_out_columns: dict[str, str] = {}

    @pydantic.field_validator("features")
    @classmethod
    def _ranges_are_exact(cls, features: dict[str, FeatureStats]) -> dict[str, FeatureStats]:
        """Format 1 may hold an int64's range as floats. A rounded one is not reused."""
        for name, found in features.items():
            if found.type == "int64" and found.range:
                least, greatest = found.range
                if any(type(end) is float and abs(end) >= EXACT_DOUBLES for end in found.range):
                    raise ValueError(f"the range of {name} may have been rounded")
                features[name] = dataclasses.replace(found, range=(int(least), int(greatest)))
        return features


class Index(pydantic.BaseModel):
    basis: dict[str, Any]
    """See `reuse.basis`."""
    units: list[ChunkEntry]
    partitions: dict[int, str] = {}
    """`InputFile.partition` for each input that has one, by its index."""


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
    for chunk, _ in plan.chunks():
        stats = Stats.total(result.stats for result in by_chunk.get(chunk.index, ()))
        files = [span.file.index for span in chunk.spans]
        entries.append(
            ChunkEntry(
                files=files,
                made=stats.encoded,
                features=stats.features,
                warnings=stats.warnings,
                left_out_columns=stats.left_out_columns,
            )
        )
    partitions = {file.index: file.partition for file in plan.files() if file.partition}
    described = Index(basis=basis, units=entries, partitions=partitions)
    yield json.dumps(described.model_dump()).encode() + b"\n"
    for index, own in by_chunk.items():
        for line in results.lines(results.CLASS_COUNTS, own, staging):
            yield json.dumps({"unit": index, **json.loads(line)}).encode() + b"\n"
        for result in filter(lambda result: result.summary, own):
            content = results.stored_summary(result, staging).rstrip()
            yield b'{"unit": %d, "summary": %s}\n' % (index, content)


def class_counts(version: Folder) -> Iterator[bytes]:
    """The lines that have them."""
    return (line for line in _after_index(version) if not _SUMMARY_START.match(line))


def summaries(version: Folder) -> Iterator[tuple[int, bytes]]:
    """Each stored `Summary`, after the number of its chunk. A chunk may have none, or several."""
    for line in _after_index(version):
        if start := _SUMMARY_START.match(line):
            yield int(start[1]), line[start.end() :].removesuffix(b"}\n") + b"\n"


def _after_index(version: Folder) -> Iterator[bytes]:
    with version.open(NAME) as file:
        file.readline()
        yield from file
