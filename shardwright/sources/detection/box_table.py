"""Reads a CSV file that has one row for each box."""

import contextlib
import csv
import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from shardwright.core import progress
from shardwright.core.boxes import ATTRIBUTES
from shardwright.core.chunk import Span
from shardwright.core.errors import ReadError
from shardwright.core.fields import Unreadable
from shardwright.core.wording import some
from shardwright.sources.csv import spelling
from shardwright.sources.csv.source import CsvSource
from shardwright.sources.detection import annotations
from shardwright.sources.detection.annotations import EDGES, Document, NamedClass
from shardwright.sources.detection.one_file import OneFileSource
from shardwright.sources.pictures import file_names

# What a column may be named, in lower case and with only letters and digits. The first name wins.
_NAMES = {
    "file": "filename file imagename imagefile imagepath filepath path image img imageid",
    "class": "classname class labelname label categoryname category name",
    "class_id": "classid labelid categoryid",
    "xmin": "xmin x1 minx left bboxxmin bboxleft bboxx",
    "ymin": "ymin y1 miny top bboxymin bboxtop bboxy",
    "xmax": "xmax x2 maxx right bboxxmax bboxright",
    "ymax": "ymax y2 maxy bottom bboxymax bboxbottom",
    "x_center": "xcenter centerx xcentre centrex cx",
    "y_center": "ycenter centery ycentre centrey cy",
    "box_width": "boxwidth bboxwidth bboxw",
    "box_height": "boxheight bboxheight bboxh",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "width": "width w",
    "height": "height h",
    "is_crowd": "iscrowd",
    "area": "area",
    "difficult": "difficult",
}
# The ways in which four columns give a box.
_FORMS = (
    EDGES,
    ("xmin", "ymin", "box_width", "box_height"),
    ("x_center", "y_center", "box_width", "box_height"),
)
_SPLIT_COLUMN = re.compile("split|set|subset", re.IGNORECASE)
_COLUMNS_LISTED = 20
_SWAPPED_MARKS = str.maketrans(",.", ".,")


@dataclasses.dataclass(frozen=True)
class Header:
    columns: Mapping[str, str]
    """The name of each column that is read, by its key in `_NAMES`."""
    form: Sequence[str]

    @classmethod
    def of(cls, names: Collection[str]) -> "Header":
        plain = {re.sub("[^a-z0-9]", "", name.lower()): name for name in reversed(list(names))}
        columns = {
            key: plain[found[0]]
            for key, spellings in _NAMES.items()
            if (found := [each for each in spellings.split() if each in plain])
        }
        if "x3" in plain and "xmin" not in plain:
            raise ReadError("its boxes have more than two corners. Add xmin, ymin, xmax and ymax.")
        # A bare width is the picture's beside four edges, and else the box's.
        owner = "image" if columns.keys() >= set(EDGES) else "box"
        for side in columns.keys() & {"width", "height"}:
            columns.setdefault(f"{owner}_{side}", columns.pop(side))
        if "class" not in columns and "class_id" in columns:
            columns["class"] = columns.pop("class_id")
        form = next((form for form in _FORMS if columns.keys() >= set(form)), None)
        lacking = [name for name in ("file", "class") if name not in columns]
        if form and not lacking:
            return cls(columns, form)
        lacking += [] if form else [edge for edge in EDGES if edge not in columns]
        advice = "Give it a header such as filename,class,xmin,ymin,xmax,ymax"
        if not form and plain.keys() >= {"x", "y"}:
            advice = "Rename x and y to left and top, or to x_center and y_center"
        raise ReadError(
            f"none of its columns {some(list(names), _COLUMNS_LISTED)} gives the "
            f"{some(lacking, len(lacking))} of a box. {advice}."
        )


class _Table(CsvSource):
    """Keeps what it can of the rows that have more or fewer cells than the header."""

    @functools.cached_property
    def uneven(self) -> dict[int, list[str]]:
        """The cells of each, by its number."""
        return {}

    def on_uneven_row(self, row: int, text: str) -> None:
        quote = self._quoting.quote.decode() or None
        with contextlib.suppress(csv.Error):
            delimiter = self._quoting.delimiter.decode()
            self.uneven[row] = next(csv.reader([text], delimiter=delimiter, quotechar=quote), [])

    def pictures_in(self, row: int, column: str) -> list[str]:
        """The cells of an uneven row that may name its picture, as they may have shifted."""
        cells, at = list(map(str.strip, self.uneven.get(row, ()))), self._names.index(column)
        return [*cells[at : at + 1], *filter(file_names.is_picture, cells)]


class BoxTableSource(OneFileSource):
    name = "box-csv"
    suffixes = CsvSource.suffixes
    noun = "a CSV file"
    may_lack_names = True

    def classes(self) -> Iterable[NamedClass]:
        return annotations.classes_of(self._readable_pictures())

    def bare_numbers(self) -> set[int]:
        return annotations.bare_numbers_of(self._readable_pictures())

    def _readable_pictures(self) -> list[Document]:
        pictures = [each for each in map(self.picture, self.load()) if isinstance(each, dict)]
        progress.find(len(pictures))
        return pictures

    def dialect(self) -> dict[str, str | int]:
        return self._dialect

    def load(self) -> Sequence[int]:
        """A picture has the number of its first row."""
        whole = dataclasses.replace(self.file, head=None)
        table = _Table(whole, self.stream, self.options, self.opener)
        self._dialect, self._nulls = table.dialect(), {"", *(self.options.null or spelling.NULLS)}
        self._pictures: dict[int, Document | Unreadable] = {}
        by_file: dict[str, Document] = {}
        unreadable: dict[int, str] = {}
        for span, parts in table.read(Span.whole(whole)):
            progress.find(0)  # A large file takes a while, and the launcher should show life.
            self.read_digest += span.digest
            for rows in parts:
                unreadable.update(rows.unreadable)
                if len(rows):
                    header = Header.of(rows.paths)
                    for name in filter(_SPLIT_COLUMN.fullmatch, rows.paths):
                        self.warn(
                            f"its column {name} is not read. Give each split a file of its own."
                        )
                    for row, cells in zip(rows.positions.tolist(), rows.documents(), strict=True):
                        self._add(row, cells, header, by_file)
        for row, cause in unreadable.items():
            self._pictures[row] = Unreadable(cause)
            for file in table.pictures_in(row, header.columns["file"]) if by_file else ():
                if picture := by_file.get(self.identity(file)):  # It would lack this row's box.
                    picture.setdefault("fault", f"row {row}: {cause}")
        self.warnings |= table.warnings
        _number_classes([box for each in by_file.values() for box in each["boxes"]])
        return sorted(self._pictures)

    def picture(self, number: int) -> Document | Unreadable:
        found = self._pictures[number]
        return dict(found) if isinstance(found, dict) else found

    def _add(
        self, row: int, cells: dict[str, str], header: Header, by_file: dict[str, Document]
    ) -> None:
        texts = {key: cells[name].strip() for key, name in header.columns.items()}
        if not (file := texts["file"].replace("\\", "/")):
            self._pictures[row] = Unreadable(f"it has no {header.columns['file']}")
            return
        if (identity := self.identity(file)) not in by_file:
            others = {k: text for k, text in cells.items() if k not in header.columns.values()}
            self._pictures[row] = by_file[identity] = annotations.document(file, fields=others)
            by_file[identity]["attributes"] = [name for name in ATTRIBUTES if name in texts]
        picture, values = by_file[identity], {k: self._plain(text) for k, text in texts.items()}
        with annotations.noting_fault(picture, place := f"row {row}"):
            size = annotations.stated_size(values.get("image_width"), values.get("image_height"))
            if any(values[key] for key in header.form):
                box = {"place": place, **_box(texts["class"], values, header.form)}
                picture["boxes"].append(box)
                size = {} if _is_size_of(box, size) else size
            elif values["class"]:
                note = f"{place} has the class {texts['class']!r}, but no box"
                picture.setdefault("repairs", []).append(note)
            if any(picture.setdefault(side, length) != length for side, length in size.items()):
                raise ValueError("it gives the picture another size than an earlier row")

    def _plain(self, text: str) -> str:
        """A cell that should hold a number, as `float` takes it."""
        if text in self._nulls:
            return ""
        # Beside decimal commas, a point groups thousands. As a comma, it passes for no number.
        return text.translate(_SWAPPED_MARKS) if self._dialect.get("decimal") == "," else text


def _number_classes(boxes: Sequence[dict[str, Any]]) -> None:
    """Classes that are all whole numbers are ids, unless another column has those."""
    numbers = {name: annotations.whole(name) for name in {box["class"] for box in boxes}}
    if None in numbers.values():
        return
    are_ids = all(box.get("class_id") in (None, numbers[box["class"]]) for box in boxes)
    for box in boxes:
        box["class"] = str(number := numbers[box["class"]])
        box |= {"class_id": number, "is_unnamed": True} if are_ids else {}


def _box(name: str, values: Mapping[str, str], form: Sequence[str]) -> dict[str, Any]:
    numbers = [annotations.number(values[key], key) for key in form]
    box: dict[str, Any] = {"class": annotations.class_name(name)}
    if form is EDGES:
        box |= zip(EDGES, numbers, strict=True)
    else:
        box |= (annotations.from_corner if "xmin" in form else annotations.from_centre)(*numbers)
    if (id := annotations.whole(values.get("class_id"))) is not None:
        box["class_id"] = id
    box |= {k: annotations.flag(values[k], k) for k in ("is_crowd", "difficult") if k in values}
    if values.get("area"):
        box["area"] = annotations.number(values["area"], "area")
    return box


def _is_size_of(box: Mapping[str, Any], size: Mapping[str, float]) -> bool:
    """Whether a row's width and height are those of its box, and cannot be its picture's."""
    sides = box["xmax"] - box["xmin"], box["ymax"] - box["ymin"]
    is_same = all(abs(a - b) < 0.02 for a, b in zip(sides, size.values(), strict=False))
    return is_same and bool(box["xmin"] or box["ymin"])
