"""Reads what ``--classes`` names: a file of classes, or a dataset whose classes to reuse."""

import collections
import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence

from shardwright.core import boxes
from shardwright.core.errors import ShardwrightError
from shardwright.dataset import label_maps, versions
from shardwright.dataset.classes import MAX_CLASSES
from shardwright.dataset.manifest import Classes, Level
from shardwright.sources.detection import class_names
from shardwright.sources.detection.annotations import class_name
from shardwright.storage import Storage, folders

_DELIMITERS = ",;\t|"
_TABLES = (".csv", ".tsv")
_NAME_COLUMNS = ("name", "class_name", "class", "label", "category")
_MAX_BYTES = 500_000_000

_Row = tuple[int, list[str]]


def read(location: str, target: str, storage: Storage) -> Classes:
    """The classes in their order, without counts."""
    if target == boxes.LABEL:
        return read_label_map(location, storage)
    if not location.lower().endswith((*_TABLES, ".txt")):
        if classes := versions.read_manifest(location, storage).classes:
            return classes.model_copy(update={"counts": {}})
        raise ShardwrightError(f"--classes {location}: that dataset has no classes.")
    return _read_file(location, storage, lambda text: _parse(text, target))


def read_label_map(location: str, storage: Storage) -> Classes:
    """The classes of boxes, from a label map, a CSV file, YOLO's names or a dataset of boxes."""
    name = location.lower()
    if name.endswith((".pbtxt", ".prototxt")):
        return _read_file(location, storage, label_maps.from_text)
    if name.endswith(_TABLES):
        return _read_file(location, storage, _table_of_ids)
    if name.endswith(class_names.SUFFIXES):
        return _read_file(location, storage, lambda text: _list_of_names(text, name))
    dataset = versions.read_manifest(location, storage)
    if not (dataset.boxes and dataset.classes):
        raise ShardwrightError(f"--classes {location}: that dataset has no classes of boxes.")
    return dataset.classes.model_copy(update={"counts": {}})


def _table_of_ids(text: str) -> Classes:
    """Without a column of ids, the rows are counted from 1."""
    for title in _NAME_COLUMNS:
        with contextlib.suppress(ValueError):
            header, column, _ = _below_header(text, title)
            break
    else:
        raise ValueError("no column is named name. Give the file a header such as id,name")
    listed = _parse(text, header[column])
    ids: Sequence[str] = [str(id) for id in range(1, len(listed.values) + 1)]
    for title, level in listed.levels.items():
        if re.fullmatch(r"(class|label|category)?[ _]?id", title.lower()):
            ids = [level.paths[group][-1] for group in level.index]
    if wrong := [id for id in ids if not id.isdecimal()]:
        raise ValueError(f"the id {wrong[0]!r} is not a whole number")
    return label_maps.listed(zip(map(class_name, listed.values), map(int, ids), strict=True))


def _list_of_names(text: str, path: str) -> Classes:
    if re.search(r"^\s*item\s*:?\s*\{", text, re.MULTILINE):  # A label map that is named .txt.
        return label_maps.from_text(text)
    names = class_names.parse(text.encode(), path)
    return label_maps.listed((name, number + 1) for number, name in names.items())


def _read_file(location: str, storage: Storage, parse: Callable[[str], Classes]) -> Classes:
    with storage.open(folders.absolute(location)) as file:
        content = file.read(_MAX_BYTES + 1)
    try:
        if len(content) > _MAX_BYTES:
            raise ValueError("it is past the limit of 500 MB")
        return parse(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ShardwrightError(f"{location} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (ValueError, csv.Error) as error:
        raise ShardwrightError(f"{location}: {error}.") from None


def _parse(text: str, target: str) -> Classes:
    header, column, rows = _below_header(text, target)
    if not 0 < len(rows) <= MAX_CLASSES:
        raise ValueError(f"it has {len(rows):,} classes, and needs 1 to {MAX_CLASSES:,}")
    if all(column < len(cells) and re.fullmatch(r"-?\d+\.0", cells[column]) for _, cells in rows):
        for _, cells in rows:  # pandas writes 7 as 7.0 if its column has had a missing value.
            cells[column] = cells[column].removesuffix(".0")
    lines: dict[str, int] = {}
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has more cells than the header")
        cells += [""] * (len(header) - len(cells))
        if not cells[column]:
            raise ValueError(f"line {line} has no {target}")
        if (first := lines.setdefault(cells[column], line)) != line:
            raise ValueError(f"lines {first} and {line} both have {target} {cells[column]}")
    others = [at for at, name in enumerate(header) if name and at != column]
    if repeated := [n for n, times in collections.Counter(header).items() if n and times > 1]:
        raise ValueError(f"two columns are named {repeated[0]}")
    paths = [tuple(cells[at] for at in others) for _, cells in rows]
    levels = {header[at]: _level(paths, depth) for depth, at in enumerate(others, start=1)}
    return Classes(values=list(lines), counts={}, levels=levels)


def _below_header(text: str, target: str) -> tuple[list[str], int, list[_Row]]:
    """The header, the index of the target's column, and the rows below the header.

    The header is the first row that names the target. The delimiter is the one that splits such a
    row into the most cells.
    """
    tables = []
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter)
        with contextlib.suppress(csv.Error):  # Quotes look wrong under the wrong delimiter.
            for _, header in rows:
                if target.casefold() in (names := [name.casefold() for name in header]):
                    tables.append((header, names.index(target.casefold()), rows))
                    break
    if not tables:
        raise ValueError(f"no column is named {target}. Give the file a header that names it")
    header, column, rows = max(tables, key=lambda table: len(table[0]))
    return header, column, [(line, cells) for line, cells in rows if any(cells) and cells != header]


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def _level(paths: Sequence[tuple[str, ...]], depth: int) -> Level:
    """Groups the classes by their first ``depth`` columns.

    The same name can occur under several parents, so a group's key is its whole path.
    """
    numbers: dict[tuple[str, ...], int] = {}
    index = [numbers.setdefault(path[:depth], len(numbers)) for path in paths]
    return Level(paths=list(map(list, numbers)), index=index)
