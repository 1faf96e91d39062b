"""The counts that travel with each batch, and add up to those of the manifest.

They are data, which a runner discards with a failed bundle. Beam's metrics would count a retry
twice.
"""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

from shardwright.core import fields
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.example import FeatureType

# An input that has gone wrong can have a new column to warn of in every row.
_MOST_WARNINGS = 50
# So that the same warning about each of many files leaves room for others.
_MOST_OF_A_KIND = 10
_MOST_LEFT_OUT = 10_000
_MOST_FIELDS = 1000


@dataclasses.dataclass(frozen=True)
class FeatureStats:
    """What some records hold of one feature."""

    type: FeatureType | None
    """None for as long as only empty lists were seen."""
    shape: tuple[int | None, ...]
    """``()`` for one value, ``(n,)`` for lists of one length, ``(None,)`` for any other lists."""
    present: int
    """How many records have the feature."""
    range: tuple[int | float, int | float] | None = None
    """The least and the greatest of the finite numbers. Those of an int64 stay exact."""


@dataclasses.dataclass
class Stats:
    read: int = 0
    added: int = 0
    """How many more rows there are because a step made several of one."""
    dropped: int = 0
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """The manifest's statistics: the dropped rows by their reason, repairs and the like."""
    encoded: int = 0
    """How many records ``features`` describes."""
    features: dict[str, FeatureStats] = dataclasses.field(default_factory=dict)
    columns: list[dict[str, Any]] | None = None
    """The schema by which a table was read."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    schema_warnings: Sequence[str] = ()
    """Those of the ``warnings`` that are about the whole input, and not about these rows."""
    left_out_columns: dict[str, str] = dataclasses.field(default_factory=dict)
    """The columns of the input that become no feature, each with the reason."""
    hint: str | None = None
    """Why there may be no record at all. The error puts "none of 80 documents" before it."""
    sought: dict[str, list[str] | None] = dataclasses.field(default_factory=dict)
    """By a flag and its field, such as ``--where price``: None once some row has had that field,
    and until then the fields that were there instead."""
    doubts: dict[str, bool] = dataclasses.field(default_factory=dict)
    """Errors in the options that any one row can refute, and whether each still stands."""

    @property
    def rows(self) -> int:
        """How many rows there must be."""
        return self.read + self.added - self.dropped

    def add(self, other: Self) -> None:
        self.read += other.read
        self.added += other.added
        self.dropped += other.dropped
        self.encoded += other.encoded
        for name, count in other.counts.items():
            self.counts[name] += count
        for name, more in other.features.items():
            known = self.features.get(name)
            self.features[name] = _sum(name, known, more) if known else more
        self.columns = self.columns or other.columns
        self.schema_warnings = self.schema_warnings or other.schema_warnings
        self.hint = self.hint or other.hint
        for option, others in other.sought.items():
            before = self.sought.get(option, [])
            if before is None or others is None:
                self.sought[option] = None
            else:
                self.sought[option] = sorted({*before, *others})[:_MOST_FIELDS]
        for doubt, stands in other.doubts.items():
            self.doubts[doubt] = stands and self.doubts.get(doubt, True)
        for warning in other.warnings:
            if len(self.warnings) < _MOST_WARNINGS and warning not in self.warnings:
                cause = warning.split(": ", 1)[-1]
                if sum(known.endswith(cause) for known in self.warnings) < _MOST_OF_A_KIND:
                    self.warnings.append(warning)
        if len(self.left_out_columns) < _MOST_LEFT_OUT:
            self.left_out_columns |= other.left_out_columns

    def check_options(self) -> None:
        """Raises if an option fits no row. These must be the counts of the whole input."""
        for option, others in self.sought.items():
            if others is not None:
                flag, _, path = option.partition(" ")
                raise fields.unknown(flag, path, others)
        if doubt := next((doubt for doubt, stands in self.doubts.items() if stands), None):
            raise UsageError(doubt)

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            total.add(part)
        return total


def _sum(name: str, one: FeatureStats, other: FeatureStats) -> FeatureStats:
    shapes = {each.shape for each in (one, other) if each.present} or {one.shape}
    ends = [*(one.range or ()), *(other.range or ())]
    return FeatureStats(
        one_type(name, (one.type, other.type)),
        shapes.pop() if len(shapes) == 1 else (None,),
        one.present + other.present,
        (min(ends), max(ends)) if ends else None,
    )


def one_type(name: str, kinds: Iterable[FeatureType | None]) -> FeatureType | None:
    found = sorted({kind for kind in kinds if kind})
    if len(found) > 1:
        raise ShardwrightError(
            f"{name} is {' in some rows and '.join(found)} in others. "
            f"Give it one type: with --feature {name}=PATH:TYPE, or in a step of your own."
        )
    return found[0] if found else None
