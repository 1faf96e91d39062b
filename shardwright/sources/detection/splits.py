"""The splits that annotations come in: by the names of files and folders, or by lists."""

import collections
import contextlib
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from shardwright.core.wording import counted, some
from shardwright.sources.pictures import file_names
from shardwright.sources.pictures.levels import SPLITS
from shardwright.sources.source import Opener, explaining

# The files that list a split's pictures. A picture that is in several belongs to the first.
LISTS = {f"{name}.txt": split for name, split in SPLITS.items()} | {"trainval.txt": "train"}


def of_folders(path: str) -> str | None:
    """That of a file which lies below a folder such as ``val`` or ``train2017``."""
    names = (folder.lower().rstrip("0123456789-_") for folder in path.split("/")[:-1])
    return next((SPLITS[name] for name in names if name in SPLITS), None)


def of_file(path: str) -> str | None:
    """Also for a name such as ``instances_val2017.json`` or ``test_labels.csv``."""
    named = {SPLITS.get(word) for word in re.findall("[a-z]+", posixpath.basename(path).lower())}
    return of_folders(path) or (max(named - {None}, key=str) if len(named - {None}) == 1 else None)


def in_order(splits: Iterable[str | None]) -> list[str]:
    found = set(splits)
    return [split for split in dict.fromkeys(SPLITS.values()) if split in found]


def read_lists(paths: Iterable[str], opener: Opener) -> tuple[dict[str, str], list[str]]:
    """The split of each `stem` that some of `LISTS` have, and what to warn about."""
    by_name = {posixpath.basename(path).lower(): path for path in paths}
    if "train.txt" in by_name:
        by_name.pop("trainval.txt", None)
    splits, repeated = dict[str, str](), set[str]()
    for name in filter(by_name.__contains__, LISTS):
        with explaining(by_name[name]), contextlib.closing(opener(by_name[name])) as file:
            lines = file.read().decode("utf-8-sig", "surrogateescape").splitlines()
        for listed in filter(None, map(stem, map(str.strip, lines))):
            if splits.setdefault(listed, LISTS[name]) != LISTS[name]:
                repeated.add(listed)
    warning = f"{some(sorted(repeated))}: listed in several splits, and put only into the first."
    return splits, [warning] if repeated else []


def stem(path: str) -> str:
    """A picture's name, without its folder and its suffix."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if file_names.is_picture(name) else name


def are_meant(splits: Sequence[str | None]) -> bool:
    """Whether these splits of all files are more than one folder that is named after trains."""
    return len(in_order(splits)) > (None in splits)


def outside(splits: Sequence[str | None], noun: str) -> list[str]:
    """A warning, if there are splits and some files are in none."""
    counts: Mapping[str | None, int] = collections.Counter(splits)
    if not (counts[None] and len(counts) > 1):
        return []
    return [f"only --split would use the {counted(counts[None], noun)} outside of all splits."]
