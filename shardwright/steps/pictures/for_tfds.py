"""``--tfds``: TensorFlow Datasets decodes GIF and WebP as animations, and then fails on them."""

from shardwright.core.batch import Batch
from shardwright.core.step import Remark, Result
from shardwright.steps.pictures import pictures, siblings
from shardwright.steps.pictures.pictures import BadPictureError, Picture

_UNREAD = {b"GIF8": "GIF", b"RIFF": "WebP"}


def convert(feature: str, has_siblings: bool, batch: Batch) -> Result:
    """The step that re-encodes such pictures in a feature as PNG. They must be checked ones."""
    checked: list[Picture | None] = []
    result, children = Result([], pictures=checked), batch.ids.children
    for index, (row, picture) in enumerate(zip(batch.rows, batch.ids.pictures or (), strict=True)):
        if picture and (name := _UNREAD.get(picture.data[:4])):
            details = {} if children is None else {"picture": int(children[index])}
            fault = f"TensorFlow Datasets does not read {name}"
            try:
                picture = pictures.check(picture.data, fault=fault)
            except BadPictureError as error:  # Only its header was checked.
                result.rejects.append(Remark(index, str(error), details))
                continue
            result.repairs.append(Remark(index, picture.repair or fault, details))
            row = {**row, feature: picture.data}
            row |= siblings.updated(row, feature, picture) if has_siblings else {}
        result.rows.append(row)
        checked.append(picture)
    return result
