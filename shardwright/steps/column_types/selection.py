"""Which columns of a table ``--feature`` and ``--drop`` ask for."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from shardwright.core import fields
from shardwright.core.fields import ALL_OTHERS


@dataclasses.dataclass(frozen=True)
class Selection:
    feature: Sequence[str] = ()
    drop: Sequence[str] = ()
    also: Sequence[str] = ()
    """Columns that are taken if they are there, although no ``feature`` may name them."""

    @functools.cached_property
    def selectors(self) -> list[fields.Selector]:
        return [fields.parse_feature(text) for text in self.feature if text != ALL_OTHERS]

    def drops(self, path: str) -> bool:
        return any(fields.is_below(path, dropped) for dropped in self.drop)

    def takes(self, path: str) -> bool:
        """Whether a column is wanted although no ``feature`` names it."""
        is_open = not self.feature or ALL_OTHERS in self.feature
        is_asked_for = path in self.also and all(each.name != path for each in self.selectors)
        return is_asked_for or (is_open and not self.drops(path))

    def wants(self, path: str, named: Iterable[str]) -> bool:
        """Whether it is taken, or is a field of one of the ``named`` documents."""
        below = (fields.is_below(path, parent) and not self.drops(path) for parent in named)
        return self.takes(path) or any(below)

    def stated_kinds(self, path: str) -> list[fields.Kind]:
        """The types to which some ``feature`` casts the column."""
        return [
            kind
            for _, named, kind in self.selectors
            if kind and (path == named or (fields.is_below(path, named) and not self.drops(path)))
        ]
