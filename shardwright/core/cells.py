"""Some rows of a table, column by column. Every file format is read into these."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, Self

import numpy as np
import pyarrow as pa
from bson.datetime_ms import DatetimeMS
from numpy.typing import NDArray

from shardwright.core import field_values
from shardwright.core.fields import Kind
from shardwright.core.strings import Indexes

Mask = NDArray[np.bool_]
# Documents that use their values as keys have no end of columns.
MAX_COLUMNS = 10_000
ARROW_TYPES: dict[Kind, pa.DataType] = {
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "date": pa.timestamp("ms"),
    "text": pa.large_string(),
    "binary": pa.large_binary(),
}
_KINDS = {type: kind for kind, type in ARROW_TYPES.items()}


class TableError(Exception):
    """A file cannot be read on. Whoever opened it adds its name."""


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TableError(
            f"there are more columns than the limit of {MAX_COLUMNS:,}. "
            "If documents use values as keys, leave those out with --drop."
        )


@dataclasses.dataclass(frozen=True)
class Cells:
    """The values of one column. A gap takes no room."""

    rows: Indexes
    """The rows that have a value, rising."""
    items: Any
    """An array of one of `ARROW_TYPES`, or a list of `field_values.plain` values."""
    sizes: Indexes | None = None
    """For lists: how many of the items each row has. An item that is None is a hole."""
    spelled: pa.Array | None = None
    """In a format without types: the text from which each item was read."""
    notes: frozenset[str] = frozenset()
    """What the user should know of how the column was read."""

    @property
    def kind(self) -> Kind | None:
        """The type of all items, if they are an array."""
        return None if isinstance(self.items, list) else _KINDS.get(self.items.type)

    @property
    def owners(self) -> Indexes:
        """The row of each item."""
        return self.rows if self.sizes is None else np.repeat(self.rows, self.sizes)

    def values(self) -> list[Any]:
        """The items as `field_values.plain` values."""
        if isinstance(self.items, list):
            return self.items
        if self.kind == "date":
            return list(map(DatetimeMS, self.items.view(pa.int64()).to_pylist()))
        return list(map(field_values.plain, self.items.to_pylist()))

    def keep(self, wanted: Mask) -> Self:
        """Without the values of the other rows. The rows keep their numbers."""
        if wanted.all() or (kept := wanted[self.rows]).all():
            return self
        chosen = np.flatnonzero(wanted[self.owners])
        listed = isinstance(self.items, list)
        return dataclasses.replace(
            self,
            rows=self.rows[kept],
            items=[self.items[at] for at in chosen] if listed else self.items.take(chosen),
            sizes=None if self.sizes is None else self.sizes[kept],
            spelled=None if self.spelled is None else self.spelled.take(chosen),
        )


NO_CELLS = Cells(np.empty(0, np.int64), [])


@dataclasses.dataclass
class Rows:
    positions: Indexes
    """Each row's number or offset in its file."""
    paths: Collection[str]
    """The columns that these rows have."""
    cells: Callable[[str], Cells]
    """Reads a column. A path that leads nowhere has no values."""
    broken: list[tuple[int, str]] = dataclasses.field(default_factory=list)
    """The position and the fault of each row in between that could not be read."""
    documents: list[dict[str, Any]] | None = None
    """The rows as they were decoded, in a format that has documents."""
