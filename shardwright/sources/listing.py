"""What a search for inputs has found."""

import dataclasses
from collections.abc import Mapping, Sequence

from shardwright.core.chunk import InputFile

# Of the files or columns that are left out for one reason, this many are named.
MAX_LEFT_OUT_NAMED = 1000


@dataclasses.dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    warnings: list[str]
    left_out: dict[str, str]
    """The files and subfolders that were found and are not read, each with the reason."""
    left_out_counts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """How many files each reason has, if ``left_out`` has only the first of them."""
    splits: Sequence[str] = ()
    """Those into which the input comes divided. Its `Rows` then say which each is in."""

    @property
    def size(self) -> int:
        return sum(file.work for file in self.files)
