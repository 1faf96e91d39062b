"""The document that every format makes of a picture's annotations.

| field | holds |
|---|---|
| ``file`` | the picture's path from ``--image-root`` |
| ``_id`` | its name in the dataset, which also decides its split |
| ``source_id`` | its id in the annotations, if that is not its name |
| ``width``, ``height`` | the size that the annotations state, if they do |
| ``boxes`` | a dict for each box: ``class``, the `EDGES` and the attributes |
| ``attributes`` | those of `boxes.ATTRIBUTES` that the format knows, for a picture without boxes |
| ``relative`` | true if the format gives edges as shares of the picture's sides |
| ``repairs`` | what the reader has corrected |
| ``fault`` | why the annotations cannot be read, which makes the picture a reject |

A box also has its ``place`` in the file, and any ``class_id`` as the file has it. With
``is_unnamed``, its class is only that number, which ``--classes`` may name.
"""

import contextlib
import math
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from shardwright.core.field_values import LARGEST_FLOAT
from shardwright.core.fields import PICTURE
from shardwright.sources.source import Source

FILE, SOURCE_ID = "file", "source_id"
EDGES = ("xmin", "ymin", "xmax", "ymax")
_RESERVED = {PICTURE, SOURCE_ID, "width", "height", "attributes", "relative", "repairs", "fault"}
_FLAGS = {"": 0, "0": 0, "0.0": 0, "false": 0, "no": 0, "none": 0, "unspecified": 0}
_FLAGS |= {"1": 1, "1.0": 1, "true": 1, "yes": 1}

Document = dict[str, Any]
# A class's name, and the id that the annotations give it, if any.
NamedClass = tuple[str, int | None]


class AnnotationSource(Source):
    """A source whose rows are such documents."""

    first_class: ClassVar[int | None] = None
    """The number from which the format counts its classes, if it has a rule."""
    may_lack_names: ClassVar[bool] = False
    """Whether a class may be only a number. Such a format implements `bare_numbers`."""

    def bare_numbers(self) -> set[int]:
        """The numbers that stand in place of a class's name."""
        raise NotImplementedError

    def classes(self) -> Iterable[NamedClass]:
        """Those of the whole input. One may come several times."""
        raise NotImplementedError


def document(file: str, name: str | None = None, fields: Document | None = None) -> Document:
    """Of a picture that has no boxes yet. Its other ``fields`` are there for ``--split-key``."""
    others = {key: value for key, value in (fields or {}).items() if key not in _RESERVED}
    return {**others, FILE: file, "_id": (name or file).replace("\\", "/"), "boxes": []}


@contextlib.contextmanager
def noting_fault(picture: Document, place: str) -> Iterator[None]:
    """Makes a `ValueError` the picture's fault, unless it has one."""
    try:
        yield
    except ValueError as error:
        picture.setdefault("fault", f"{place}: {error}")


def classes_of(pictures: Iterable[Document]) -> Iterable[NamedClass]:
    found = ((box["class"], box.get("class_id")) for each in pictures for box in each["boxes"])
    return dict.fromkeys(found)


def bare_numbers_of(pictures: Iterable[Document]) -> set[int]:
    return {box["class_id"] for each in pictures for box in each["boxes"] if box.get("is_unnamed")}


def class_name(value: Any) -> str:
    """macOS spells an accent as a character of its own, and the others do not."""
    if isinstance(value, dict | list) or value is None or not (text := str(value).strip()):
        raise ValueError("a class has no name")
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())


def number(value: Any, name: str) -> float:
    """``name`` is for the error."""
    if value is None or value == "":
        raise ValueError(f"it has no {name}")
    try:
        if not isinstance(value, bool) and abs(found := float(value)) <= LARGEST_FLOAT:
            return found
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError(f"its {name} {value!r} is not a number")


def whole(value: Any) -> int | None:
    """For ``7``, ``7.0`` and their text. None for anything else."""
    with contextlib.suppress(ValueError):
        if (found := number(value, "")) == math.floor(found):
            return value if type(value) is int else int(found)
    return None


def flag(value: Any, name: str) -> int:
    if (found := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError(f"its {name} is {value!r}, and should be 0 or 1")
    return found


def stated_size(width: Any, height: Any) -> dict[str, float]:
    """The fields of a document. There are none unless both sides are given."""
    if width in (None, "") or height in (None, ""):
        return {}
    return {"width": number(width, "width"), "height": number(height, "height")}


def from_corner(left: float, top: float, width: float, height: float) -> dict[str, float]:
    return {"xmin": left, "ymin": top, "xmax": left + width, "ymax": top + height}


def from_centre(x: float, y: float, width: float, height: float) -> dict[str, float]:
    return from_corner(x - width / 2, y - height / 2, width, height)
