"""Finds the output of a recipe that cannot be used, so that its run can leave an outcome there."""

import codecs
import contextlib
import difflib
import os
import re
import tomllib
from typing import Any, NamedTuple

from shardwright.dataset import versions
from shardwright.nightly import recipes
from shardwright.storage.folders import is_remote, join

_TABLE = re.compile(r"\s*\[+\s*(\w*)")
# A key and its value, whether or not the sign and the quotes are right.
_LOOSE_PAIR = re.compile(r"""\W*(\w+)["']?\s*[=:\s]\s*["'“”]?([^"'“”#]+)""")


class Output(NamedTuple):
    location: str
    beam_flags: list[str]
    """They may name the endpoint and the login of the output's bucket."""


def output_of(path: str) -> Output | None:
    """None if the recipe does not tell. Raises `OSError` if the file cannot be read."""
    if not os.path.isfile(path):  # A pipe has been read already.
        return None
    with open(path, "rb") as file:
        content = file.read(recipes.MAX_BYTES)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    keys = _parsed(text) or _line_by_line(text)
    folder, output = os.path.dirname(os.path.abspath(path)), keys.get("output")
    if not (isinstance(output, str) and output and "\ufffd" not in output):
        return _guessed(text, folder)
    if not is_remote(output):
        return Output(join(folder, output, is_glob=False), [])
    beam = keys.get("beam", {})
    # Without all of [beam], the address could lead to another store.
    return Output(output, recipes.as_flags(beam)) if isinstance(beam, dict) else None


def _parsed(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    return None


def _line_by_line(text: str) -> dict[str, Any]:
    """The top-level keys whose lines are sound. ``beam`` is None unless all of its lines are."""
    tables: dict[str, list[str]] = {"": []}
    lines = tables[""]
    for line in text.splitlines():
        if header := _TABLE.match(line):
            lines = tables.setdefault(header[1] or "unnamed", [])
        else:
            lines.append(line)
    keys: dict[str, Any] = {}
    for line in tables[""]:
        found = _parsed(line)
        keys = ({"beam": None} if found is None and "beam" in line else found or {}) | keys
    if "beam" in tables:
        keys["beam"] = _parsed("\n".join(tables["beam"]))
    return keys


def _guessed(text: str, folder: str) -> Output | None:
    """For a typo in the line of ``output`` itself. Only a folder that has had runs is believed."""
    for pair in filter(None, map(_LOOSE_PAIR.match, text.splitlines())):
        is_comment = pair[0].lstrip().startswith("#")
        if not is_comment and difflib.get_close_matches(pair[1].lower(), ["output"]):
            location = join(folder, pair[2].strip(), is_glob=False)
            if os.path.isfile(os.path.join(location, versions.POINTER)):
                return Output(location, [])
    return None
