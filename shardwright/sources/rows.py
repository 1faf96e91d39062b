"""Rows as a source found them, before any column has a type."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shardwright.core.batch import Indexes
from shardwright.core.cells import Cells, Mask
from shardwright.core.errors import ReadError

# Documents that use their values as keys have no end of columns.
MAX_COLUMNS = 10_000


class Rows:
    """Some neighbouring rows, which can be had by column or as documents."""

    are_documents = False
    """Whether they are stored as documents, so that each row has fields of its own."""

    def __init__(self, positions: Indexes, unreadable: Sequence[tuple[int, str]] = ()) -> None:
        self.positions = positions
        """Each row's number or offset in its file."""
        self.unreadable = unreadable
        """The position and the fault of each row in between that could not be read."""
        self._count = len(positions)
        self._cells: dict[str, Cells] = {}

    def __len__(self) -> int:
        """How many of the rows lie within ``--limit``."""
        return self._count

    @property
    def within_limit(self) -> Mask:
        return np.arange(len(self.positions)) < self._count

    def limit_to(self, last_position: int) -> bool:
        """Leaves out the rows past a position. Tells whether that position was reached."""
        positions = [*self.positions[-1:], *(at for at, _ in self.unreadable)]
        self._count = int(np.searchsorted(self.positions, last_position, "right"))
        self.unreadable = [row for row in self.unreadable if row[0] <= last_position]
        return bool(max(positions, default=-1) >= last_position)

    def cells(self, path: str) -> Cells:
        """One column. A path that leads nowhere has no values."""
        if path not in self._cells:
            self._cells[path] = self.read_column(path)
        return self._cells[path]

    @property
    def paths(self) -> Collection[str]:
        """The columns that these rows have."""
        raise NotImplementedError

    def read_column(self, path: str) -> Cells:
        raise NotImplementedError

    def documents(self) -> list[dict[str, Any]]:
        """Each row as it is stored."""
        raise NotImplementedError


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ReadError(
            f"there are more columns than the limit of {MAX_COLUMNS:,}. "
            "If documents use values as keys, leave those out with --drop."
        )
