"""Which rows and columns of a table ``--feature``, ``--drop`` and ``--where`` ask for."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from shardwright.core import fields
from shardwright.core.fields import ALL_OTHERS


@dataclasses.dataclass(frozen=True)
class Selection:
    feature: Sequence[str] = ()
    drop: Sequence[str] = ()
    where: Sequence[str] = ()

    @functools.cached_property
    def selectors(self) -> list[fields.Selector]:
        return [fields.parse_feature(text) for text in self.feature if text != ALL_OTHERS]

    @property
    def conditions(self) -> dict[str, list[str]]:
        """For each field of ``where``, the values of which a row must have one."""
        wanted: dict[str, list[str]] = {}
        for path, _, value in (text.partition("=") for text in self.where):
            wanted.setdefault(path.strip(), []).append(value.strip())
        return wanted

    def drops(self, path: str) -> bool:
        return any(fields.is_below(path, dropped) for dropped in self.drop)

    def takes(self, path: str) -> bool:
        """Whether a column is wanted although no ``feature`` names it."""
        return (not self.feature or ALL_OTHERS in self.feature) and not self.drops(path)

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
