"""What the records of a build held of each feature. The manifest's features are their sum."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardwright.core.errors import ShardwrightError
from shardwright.core.example import FeatureType

_TYPES: dict[type, FeatureType] = {int: "int64", float: "float", bytes: "bytes", str: "bytes"}


@dataclasses.dataclass(frozen=True)
class Tally:
    type: FeatureType | None
    """None for as long as only empty lists were seen."""
    shape: tuple[int | None, ...]
    """``()`` for one value, ``(n,)`` for lists of one length, ``(None,)`` for any other lists."""
    present: int
    """How many records have the feature."""
    range: tuple[int | float, int | float] | None = None
    """The least and the greatest of the finite numbers. Those of an int64 stay exact."""


def add(total: dict[str, Tally], more: Mapping[str, Tally]) -> None:
    """Adds ``more`` to ``total``."""
    for name, tally in more.items():
        total[name] = _sum(name, total[name], tally) if name in total else tally


def of_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, Tally]:
    """For rows of plain Python values, as `example.encode` takes them."""
    names = sorted(set().union(*rows))
    return {name: _of_values(name, [row[name] for row in rows if name in row]) for name in names}


def _of_values(name: str, values: list[Any]) -> Tally:
    present, kinds = len(values), set(map(type, values))
    shape: tuple[int | None, ...] = ()
    if list in kinds:
        lists = [value if isinstance(value, list) else [value] for value in values]
        lengths = set(map(len, lists))
        shape = (lengths.pop() if len(lengths) == 1 else None,)
        values = [item for items in lists for item in items]
        kinds = set(map(type, values))
    kind = _one_type(name, (_TYPES[kind] for kind in kinds))
    numbers = [] if kind == "bytes" else list(filter(math.isfinite, values))
    return Tally(kind, shape, present, (min(numbers), max(numbers)) if numbers else None)


def _sum(name: str, one: Tally, other: Tally) -> Tally:
    shapes = {tally.shape for tally in (one, other) if tally.present} or {one.shape}
    ends = [*(one.range or ()), *(other.range or ())]
    return Tally(
        _one_type(name, (one.type, other.type)),
        shapes.pop() if len(shapes) == 1 else (None,),
        one.present + other.present,
        (min(ends), max(ends)) if ends else None,
    )


def _one_type(name: str, kinds: Iterable[FeatureType | None]) -> FeatureType | None:
    found = sorted({kind for kind in kinds if kind})
    if len(found) > 1:
        raise ShardwrightError(
            f"{name} is {' in some documents and '.join(found)} in others. "
            f"State its type: --feature {name}=PATH:TYPE."
        )
    return found[0] if found else None
