"""The sketches of some records, by split and feature. Summaries add up in any order."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, Self

from shardwright.core import checksums
from shardwright.dataset.statistics.numbers import Numbers
from shardwright.dataset.statistics.texts import Texts

# The histograms of a split share this many buckets, so that a wide table's summary stays small.
_BUCKETS = 2**18
_LEAST_ROOM, _MOST_ROOM = 128, 2048
# The stored form is one line of JSON. It starts with the checksum of the rest.
_START = b'{"checksum":"%s",'
_START_BYTES = len(_START % bytes(32))


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureSummary:
    present: int = 0
    """How many records have the feature."""
    items: int = 0
    """How many values they have. Only for lists is that another number."""
    numbers: Numbers | None = None
    texts: Texts | None = None
    is_binary: bool = False
    """Whether some value is not UTF-8. There are then no ``texts``."""

    @property
    def non_finite(self) -> int:
        """How many of the items are NaN or infinite."""
        if self.texts or self.is_binary:
            return 0
        return self.items - (self.numbers.count if self.numbers else 0)

    def plus(self, other: Self, room: int) -> Self:
        numbers, texts = self.numbers or other.numbers, self.texts or other.texts
        if self.numbers and other.numbers:
            numbers = self.numbers.plus(other.numbers, room)
        if is_binary := self.is_binary or other.is_binary:
            texts = None
        elif self.texts and other.texts:
            texts = self.texts.plus(other.texts)
        present, items = self.present + other.present, self.items + other.items
        return type(self)(present, items, numbers and numbers.within(room), texts, is_binary)

    def to_json(self) -> dict[str, Any]:
        sketches = {"numbers": self.numbers, "texts": self.texts}
        return vars(self) | {name: each and each.to_json() for name, each in sketches.items()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        numbers = content["numbers"] and Numbers.from_json(content["numbers"])
        texts = content["texts"] and Texts.from_json(content["texts"])
        return cls(content["present"], content["items"], numbers, texts, content["is_binary"])


NOTHING = FeatureSummary()


@dataclasses.dataclass(eq=False)
class SplitSummary:
    records: int = 0
    features: dict[str, FeatureSummary] = dataclasses.field(default_factory=dict)
    """Those that some record has."""

    def add(self, other: Self) -> None:
        self.records += other.records
        names = self.features | other.features
        room = room_for(len(names))
        for name in names:
            ours, theirs = self.features.get(name, NOTHING), other.features.get(name, NOTHING)
            self.features[name] = ours.plus(theirs, room)

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            total.add(part)
        return total


@dataclasses.dataclass(eq=False)
class Summary:
    splits: dict[str, SplitSummary] = dataclasses.field(default_factory=dict)
    """Those that have records."""

    def add(self, other: Self) -> None:
        for name, split in other.splits.items():
            self.splits.setdefault(name, SplitSummary()).add(split)

    @property
    def records(self) -> dict[str, int]:
        return {name: split.records for name, split in self.splits.items()}

    def to_bytes(self) -> bytes:
        splits = {
            name: {
                "records": split.records,
                "features": {name: each.to_json() for name, each in split.features.items()},
            }
            for name, split in self.splits.items()
        }
        text = json.dumps({"splits": splits}, sort_keys=True, separators=(",", ":"))
        rest = text[1:].encode() + b"\n"
        return _start_for(rest) + rest

    @classmethod
    def from_bytes(cls, content: bytes) -> Self | None:
        """None if it is damaged."""
        if not is_intact(content):
            return None
        summary = cls()
        for name, split in json.loads(content)["splits"].items():
            features = {n: FeatureSummary.from_json(each) for n, each in split["features"].items()}
            summary.splits[name] = SplitSummary(split["records"], features)
        return summary


def room_for(features: int) -> int:
    """How many buckets each histogram may have, in a split of this many features."""
    return min(_MOST_ROOM, max(_LEAST_ROOM, _BUCKETS // max(1, features)))


def is_intact(content: bytes) -> bool:
    """Whether this is what `Summary.to_bytes` gave."""
    return content[:_START_BYTES] == _start_for(content[_START_BYTES:])


def _start_for(rest: bytes) -> bytes:
    return _START % checksums.Checksum(rest).hexdigest().encode()
