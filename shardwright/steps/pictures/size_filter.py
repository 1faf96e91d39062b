"""``--where`` for the ``height`` and ``width`` of pictures, which their headers tell."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from shardwright.core import conditions
from shardwright.core.conditions import ORDERINGS, Condition
from shardwright.steps.pictures import pictures


@dataclasses.dataclass(frozen=True)
class SizeFilter:
    """It sees a picture as the input has it, before any ``--resize``."""

    conditions: Sequence[Condition]

    @classmethod
    def of(cls, where: Sequence[str]) -> Self | None:
        return cls(conditions.parse_all(where)) if where else None

    def refuses(self, data: Any) -> bool:
        """Raises `BadPictureError`. What is not even bytes is left for the decode to reject."""
        if not isinstance(data, bytes):
            return False
        picture = pictures.check(bytes(data), "header")
        return not all(
            _holds(getattr(picture, each.field.removeprefix("image/")), each)
            for each in self.conditions
        )


def _holds(pixels: int, condition: Condition) -> bool:
    values = list(map(float, condition.values))
    if compare := ORDERINGS.get(condition.operator):
        return bool(compare(pixels, values[0]))
    return (pixels in values) == (condition.operator == "=")
