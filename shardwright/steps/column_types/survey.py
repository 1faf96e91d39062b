"""The type pass: reads the input and profiles each column, so that its type can be inferred."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np
import pyarrow.compute as pc

from shardwright.core import field_values, fields, strings
from shardwright.core.cells import Cells
from shardwright.core.chunk import Chunk
from shardwright.core.fields import Kind
from shardwright.sources import keys
from shardwright.sources.csv import spelling
from shardwright.sources.reader import NO_ROWS, Reader
from shardwright.sources.rows import MAX_COLUMNS, Rows, check_width
from shardwright.sources.source import explaining
from shardwright.steps.column_types.selection import Selection

# Up to here, float32 holds every whole number.
_EXACT_FLOATS = 2**24
_LONGEST_EXAMPLE = 40


@dataclasses.dataclass
class Profile:
    """What was seen in a column. It is the same however the input was cut."""

    kinds: set[Kind] = dataclasses.field(default_factory=set)
    is_list: bool = False
    notes: set[str] = dataclasses.field(default_factory=set)
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    """How many values fall into each category.

    ``values``: all. ``number``: numbers. ``ambiguous``: text such as 1,234. ``word``: other text.
    ``large``: numbers beyond 2**24. ``whole``: large integers. ``rounded``: large numbers that
    float32 would round.
    """
    examples: dict[str, str] = dataclasses.field(default_factory=dict)

    def add(self, other: Self) -> None:
        self.kinds |= other.kinds
        self.is_list |= other.is_list
        self.notes |= other.notes
        for name, count in other.counts.items():
            self.note(name, count, other.examples.get(name))

    def note(self, name: str, count: int, example: str | None = None) -> None:
        """Adds to a category's count. Keeps its least example, so that order does not matter."""
        self.counts[name] = self.count(name) + int(count)
        if example is not None:
            example = example[:_LONGEST_EXAMPLE]
            self.examples[name] = min(example, self.examples.get(name, example))

    def count(self, name: str) -> int:
        return self.counts.get(name, 0)


@dataclasses.dataclass
class Survey:
    """What the type pass found in some chunks. `merge` combines surveys."""

    chunks: set[int] = dataclasses.field(default_factory=set)
    rows: int = 0
    """How many rows ``--where`` keeps."""
    seen: dict[str, None] = dataclasses.field(default_factory=dict)
    """The paths of all columns, wanted or not. It stops growing once past `MAX_COLUMNS`."""
    profiles: dict[str, Profile] = dataclasses.field(default_factory=dict)
    """The profile of each column that may become a feature, by path."""

    def add(self, path: str, profile: Profile) -> None:
        if len(self.profiles) <= MAX_COLUMNS:  # One more than the limit is enough to refuse.
            self.profiles.setdefault(path, Profile()).add(profile)

    def see(self, paths: Iterable[str]) -> None:
        if len(self.seen) <= MAX_COLUMNS:
            self.seen.update(dict.fromkeys(paths))


def of_chunk(chunk: Chunk, reader: Reader, selection: Selection, target: str | None) -> Survey:
    survey = Survey({chunk.index})
    named = [*(selector.path for selector in selection.selectors), *filter(None, [target])]
    for batch in reader.read(chunk):
        if batch.rows is NO_ROWS or batch.is_last:
            continue
        rows: Rows = batch.rows
        kept = rows.within_limit & keys.matching(rows, selection.conditions)
        survey.rows += int(kept.sum())
        survey.see(rows.paths)
        every = kept.all()
        picked = [path for path in named if path not in rows.paths and len(rows.cells(path).rows)]
        for path in (*rows.paths, *picked):
            if _may_be_wanted(path, named, selection):
                cells = rows.cells(path)
                cells = cells if every else spelling.narrowed(cells.keep(kept))
                # A field that occurs only in documents which --where drops is not a column.
                if len(cells.rows) or every or not rows.are_documents:
                    survey.add(path, profile(cells))
        with explaining(batch.ids.path):
            check_width(len(survey.profiles))
    return survey


def _may_be_wanted(path: str, named: Iterable[str], selection: Selection) -> bool:
    if selection.takes(path):
        return True
    below = (fields.is_below(path, parent) and not selection.drops(path) for parent in named)
    return path in named or any(below)


def merge(surveys: Iterable[Survey]) -> Survey:
    total = Survey()
    for survey in surveys:
        total.chunks |= survey.chunks
        total.rows += survey.rows
        total.see(survey.seen)
        for path, found in survey.profiles.items():
            total.add(path, found)
    return total


def profile(cells: Cells) -> Profile:
    found = Profile(is_list=cells.sizes is not None and len(cells.rows) > 0, notes=set(cells.notes))
    if not len(cells.items):
        return found
    found.note("values", len(cells.items))
    if cells.kind:
        found.kinds.add(cells.kind)
    if cells.kind in ("int", "float"):
        _note_numbers(found, np.asarray(cells.items))
    elif cells.kind == "text" and cells.spelled is not None:
        numbers = strings.matches(cells.items, spelling.NUMBER)
        ambiguous = strings.matches(cells.items, spelling.AMBIGUOUS)
        found.note("number", numbers.sum())
        for name, chosen in ("ambiguous", ambiguous), ("word", ~numbers & ~ambiguous):
            found.note(name, chosen.sum(), pc.min(cells.spelled.filter(chosen)).as_py())
    elif cells.kind == "text":
        found.note("word", len(cells.items), pc.min(cells.items).as_py())
    elif not cells.kind:
        kinds = [(v, field_values.kind_of(v)) for v in cells.items if v is not None]
        found.kinds.update(kind for _, kind in kinds)
        _note_numbers(found, np.array([float(v) for v, kind in kinds if kind in ("int", "float")]))
        words = [value for value, _ in kinds if isinstance(value, str)]
        found.note("word", len(words), min(words, default=None))
    return found


def _note_numbers(found: Profile, numbers: np.ndarray) -> None:
    found.note("number", len(numbers))
    sizes = np.abs(numbers)
    if (is_large := sizes > _EXACT_FLOATS).any():
        large = numbers[is_large & (sizes < 2.0**63)]
        rounded = large[large.astype(np.float32) != large]
        found.note("large", len(large))
        found.note("whole", (large == np.floor(large)).sum())
        example = f"{rounded.min():.17g}" if len(rounded) else None
        found.note("rounded", len(rounded), example)
