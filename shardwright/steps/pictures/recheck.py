"""Checks again any picture that a step after `ExtractPictures` has changed."""

import dataclasses
import numbers
from typing import Any

from shardwright.core.batch import Batch
from shardwright.core.step import Remark, Result
from shardwright.dataset.manifest import PictureNames
from shardwright.steps.pictures import pictures
from shardwright.steps.pictures.features import Check
from shardwright.steps.pictures.pictures import BadPictureError, Picture


@dataclasses.dataclass(frozen=True)
class RecheckPictures:
    """The step after which every picture decodes, to the height and width in its row."""

    check: Check
    names: PictureNames

    def __call__(self, batch: Batch) -> Result:
        checked: list[Picture | None] = []
        result = Result([], pictures=checked)
        known = batch.ids.pictures or [None] * len(batch.rows)
        for index, (row, picture) in enumerate(zip(batch.rows, known, strict=True)):
            if self.names.data not in row:
                picture = None
            elif not (picture and self._is_as_checked(row, picture)):
                try:
                    picture = self._picture(row, picture)
                except BadPictureError as error:
                    result.rejects.append(Remark(index, f"after a step changed it, {error}"))
                    continue
                if picture.repair:
                    result.repairs.append(Remark(index, picture.repair))
                row = {**row, **dict(zip(self.names, picture[:3], strict=True))}
            result.rows.append(row)
            checked.append(picture)
        return result

    def _picture(self, row: dict[str, Any], known: Picture | None) -> Picture:
        name, *sides = self.names
        if not isinstance(data := row[name], bytes | bytearray | memoryview):
            raise BadPictureError(f"{name} is a {type(data).__name__}, and not encoded bytes")
        if not (known and data == known.data):
            return pictures.check(bytes(data), self.check)
        for side, length in zip(sides, known[1:3], strict=True):
            given = row.get(side, length)
            if not (isinstance(given, numbers.Real) and given == length):
                raise BadPictureError(f"{side} is not the picture's. Give that value another name")
        return known._replace(repair=None)

    def _is_as_checked(self, row: dict[str, Any], picture: Picture) -> bool:
        """Most steps pass the very same objects on, so no bytes are compared."""
        data, height, width = map(row.get, self.names)
        is_sized = type(height) is type(width) is int and (height, width) == picture[1:3]
        return is_sized and data is picture.data
