"""Counts and sizes as people read them."""

import difflib
from collections.abc import Container, Iterable, Sequence

from shardwright.core.errors import printable


def has_stop(text: str) -> bool:
    return text.endswith((".", "?"))


def with_stop(text: str) -> str:
    """As the end of a sentence."""
    return text if has_stop(text) else f"{text}."


def first_line(text: str) -> str:
    """Of another program's message, which may go on for pages."""
    return text.strip().partition("\n")[0]


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """``1 shard``, ``1,200 shards``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(count: float) -> str:
    """A number of bytes in decimal units, as ``--shard-size`` takes them."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def some(names: list[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def nearest(word: str, known: Iterable[str]) -> str:
    """A "Did you mean ...?" for an error message, or "" if no known word is close to ``word``."""
    near = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {near[0]}?" if near else ""


def unused_name(name: str, taken: Container[str]) -> str:
    """With underscores added, for as long as the name is taken."""
    while name in taken:
        name += "_"
    return name


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines, with each column as wide as its longest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def printed(lines: Iterable[str]) -> str:
    """Joins the lines, with control characters escaped so that they are safe to print."""
    return "\n".join(map(printable, lines))
