"""Which features a table has, where each comes from, and its type."""

import dataclasses
from collections.abc import Sequence

from shardwright.core.fields import Kind

NOT_IN_SCHEMA = "column {} is not in the schema, and was left out."
CHANGED_SINCE = (
    "the input changed after its types were found. Its new values were cast to those types, "
    "or rejected."
)


@dataclasses.dataclass(frozen=True)
class Column:
    """As a dict, this is an item of the manifest's ``columns``."""

    name: str
    path: str
    type: Kind
    list: bool


@dataclasses.dataclass(frozen=True)
class Schema:
    columns: Sequence[Column]
    """In the order of their names, as in an Example."""
    warnings: Sequence[str] = ()
    surveyed: dict[int, int] | None = None
    """The digest of each chunk that it was found from. None if it is another dataset's."""
    binary: Sequence[str] = ()
    """The paths of the binary columns that it leaves out."""

    @property
    def given(self) -> bool:
        return self.surveyed is None
