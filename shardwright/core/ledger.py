"""What each step writes down while it works, for Commit to audit.

These are data, which a runner discards with a failed bundle. Metrics would count a retry twice.
"""

import collections
import dataclasses
import json
import uuid
from collections.abc import Mapping
from typing import IO, Any

from shardwright.core.chunk import Piece, Place
from shardwright.core.stats import Tally
from shardwright.dataset import manifest
from shardwright.sources.coverage import Span
from shardwright.storage.folders import Folder
from shardwright.tfrecord.shard_writer import StagedShard

# A reason can quote a value of any size.
_LONGEST_REASON = 300
# The unit of a piece that is no part of the input, such as a shuffled shard.
NO_UNIT = -1
# A list that is staged like the others, but only added up. It can outgrow a message.
CLASS_COUNTS = "class-counts"
_MOST_LABELS_HELD = 200_000


@dataclasses.dataclass
class Entry:
    """One step's account of one piece of the input."""

    step: str
    piece: Piece
    taken: int = 0
    given: int = 0
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    features: dict[str, Tally] = dataclasses.field(default_factory=dict)
    """Kept by the step that makes the records."""
    columns: list[dict[str, Any]] | None = None
    """A table's schema. One entry of a run is enough to bring it to the manifest."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    spans: list[Span] = dataclasses.field(default_factory=list)
    shards: list[StagedShard] = dataclasses.field(default_factory=list)
    lists: dict[str, str] = dataclasses.field(default_factory=dict)
    """The staged file that holds this entry's lines of each list, such as the rejects."""
    first_reject: str | None = None
    fields: dict[str, bool] = dataclasses.field(default_factory=dict)
    """Some paths in documents that have no picture, and whether each is binary."""


class Ledger:
    """The entries of one step in one bundle. With a staging folder, it keeps the lists too."""

    def __init__(self, step: str, staging: Folder | None = None) -> None:
        self._step = step
        self._staging = staging
        self._entries: list[Entry] = []
        self._open: dict[str, IO[bytes]] = {}
        self._classes: dict[str, collections.Counter[Any]] = {}

    def entry(self, piece: Piece) -> Entry:
        """The entry to count in. A piece's elements arrive together, so it is mostly the last."""
        if not self._entries or self._entries[-1].piece != piece:
            self._close_lists()
            self._entries.append(Entry(self._step, piece))
        return self._entries[-1]

    def reject(self, place: Place, reason: str, id: Any = None, **more: Any) -> None:
        """Counts and lists something that will not become a record."""
        entry, reason = self.entry(place.piece), reason[:_LONGEST_REASON]
        entry.counts["rejected"] += 1
        if not entry.first_reject:
            entry.first_reject = f"{place.path}: {place.measure} {place.offset}: {reason}"
        self._list(manifest.REJECTS, place, {"id": id, **more, "reason": reason})

    def repair(self, place: Place, reason: str, id: Any = None, **more: Any) -> None:
        """Counts and lists something that was changed on its way into a record."""
        self.entry(place.piece).counts["repaired"] += 1
        self._list(manifest.REPAIRS, place, {"id": id, **more, "reason": reason})

    def count_classes(self, piece: Piece, split: str, counts: Mapping[Any, int]) -> None:
        """Adds to how often each label comes in a split. None, which is a gap, is no class."""
        self.entry(piece)
        held = self._classes.setdefault(split, collections.Counter())
        held.update(counts)
        if len(held) > _MOST_LABELS_HELD:
            self._stage_classes()

    def write(self, name: str, piece: Piece, line: Mapping[str, Any]) -> None:
        """Adds a line to a list."""
        entry = self.entry(piece)
        if self._staging is None:
            return
        if name not in self._open:
            entry.lists[name] = f"{uuid.uuid4().hex}.jsonl"
            self._open[name] = self._staging.create(entry.lists[name])
        self._open[name].write(json.dumps(line).encode() + b"\n")

    def close(self) -> list[Entry]:
        self._close_lists()
        return self._entries

    def _list(self, name: str, place: Place, details: dict[str, Any]) -> None:
        self.write(name, place.piece, {"file": place.path, place.measure: place.offset, **details})

    def _stage_classes(self) -> None:
        while self._classes:
            split, counts = self._classes.popitem()
            counts.pop(None, 0)
            piece = self._entries[-1].piece
            self.write(CLASS_COUNTS, piece, {"unit": piece.unit, "split": split, "counts": counts})

    def _close_lists(self) -> None:
        self._stage_classes()
        while self._open:
            self._open.popitem()[1].close()
