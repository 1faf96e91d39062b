"""The keys by which ``--join`` and ``--exclude`` find a row. One id has one key in any format."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.core import conditions, field_values, strings
from shardwright.core.batch import Batch, Indexes
from shardwright.core.cells import Cells
from shardwright.core.fields import Unreadable
from shardwright.core.step import Result
from shardwright.sources import keys
from shardwright.sources.rows import Rows
from shardwright.steps.selecting import fates

_ID_FIELDS = (keys.DEFAULT_KEY, "id", "ID", "Id")
# An ObjectId or a UUID, also as the mongo shell and mongoexport write them.
_HEX_ID = r"(?:(?:ObjectI[dD]|UUID)\([\"']?)?([0-9a-fA-F]{24}|[0-9a-fA-F-]{36})(?:[\"']?\))?"
# Cells that spell a number, and are more likely a code: hex digits, or a version such as 1.10.
_CODE = r"\d+[eE]\d+|\d+\.\d*[1-9]\d*0"
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,3}0*)?)?(Z| UTC|[+-][\d:]+)?"


@dataclasses.dataclass(frozen=True)
class Key:
    """Which field holds the key, in the input or in a side file."""

    flag: str
    field: str | None
    """None for the id."""
    id: str | None = None
    """The column that ``--id`` names."""
    is_text: bool = False
    """Whether ``--feature`` says so. A cell is then just what it spells."""

    @property
    def named(self) -> str:
        """For the error that there is no such field."""
        return self.field or "(by default _id or id)"

    def fields(self, paths: Collection[str]) -> list[str]:
        """Those of ``paths`` that may hold the key, the likeliest first."""
        wanted = [self.field] if self.field else [*filter(None, [self.id]), *_ID_FIELDS]
        return [field for field in dict.fromkeys(wanted) if field in paths]

    def of(self, batch: Batch, result: Result) -> tuple[Indexes, pa.Array]:
        """As `of_field`. By default, a row has the first id that it has, or its picture's name."""
        rows, names = batch.rows, batch.ids.names
        if self.field:
            fates.seek(rows, self.flag, self.field, result)
            return of_field(rows, self.field, self.is_text)
        found = [of_field(rows, field, self.is_text) for field in self.fields(rows.paths)]
        if names:
            owners = np.flatnonzero([name is not None for name in names])
            found.append((owners, of_texts([str(names[at]) for at in owners.tolist()])))
        result.observed.sought[f"{self.flag} {self.named}"] = None if found else list(rows.paths)
        owners, texts = found[0] if found else (np.empty(0, np.int64), of_texts([]))
        for others, their_texts in found[1:]:
            is_new = ~np.isin(others, owners)
            owners = np.concatenate([owners, others[is_new]])
            texts = pa.concat_arrays([texts, their_texts.filter(is_new)])
        return owners, texts


def of_field(rows: Rows, path: str, is_text: bool = False) -> tuple[Indexes, pa.Array]:
    """The row of each key, and the keys. A row may have none, or many in a list."""
    cells = keys.as_written(rows.cells(path))
    found = of_cells(cells, is_text)
    wanted = (strings.uncut(found)[1] > 0) & (cells.owners < len(rows))
    return (cells.owners, found) if wanted.all() else (cells.owners[wanted], found.filter(wanted))


def of_cells(cells: Cells, is_text: bool = False) -> pa.Array:
    """The key of each item."""
    if cells.kind in (None, "binary"):
        return of_texts(list(map(_text, cells.values())))
    if is_text and cells.spelled is not None:
        return _normalized(cells.spelled)
    texts = keys.of_items(cells)
    if cells.spelled is not None and cells.kind != "int":
        texts = pc.if_else(strings.matches(cells.spelled, _CODE), cells.spelled, texts)
    return _normalized(texts)


def of_texts(texts: list[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    return _normalized(pa.array(encoded, pa.large_string()))


def _normalized(texts: pa.Array) -> pa.Array:
    """Without spaces around them, with hex ids in lower case, and with one spelling for a time."""
    texts = pc.utf8_trim_whitespace(texts)
    data, lengths = strings.uncut(texts)
    content = data.tobytes()  # The patterns are slow, and most columns have no use for them.
    if b":" in content and (is_time := strings.matches(texts, _TIME)).any():
        times = pa.array(map(_time, texts.filter(is_time).to_pylist()), texts.type)
        texts = pc.replace_with_mask(texts, pa.array(is_time), times)
    if lengths.max(initial=0) < 24 or content.islower():
        return texts
    bare = pc.ascii_lower(pc.replace_substring_regex(texts, f"^{_HEX_ID}$", r"\1"))
    return pc.if_else(strings.matches(texts, _HEX_ID), bare, texts)


def _time(text: str) -> str:
    """A day's first moment is spelled as the day."""
    found = conditions.milliseconds(text)
    return text if found is None else str(np.datetime64(found, "ms")).removesuffix("T00:00:00.000")


def _text(value: Any) -> str:
    """Some writers do not mark text as such. Other bytes count as their hex digits."""
    if isinstance(value, bytes) and (text := value.decode(errors="replace")).isprintable():
        return value.hex() if "\ufffd" in text else text
    return "" if isinstance(value, Unreadable) else field_values.key(value) or ""


def single(owners: Indexes, count: int) -> Indexes:
    """The indexes of those keys that are their row's only one."""
    return np.flatnonzero(np.bincount(owners, minlength=count)[owners] == 1)
