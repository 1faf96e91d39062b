"""``--feature '*'`` for pictures: keeps the fields that no option names."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.core import fields
from shardwright.core.field_values import MisfitError


class OtherFields:
    def __init__(self, taken: Sequence[str], dropped: Sequence[str], is_flat: bool = False) -> None:
        """Both are paths: those that become other features, and those that become none.

        If documents are flat, as Examples are, ``a.b`` is no part of ``a``, and not taken with it.
        """
        self._unwanted = (*taken, *dropped)
        self._below = tuple(f"{path}." for path in (dropped if is_flat else self._unwanted))

    def __call__(
        self, document: Mapping[str, Any], picture: Any, named: dict[str, Any]
    ) -> dict[str, Any]:
        """The ``named`` features, and the others. Raises `MisfitError`."""
        row = dict(named)
        for path, value in fields.flatten(document).items():
            is_unwanted = path in self._unwanted or path.startswith(self._below)
            if is_unwanted or value is None or value is picture:
                continue
            if path in row:
                raise MisfitError(f"two features are named {path}. Rename one, or --drop the other")
            if type(value) is str:
                row[path] = _encoded(path, value)
            else:  # The encoder converts it, as it does a user's values.
                row[path] = value
        return row


def _encoded(path: str, text: str) -> bytes:
    """A file's name need not be UTF-8."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError:
        raise MisfitError(f"{path}: {text[:60]!r} is not valid text") from None
