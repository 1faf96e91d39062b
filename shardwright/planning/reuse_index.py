"""Brings the units of the last version into a new run, as if they had just been converted.

``reuse.jsonl``, beside a version's manifest, keeps what the manifest does not say of each unit.
Its first line is a `Notes`, and the others are the units' counts of their classes.
"""

import collections
import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pydantic

from shardwright.core import stats
from shardwright.core.chunk import Piece
from shardwright.core.field_values import EXACT_DOUBLES
from shardwright.core.ledger import CLASS_COUNTS, NO_UNIT, Entry, Ledger
from shardwright.core.stats import Tally
from shardwright.dataset import description
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.runs import CARRIED, Run
from shardwright.planning import reuse
from shardwright.sources.coverage import Span
from shardwright.storage.folders import Folder
from shardwright.tfrecord.shard_writer import StagedShard

NAME = "reuse.jsonl"


class UnitNotes(pydantic.BaseModel):
    files: list[int]
    """Indexes in the manifest's inputs."""
    made: int
    features: dict[str, Tally]
    warnings: list[str]

    @pydantic.field_validator("features")
    @classmethod
    def _ranges_are_exact(cls, features: dict[str, Tally]) -> dict[str, Tally]:
        """Format 1 may hold an int64's range as floats. A rounded one is not reused."""
        for name, tally in features.items():
            if tally.type == "int64" and tally.range:
                least, greatest = tally.range
                if any(type(end) is float and abs(end) >= EXACT_DOUBLES for end in tally.range):
                    raise ValueError(f"the range of {name} may have been rounded")
                features[name] = dataclasses.replace(tally, range=(int(least), int(greatest)))
        return features


class Notes(pydantic.BaseModel):
    basis: dict[str, Any]
    units: list[UnitNotes]


def read_notes(version: Folder) -> Notes | None:
    """None if they are missing or damaged, which only costs a full build."""
    try:
        with version.open(NAME) as file:
            return Notes.model_validate(json.loads(file.readline()))
    except (FileNotFoundError, ValueError):
        return None


def lines(
    run: Run,
    entries: Sequence[Entry],
    basis: dict[str, Any],
    carried: Mapping[int, list[int]],
    staging: Folder,
) -> Iterator[bytes]:
    """The content of ``reuse.jsonl``. ``carried`` has the files of each unit that was not read."""
    numbers = {file.path: index for index, file in enumerate(run.files)}
    files = {unit.index: [numbers[part.file.path] for part in unit.parts] for unit in run.units}
    units = {
        unit: UnitNotes(files=own, made=0, features={}, warnings=[])
        for unit, own in sorted({**files, **carried}.items())
    }
    reusable = (
        [] if reuse.obstacle(run.settings) else [e for e in entries if e.piece.unit != NO_UNIT]
    )
    for entry in sorted(reusable, key=lambda entry: entry.piece):
        notes = units[entry.piece.unit]
        stats.add(notes.features, entry.features)
        notes.made += entry.given if entry.features else 0
        notes.warnings += [line for line in entry.warnings if line not in notes.warnings]
    yield json.dumps(Notes(basis=basis, units=[*units.values()]).model_dump()).encode() + b"\n"
    dense = {unit: index for index, unit in enumerate(units)}
    for line in map(json.loads, description.staged_lines(CLASS_COUNTS, reusable, staging)):
        yield json.dumps({**line, "unit": dense[line["unit"]]}).encode() + b"\n"


def carry(
    plan: reuse.Plan,
    old: Manifest,
    notes: Notes | None,
    source: Folder,
    run: Run,
    staging: Folder,
) -> tuple[list[Entry], dict[int, list[int]]]:
    """Stages the shards and lists of the carried units. Gives their entries, and their files."""
    if not (plan.carried and notes):
        return [], {}
    ledger, files, copies = Ledger(CARRIED, staging), {}, {}
    shards = collections.defaultdict(list)
    for split, content in old.splits.items():
        for shard in content.shards:
            shards[shard.unit].append((split, shard))
    lists = {name: _Lines(source, name, "file") for name, count in old.lists.items() if count}
    class_counts = _Lines(source, NAME, "unit", skip=1)

    for first, group in plan.carried.items():
        shift = first - group.files.start
        paths = {old.inputs[index].path: run.files[index + shift].path for index in group.files}
        for unit in group.units:
            piece, own = Piece(reuse.number(first, unit - group.units.start), 0), notes.units[unit]
            files[piece.unit] = [index + shift for index in own.files]
            entry = ledger.entry(piece)
            entry.counts.update(old.units[unit].statistics)
            entry.given, entry.features, entry.warnings = own.made, own.features, own.warnings
            entry.columns = old.columns if len(files) == 1 else None
            for part in old.units[unit].inputs:
                entry.spans.append(
                    Span(paths[part.path], part.start, part.stop, int(part.digest, 16))
                )
            for split, shard in shards[unit]:
                name = f"{piece.unit}-{shard.name}"
                copies[name] = source.path(shard.name)
                facts = shard.records, shard.bytes, shard.checksum, int(shard.fingerprint, 16)
                entry.shards.append(StagedShard(name, split, *facts))
            for line in class_counts.of(unit):
                ledger.count_classes(piece, line["split"], line["counts"])
            for name, listed in lists.items() if unit == group.units.start else ():
                for before, after in paths.items():
                    for line in listed.of(before):
                        ledger.write(name, piece, {**line, "file": after})
    staging.copy_in(copies)
    return ledger.close(), files


class _Lines:
    """The lines of a list, by the value of one field. They are held unparsed, which is compact."""

    def __init__(self, folder: Folder, name: str, field: str, skip: int = 0) -> None:
        self._lines: dict[Any, list[bytes]] = collections.defaultdict(list)
        with folder.open(name) as file:
            for number, line in enumerate(file):
                if number >= skip:
                    self._lines[json.loads(line)[field]].append(line)

    def of(self, value: Any) -> Iterator[dict[str, Any]]:
        return map(json.loads, self._lines[value])
