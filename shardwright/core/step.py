"""Applies a step to a batch. This is the one place where rows are dropped, added and counted."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from shardwright.core import batch as batches
from shardwright.core.batch import Batch, Indexes, Note, RowIds
from shardwright.core.errors import CountError, naming
from shardwright.core.stats import Stats

# A reason can quote a value of any size.
_LONGEST_REASON = 300
# The statistic "filtered: odd category" also counts toward "filtered".
REASON_MARK = ": "
FILTERED = f"filtered{REASON_MARK}"
EXCLUDED, BY_WHERE = f"{FILTERED}--exclude", f"{FILTERED}--where"


class Remark(NamedTuple):
    """Why a row was rejected or repaired."""

    row: int
    reason: str
    details: Mapping[str, Any] = {}


@dataclasses.dataclass
class Result:
    """What a step made of a batch. It must give the fate of every row.

    Rows are named by their indexes in the batch or, with ``children``, among all the children.
    """

    rows: Any
    """The rows that are kept, in their order."""
    children: Sequence[int] | None = None
    """For each row of the batch: how many rows it stands for, dropped ones too. At least one."""
    rejects: list[Remark] = dataclasses.field(default_factory=list)
    left_out: dict[str, Sequence[int] | Indexes] = dataclasses.field(default_factory=dict)
    """Rows that are dropped through no fault of theirs, by the statistic that counts them."""
    repairs: list[Remark] = dataclasses.field(default_factory=list)
    observed: Stats = dataclasses.field(default_factory=Stats)
    """Whatever else the manifest should say, such as warnings."""
    keys: Sequence[str | None] | None = None
    names: Sequence[int | str | None] | None = None
    splits: Sequence[str | None] | None = None
    """New `RowIds.keys`, `RowIds.names` and `RowIds.splits`, for each row of the batch."""
    joined: Sequence[str] = ()
    pictures: Sequence[Any] | None = None
    """New `RowIds.pictures`, for each row that is kept."""

    def leave_out(self, row: int, statistic: str) -> None:
        """Adds to a list in `left_out`."""
        cast(list[int], self.left_out.setdefault(statistic, [])).append(row)


Step = Callable[[Batch], Result]


def apply(step: Step, batch: Batch, name: str) -> Batch:
    """The batch after the step. Raises if a row has no fate, or two. ``name`` is for messages."""
    batches.check(batch, name)
    if not len(batch.rows):
        return dataclasses.replace(batch, rows=[])
    with naming(batch.ids.path):
        result, ids = step(batch), batch.ids
    if result.keys or result.names or result.splits or result.joined:
        new = {name: getattr(result, name) for name in ("keys", "names", "splits", "joined")}
        ids = dataclasses.replace(ids, **{name: items for name, items in new.items() if items})
    if result.children is not None:
        ids = _expanded(ids, result.children, name)
    notes = (
        *batch.notes,
        *_notes("rejected", result.rejects, ids),
        *_notes("repaired", result.repairs, ids),
    )
    stats = _counted(batch, result, len(ids.positions))
    if dropped := stats.dropped - batch.stats.dropped:
        kept = np.ones(len(ids.positions), bool)
        for rows in [reject.row for reject in result.rejects], *result.left_out.values():
            kept[np.asarray(rows, np.int64)] = False
        ids = ids.take(np.flatnonzero(kept))
    if not len(result.rows) == len(ids.positions) == stats.rows:
        raise CountError.because(
            f"of {stats.rows + dropped:,} rows from {ids.path}, {name} kept {len(result.rows):,} "
            f"and gave a reason for dropping {dropped:,}"
        )
    if result.pictures is not None:
        ids = dataclasses.replace(ids, pictures=result.pictures)
    return Batch(batch.id, batch.number, result.rows, ids, stats, batch.span, notes, batch.is_last)


def apply_all(steps: Iterable[Step], batch: Batch, name: str) -> Batch:
    for step in steps:
        batch = apply(step, batch, name)
    return batch


def counted_as_read(batch: Batch, unreadable: Iterable[tuple[int, str]] = ()) -> Batch:
    """Starts the counts of a new batch. ``unreadable`` has each bad row's position and fault."""
    notes = tuple(_note("rejected", position, reason, {}) for position, reason in unreadable)
    stats = Stats(read=len(batch.ids.positions) + len(notes), dropped=len(notes))
    if notes:
        stats.counts["rejected"] = len(notes)
    stats.add(batch.stats)
    return dataclasses.replace(batch, stats=stats, notes=notes)


def _expanded(ids: RowIds, children: Sequence[int], name: str) -> RowIds:
    if len(children) != len(ids.positions) or min(children) < 1:
        raise CountError.because(f"{name} did not say what became of each row from {ids.path}")
    ids = ids.take(np.repeat(np.arange(len(children)), children))
    numbers = np.arange(len(ids.positions)) - np.searchsorted(ids.positions, ids.positions)
    return dataclasses.replace(ids, children=numbers)


def _counted(batch: Batch, result: Result, expanded: int) -> Stats:
    stats = Stats.total([batch.stats, result.observed])
    stats.added += expanded - len(batch.rows)
    stats.dropped += len(result.rejects)
    for statistic, remarks in ("rejected", result.rejects), ("repaired", result.repairs):
        if remarks:
            stats.counts[statistic] += len(remarks)
    for statistic, rows in result.left_out.items():
        stats.dropped += len(rows)
        for name in {statistic, statistic.partition(REASON_MARK)[0]}:
            stats.counts[name] += len(rows)
    return stats


def _notes(statistic: str, remarks: Sequence[Remark], ids: RowIds) -> Iterable[Note]:
    for row, reason, details in remarks:
        named = {"id": ids.names[row] if ids.names else None, **details}
        yield _note(statistic, int(ids.positions[row]), reason, named)


def _note(statistic: str, position: int, reason: str, details: Mapping[str, Any]) -> Note:
    return Note(statistic, position, {"id": None, **details, "reason": reason[:_LONGEST_REASON]})
