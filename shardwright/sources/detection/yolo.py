"""Reads YOLO's text files: for each box, its class's number, its centre and its size, in 0..1."""

import collections
import contextlib
import dataclasses
import functools
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import counted, some
from shardwright.sources.detection import annotations, class_names, pairs, splits
from shardwright.sources.detection.annotations import Document, NamedClass
from shardwright.sources.detection.pairs import PICTURE_FOLDERS, Pair, PairSource, PairWalk
from shardwright.sources.listing import Listing
from shardwright.sources.pictures import file_names
from shardwright.sources.source import Opener, Search
from shardwright.storage import Storage, folders

LABELS = "labels"
# The folders, beside those of labels and splits, that are only a part of a dataset.
_PART = re.compile(r"images|JPEGImages|obj|obj_\w+_data")
_UNPAIRED = "a text file without a picture"


class YoloSource(PairSource):
    name = "yolo"
    first_class = 0
    may_lack_names = True

    @classmethod
    def find(cls, search: Search) -> Listing:
        """It lists the pictures, since one without boxes need not have a label file."""
        given, root = list(map(_as_folder, search.patterns)), search.options.image_root
        patterns = [root] if root else [_beside_labels(each, search.storage) for each in given]
        search = dataclasses.replace(search, patterns=patterns)
        walk = PairWalk(search, file_names.SUFFIXES, "a picture", class_names.SUFFIXES)
        groups = list(walk.groups(set()))
        names = pairs.names_in(groups)
        if root:
            labels = _labels_in(given, walk, names)
        else:
            labels = [_label(walk, f"{walk.base}/{name}") for name in names]
        if names and not any(labels):
            raise ShardwrightError(
                f"{some(given)}: no picture has a label file. YOLO has that of images/a.jpg in "
                "labels/a.txt, or beside it. Else, name the labels' folder, and --image-root."
            )
        named, warnings = _splits(walk, names)
        names_file = functools.cache(functools.partial(_names_file_in, walk))
        naming = functools.cache(functools.partial(_nearest_names_file, walk.base, names_file))
        found = [
            Pair(f"{walk.base}/{name}", label, label and naming(posixpath.dirname(label)), split)
            for name, label, split in zip(names, labels, named, strict=True)
        ]
        walk.unpaired = {path for path in walk.unpaired if _may_be_label(path)}
        listing = walk.paired(groups, found, walk.base, _UNPAIRED)
        return dataclasses.replace(
            listing, warnings=[*listing.warnings, *warnings, *_doubts(found)]
        )

    def classes(self) -> Iterable[NamedClass]:
        for path in dict.fromkeys(self.pair(member).class_names for member in self.members):
            yield from ((name, number) for number, name in self._names(path).items())
        yield from annotations.classes_of(self._without_names())

    def bare_numbers(self) -> set[int]:
        return annotations.bare_numbers_of(self._without_names())

    def _without_names(self) -> Iterable[Document]:
        return self.pictures([each for each in self.members if not self.pair(each).class_names])

    def parse(self, content: bytes, pair: Pair, picture: Document) -> None:
        picture["relative"], names = True, self._names(pair.class_names)
        polygons = 0
        for number, line in enumerate(content.decode("utf-8-sig").splitlines(), start=1):
            if cells := line.split():
                with annotations.noting_fault(picture, place := f"line {number}"):
                    picture["boxes"].append({"place": place, **_box(cells, names)})
                    polygons += len(cells) > 5
        if polygons:
            picture["repairs"] = [f"{counted(polygons, 'polygon')} became the box around it"]

    @functools.cached_property
    def _names(self) -> Callable[[str | None], Mapping[int, str]]:
        return functools.cache(lambda path: _read_names(path, self.opener) if path else {})


def _box(cells: Sequence[str], names: Mapping[int, str]) -> dict[str, Any]:
    if (index := annotations.whole(cells[0])) is None or index < 0:
        raise ValueError(f"it starts with {cells[0]!r}, and not with a class's number")
    if names and index not in names:
        raise ValueError(f"its class {index} is unknown, as the names go from 0 to {max(names)}")
    numbers = [annotations.number(cell, "coordinate") for cell in cells[1:]]
    box: dict[str, Any] = {"class": names.get(index, str(index)), "class_id": index}
    box |= {} if names else {"is_unnamed": True}
    if len(numbers) == 4:
        return box | annotations.from_centre(*numbers)
    if len(numbers) < 6 or len(numbers) % 2:
        raise ValueError(
            f"it has {counted(len(numbers), 'number')} after its class. A box has 4, and a "
            "polygon an even count from 6. Remove any confidence or keypoints"
        )
    if max(numbers) > 1.5:
        raise ValueError("it is neither a box nor a polygon in 0..1. Remove any keypoints")
    xs, ys = numbers[::2], numbers[1::2]
    return box | {"xmin": min(xs), "ymin": min(ys), "xmax": max(xs), "ymax": max(ys)}


def _as_folder(pattern: str) -> str:
    """``data.yaml`` stands for the folder that it is in, and so does ``labels/*.txt``."""
    is_file = pattern.lower().endswith(class_names.SUFFIXES)
    if is_file and pattern.lower().endswith(".txt") and not pattern.endswith("/*.txt"):
        raise ShardwrightError(f"{pattern}: YOLO's labels are read by the folder. Name that.")
    return folders.absolute(posixpath.dirname(pattern) if is_file else pattern)


def _swapped(path: str, old: Sequence[str], new: str) -> list[str]:
    """With ``new`` for the last folder that has one of the ``old`` names, if any has."""
    parts = path.split("/")
    places = [at for at, part in enumerate(parts) if part in old]
    return ["/".join([*parts[:at], new, *parts[at + 1 :]]) for at in places[-1:]]


def _beside_labels(pattern: str, storage: Storage) -> str:
    """For ``labels`` or ``labels/train``, the folder of their pictures."""
    is_labels = LABELS in pattern.split("/")[-2:]
    others = (path for new in PICTURE_FOLDERS for path in _swapped(pattern, [LABELS], new))
    return next((path for path in others if is_labels and storage.folder(path).list()), pattern)


def _label_in(walk: PairWalk, places: Iterable[str], picture: str) -> str | None:
    stem = splits.stem(picture)
    found = (path for folder in places for path in walk.files_in(folder).get(stem, ()))
    return next(filter(_may_be_label, found), None)


def _may_be_label(path: str) -> bool:
    return path.lower().endswith(".txt") and not class_names.may_hold(posixpath.basename(path))


def _label(walk: PairWalk, picture: str) -> str | None:
    folder = posixpath.dirname(picture)
    return _label_in(walk, [*_swapped(folder, PICTURE_FOLDERS, LABELS), folder], picture)


def _labels_in(given: Sequence[str], walk: PairWalk, names: Sequence[str]) -> list[str | None]:
    """For pictures below ``--image-root``: the files at the same paths below the inputs."""
    labels = []
    for name in names:
        places = [posixpath.dirname(f"{top}/{name}") for top in given]
        places += [posixpath.dirname(f"{top}/{LABELS}/{name}") for top in given]
        places += [other for at in places for other in _swapped(at, PICTURE_FOLDERS, LABELS)]
        labels.append(_label_in(walk, places, name))
    return labels


def _nearest_names_file(
    base: str, names_file_in: Callable[[str], str | None], folder: str
) -> str | None:
    """The file that names the classes: among some labels, or the nearest one above them."""
    while not (found := names_file_in(folder)):
        own = posixpath.basename(folder)
        is_inside = folder.startswith(f"{base}/") or LABELS in folder.split("/")[-3:]
        if not (is_inside or _PART.fullmatch(own) or splits.of_folders(f"{own}/")):
            break
        folder = posixpath.dirname(folder)
    return found


def _names_file_in(walk: PairWalk, folder: str) -> str | None:
    paths = [path for own in walk.files_in(folder).values() for path in own]
    found = {
        path: names
        for path in sorted(paths)
        if class_names.may_hold(posixpath.basename(path))
        and (names := _read_names(path, walk.search.storage.open))
    }
    if any(names != found[min(found)] for names in found.values()):
        raise ShardwrightError(f"{some(list(found))} name other classes. Keep only one of them.")
    return min(found, default=None)


def _read_names(path: str, opener: Opener) -> Mapping[int, str]:
    with contextlib.closing(opener(path)) as file:
        try:
            return class_names.parse(file.read(), path)
        except ValueError as error:
            raise ShardwrightError(f"{path}: {error}.") from None


def _splits(walk: PairWalk, names: Sequence[str]) -> tuple[list[str | None], list[str]]:
    """Each picture's split, by its folder or by lists such as ``train.txt``, and warnings."""
    if splits.are_meant(found := list(map(splits.of_folders, names))):
        return found, []
    lists = [path for path in walk.lists if posixpath.dirname(path) == walk.base]
    return splits.by_lists(lists, names, walk.search.storage.open)


def _doubts(found: Sequence[Pair]) -> Iterable[str]:
    if bare := [posixpath.basename(pair.picture) for pair in found if not pair.annotation]:
        yield f"{counted(len(bare), 'picture has', 'pictures have')} no label file: {some(bare)}."
    times = collections.Counter(pair.annotation for pair in found if pair.annotation)
    if shared := [path for path, count in times.items() if count > 1]:
        yield f"{some(shared)}: several pictures have this name, and each got these boxes."
    if any(pair.annotation and not pair.class_names for pair in found):
        yield "the labels have no classes.txt, obj.names or data.yaml. Only --classes names them."
