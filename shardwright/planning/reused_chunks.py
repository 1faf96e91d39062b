"""Plans a night's chunks, and stages those of the last version as if they had just been written."""

import collections
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from shardwright.core.chunk import Chunk, ChunkId, InputFile, Span
from shardwright.core.stats import Stats
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.dataset.results import ChunkResult, Recorder
from shardwright.dataset.staged_plan import PlannedChunk
from shardwright.dataset.statistics import stored
from shardwright.dataset.statistics.summary import Summary
from shardwright.planning import chunking, reuse, reuse_index
from shardwright.storage.folders import Folder
from shardwright.tfrecord.shard_writer import StagedIndex, StagedShard


class LastVersion(NamedTuple):
    """The newest version. After a rollback it is not the current one, but has all its classes."""

    manifest: Manifest
    reuse: reuse_index.Index | None
    folder: Folder


def plan(
    decided: reuse.Plan,
    last: LastVersion | None,
    files: Sequence[InputFile],
    shard_size: int,
    workers: int,
    staging: Folder,
) -> list[PlannedChunk]:
    """All chunks in input order. No new one reaches across a reused one."""
    planned: list[PlannedChunk] = []
    stager, start = _Stager(last, staging) if last else None, 0
    for first in [*sorted(decided.reused), len(files)]:
        for chunk in chunking.plan(files[start:first], shard_size, workers):
            planned.append(PlannedChunk(dataclasses.replace(chunk, index=len(planned))))
        if stager and (group := decided.reused.get(first)):
            start = first + len(group.files)
            same = dict(zip(group.files, files[first:start], strict=True))
            planned += stager.stage(group, same, len(planned))
    if stager and decided.reused:
        stager.stage_summaries()
        staging.copy_in(stager.copies)
    return planned


class _Stager:
    def __init__(self, last: LastVersion, staging: Folder) -> None:
        self._last, self._staging = last, staging
        self.copies: dict[str, str] = {}
        """For each file's name in the staging folder: its path in the last version."""
        self._results: dict[int, list[ChunkResult]] = {}
        """Tonight's, by their chunk's number in the last version. Equal files give several."""
        self._shards: dict[int | None, list[tuple[str, Shard]]] = collections.defaultdict(list)
        for split, content in last.manifest.splits.items():
            for shard in content.shards:
                self._shards[shard.unit].append((split, shard))

    def stage(
        self, group: reuse.Group, same: dict[int, InputFile], first_index: int
    ) -> Iterator[PlannedChunk]:
        """``same`` has tonight's file for each of the group's, by its index in the last version."""
        old, index = self._last.manifest, self._last.reuse
        assert index, "nothing is reused without it"
        by_path = {old.inputs[at].path: file for at, file in same.items()}
        for number, chunk in enumerate(group.chunks, first_index):
            entry, unit = index.units[chunk], old.units[chunk]
            recorder = Recorder(ChunkId(number), self._staging)
            counts = collections.Counter(unit.statistics)
            recorder.result.stats = Stats(
                read=counts.pop("documents"),
                counts=counts,
                encoded=entry.made,
                features=entry.features,
                columns=old.columns_read,
                warnings=entry.warnings,
                left_out_columns=entry.left_out_columns,
            )
            for read in unit.inputs:
                digest = int(read.digest, 16)
                recorder.add_span(Span(by_path[read.path], read.start, read.stop, digest=digest))
            recorder.result.shards = [self._shard(number, *each) for each in self._shards[chunk]]
            for line in self._class_counts.of(chunk):
                recorder.count_classes(line["split"], line["counts"])
            if number == first_index:  # The lists name files, and not chunks.
                self._copy_lists(by_path, recorder)
            spans = tuple(Span.whole(same[at]) for at in entry.files)
            result = recorder.close()
            self._results.setdefault(chunk, []).append(result)
            yield PlannedChunk(Chunk(number, spans), result)

    def stage_summaries(self) -> None:
        """Gives each result its summary. Where that is missing or damaged, its shards are read."""
        old, _, folder = self._last
        for chunk, lines in itertools.groupby(reuse_index.summaries(folder), lambda line: line[0]):
            if chunk in self._results:
                summary = Summary()
                for _, content in lines:
                    summary.add(Summary.from_bytes(content) or Summary())
                self._stage_summary(chunk, summary)
        for chunk, (result, *_) in self._results.items():
            if result.shards and not result.summary:
                summary = stored.of_shards(folder, self._shards[chunk], old.compression)
                self._stage_summary(chunk, summary)

    def _stage_summary(self, chunk: int, summary: Summary) -> None:
        """Only if it is of all the chunk's records."""
        if sum(summary.records.values()) == sum(shard.records for _, shard in self._shards[chunk]):
            self._staging.write(name := f"{chunk}.summary", summary.to_bytes())
            for result in self._results[chunk]:
                result.summary = name

    def _shard(self, chunk: int, split: str, shard: Shard) -> StagedShard:
        assert shard.index, "no shard is reused without one"
        name, index_name = f"{chunk}-{shard.name}", f"{chunk}-{shard.index.name}"
        self.copies[name] = self._last.folder.path(shard.name)
        self.copies[index_name] = self._last.folder.path(shard.index.name)
        index = StagedIndex(index_name, shard.index.bytes, shard.index.checksum)
        fingerprint = int(shard.fingerprint, 16)
        return StagedShard(
            name, split, shard.records, shard.bytes, shard.checksum, fingerprint, index
        )

    def _copy_lists(self, by_path: dict[str, InputFile], recorder: Recorder) -> None:
        for name, lines in self._lists.items():
            for old, new in itertools.chain.from_iterable(
                itertools.starmap(_moves, by_path.items())
            ):
                for line in lines.of(old):
                    recorder.write(name, {**line, "file": new})

    @functools.cached_property
    def _lists(self) -> dict[str, "_Lines"]:
        found = {}
        for name in (name for name, length in self._last.manifest.lists.items() if length):
            with self._last.folder.open(name) as file:
                found[name] = _Lines(file, "file")
        return found

    @functools.cached_property
    def _class_counts(self) -> "_Lines":
        return _Lines(reuse_index.class_counts(self._last.folder), "unit")


def _moves(old: str, file: InputFile) -> Iterator[tuple[str, str]]:
    """Each path under which an input's rows were listed when it was at ``old``, and tonight's."""
    yield old, file.path
    if file.members and (folder := file.members.folder) is not None:
        before = old.removesuffix(file.path.removeprefix(folder))
        paths = ((f"{before}/{each.name}", f"{folder}/{each.name}") for each in file.members)
        yield from (pair for pair in paths if pair[0] != old)


class _Lines:
    """The lines of a list, by the value of one field. They are held unparsed, which is compact."""

    def __init__(self, lines: Iterable[bytes], field: str) -> None:
        self._lines: dict[Any, list[bytes]] = collections.defaultdict(list)
        for line in lines:
            self._lines[json.loads(line)[field]].append(line)

    def of(self, value: Any) -> Iterator[dict[str, Any]]:
        return map(json.loads, self._lines.get(value, ()))
