"""Records on their way to the shards. From here on, ``images`` and ``table`` are the same."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from shardwright.core.chunk import Measure, Piece, Place
from shardwright.steps.splitting import DEFAULT_SPLIT

Label = int | str


@dataclasses.dataclass
class Batch:
    """Neighbouring records of one file, in input order. No document is cut between two batches.

    Beam's cost for each element is a sixth of a picture's and many times a row's, so records
    travel some hundreds of kilobytes at a time. Every list has one item for each record.
    """

    piece: Piece
    path: str
    measure: Measure
    positions: list[int]
    """Where in the file each record came from, however the file was cut into units."""
    records: list[bytes]
    labels: list[Label | None] | None = None
    """The target's values, if they are classes: one whole number or text a record."""
    keys: list[str] | None = None
    """Under ``--split``: what decides each record's split. See `splitting.key_text`."""
    contents: list[bytes] | None = None
    """Under ``--dedupe``: what is compared, if that is not the whole record."""
    ids: list[int | str | None] | None = None
    """What the lists of rejects and duplicates call each record's document."""
    split: str = DEFAULT_SPLIT

    def place(self, index: int) -> Place:
        return Place(self.path, self.positions[index], self.piece, self.measure)

    def take(self, indexes: Sequence[int]) -> Self:
        """The batch with only these of its records."""
        columns = {name: column for name, column in vars(self).items() if isinstance(column, list)}
        taken = {name: [column[at] for at in indexes] for name, column in columns.items()}
        return dataclasses.replace(self, **taken)  # type: ignore[arg-type]
