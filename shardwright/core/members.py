"""The small files that one input is made of: those in an archive, or some of those in a folder.

An object for each of a million files would take gigabytes, and a minute to plan. So they are kept
as pages of JSON, and only the worker that reads a page parses it.

The input's content is its members, laid end to end. Spans count the bytes of that.
"""

import bisect
import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

_MEMBERS_A_PAGE = 256


class Member(NamedTuple):
    name: str
    """Its relative path."""
    size: int
    """At least 1, so that every member has an offset of its own."""
    place: Any = None
    """Where and how an archive stores it. For a file in a bucket, its revision."""


class Page(NamedTuple):
    offset: int
    row: int
    """The offset and the number of its first member."""
    length: int
    text: str


class FolderLevels(NamedTuple):
    """Which folder in a member's name says what. The top folders are at level 0."""

    split: int | None = None
    classes: Mapping[str, int] = {}
    """The level of the class folders in each split's folder or, without splits, in ``""``."""


@dataclasses.dataclass(frozen=True)
class Members:
    size: int
    """Of them all, whichever pages are here."""
    pages: Sequence[Page] = dataclasses.field(compare=False, repr=False)
    folder: str | None = None
    """What the names are relative to. None inside an archive."""
    levels: FolderLevels = dataclasses.field(default=FolderLevels(), compare=False)

    @classmethod
    def of(cls, members: Sequence[tuple[Any, ...]], folder: str | None) -> Self:
        pages, offset = [], 0
        for first in range(0, len(members), _MEMBERS_A_PAGE):
            own = members[first : first + _MEMBERS_A_PAGE]
            pages.append(Page(offset, first + 1, len(own), json.dumps(own, separators=(",", ":"))))
            offset += sum(member[1] for member in own)
        return cls(offset, pages, folder)

    @property
    def count(self) -> int:
        return sum(page.length for page in self.pages)

    def __iter__(self) -> Iterator[Member]:
        return (member for _, _, member in self.placed(0, self.size))

    def placed(self, start: int, stop: int) -> Iterator[tuple[int, int, Member]]:
        """The offset and the number of each member that starts in ``[start, stop)``, and itself."""
        for offset, first, _, text in self.within(start, stop).pages:
            for row, member in enumerate(itertools.starmap(Member, json.loads(text)), first):
                if start <= offset < stop:
                    yield offset, row, member
                offset += member.size

    def within(self, start: int, stop: int) -> Self:
        """With only the pages that ``[start, stop)`` needs."""
        first = bisect.bisect_right(self.pages, start, key=lambda page: page.offset)
        last = bisect.bisect_left(self.pages, stop, key=lambda page: page.offset)
        return dataclasses.replace(self, pages=self.pages[max(0, first - 1) : last])

    def with_pages_of(self, parts: Iterable[Self]) -> Self:
        """Undoes `within`."""
        pages = sorted({page for part in parts for page in part.pages})
        return dataclasses.replace(self, pages=pages)

    def to_json(self) -> list[Any]:
        return list(vars(self).values())

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        size, pages, folder, levels = values
        return cls(size, list(itertools.starmap(Page, pages)), folder, FolderLevels(*levels))
