"""The last look at a row with boxes, after any step of a user's."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from shardwright.core import boxes
from shardwright.core.batch import Batch
from shardwright.core.example import EmptyList
from shardwright.core.step import Remark, Result
from shardwright.dataset import label_maps
from shardwright.dataset.manifest import Classes
from shardwright.steps import row_encoder

# By a picture's first byte, among the formats that are stored.
_FORMATS = {b"\xff": b"jpg", b"\x89": b"png", b"G": b"gif", b"B": b"bmp", b"R": b"webp"}


@dataclasses.dataclass(frozen=True)
class FinishBoxes:
    """The step after which a row's lists agree with one another, and with the label map.

    It also gives each row its ``image/format``, since no later step re-encodes a picture.
    """

    label_map: Classes
    drop_unlabelled: bool = False

    def __call__(self, batch: Batch) -> Result:
        result, without = Result([]), []
        for index, row in enumerate(batch.rows):
            try:
                row = self._finished(row)
            except (ValueError, TypeError) as error:
                result.rejects.append(Remark(index, f"after a step changed it, {error}"))
                continue
            if self.drop_unlabelled and not row[boxes.LABEL]:
                without.append(index)
            else:
                result.rows.append(row)
        result.left_out = {"unlabelled": without} if without else {}
        return result

    def _finished(self, row: Mapping[str, Any]) -> dict[str, Any]:
        needed = (boxes.ENCODED, *boxes.CORNERS, boxes.LABEL, boxes.TEXT)
        if lacking := [name for name in needed if name not in row]:
            raise ValueError(f"it has no {lacking[0]}")
        own = (name for name in row if str(name).startswith(boxes.OF_A_BOX))
        lists = {name: row_encoder.as_builtin(row[name]) for name in own}
        labels = lists[boxes.LABEL]
        for name, values in {boxes.LABEL: labels, **lists}.items():
            if not (isinstance(values, list) and len(values) == len(labels)):
                raise ValueError(f"{name} is not a list with one item for each box")
            if name in boxes.TYPES and not values:
                lists[name] = EmptyList(boxes.TYPES[name])
            elif boxes.TYPES.get(name) == "float":
                lists[name] = list(map(float, values))
        for ymin, xmin, ymax, xmax in zip(*map(lists.__getitem__, boxes.CORNERS), strict=True):
            if not (0 <= ymin <= ymax <= 1 and 0 <= xmin <= xmax <= 1):
                raise ValueError("a box's corners are swapped, or are not in 0..1")
        for label, text in zip(labels, lists[boxes.TEXT], strict=True):
            name = text.decode() if isinstance(text, bytes) else text
            if type(label) is not int or self._names.get(label) != name:
                raise ValueError(f"the label map has no class {name!r} with the id {label!r}")
        return {**row, **lists, boxes.FORMAT: _FORMATS[row[boxes.ENCODED][:1]]}

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        return label_maps.names(self.label_map)
