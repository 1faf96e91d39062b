"""The features that say something of its picture, once that has been changed."""

import hashlib
import io
import re
from collections.abc import Iterator, Mapping
from typing import Any

from PIL import Image

from shardwright.core.field_values import MisfitError
from shardwright.steps.pictures.pictures import Picture

_FORMAT = re.compile(rb"(image/|\.)?(jpe?g|png|gif|bmp|webp|tiff?|avif|jp2|p[bgpn]m|ico|tga)", re.I)
_HASHES = ("md5", "sha1", "sha256", "sha512")
# Words in the name of a feature that tells of places in the picture.
_PLACE = re.compile(
    r"(?<![a-z])(b?box(es)?|[xy]_?(min|max)|masks?|segmentations?|polygons?|(key)?points?"
    r"|landmarks?|area)(?![a-z])",
    re.IGNORECASE,
)


def updated(row: Mapping[str, Any], feature: str, picture: Picture) -> dict[str, Any]:
    """New values for the features that describe the picture in ``feature``, as it is now.

    Beside ``image/encoded`` those are named as ``image/format`` is, and beside ``image`` also as
    ``image_format`` or ``format``. That leaves out ``image/segmentation/format``, a mask's.
    """
    stem = re.sub(r"[/_.](encoded|raw|data|bytes)$", "", feature)
    optional = "" if feature.endswith("/encoded") else "?"
    own = re.compile(rf"({re.escape(stem)}[/_.]){optional}(key/)?")
    with Image.open(io.BytesIO(picture.data)) as image:  # Only its header is read.
        facts = {
            name: _fact(name[start.end() :], value, picture, image)
            for name, value in row.items()
            if (start := own.match(name))
        }
    return {name: fact for name, fact in facts.items() if fact is not None}


def _fact(word: str, old: Any, picture: Picture, image: Image.Image) -> Any:
    """What is true now, spelled as ``old`` is. None if ``old`` is no such fact."""
    channels = len(image.getbands()) if image.mode != "P" else 3
    match word, old:
        case "format", bytes() if found := _FORMAT.fullmatch(old):
            name = (image.format or "").encode()
            if found[2].upper().replace(b"JPG", b"JPEG") == name:
                return old
            return (found[1] or b"") + (name if found[2].isupper() else name.lower())
        case _, bytes() if word in _HASHES:
            digest = hashlib.new(word, picture.data, usedforsecurity=False).digest()
            return digest if len(old) == len(digest) else digest.hex().encode()
        case "channels" | "depth", 1 | 2 | 3 | 4 if isinstance(old, int):
            return channels
        case "colorspace", bytes():
            return (b"GRAY", b"GRAYA", b"RGB", b"RGBA")[channels - 1]
        case "height" | "width", int():
            return getattr(picture, word)
        case "shape", [int(), int(), *rest] if len(rest) <= 1:
            return [picture.height, picture.width, channels][: len(old)]
    return None


def places(row: Mapping[str, Any]) -> dict[str, Any]:
    """The features that seem to tell of places in the picture."""
    return {name: value for name, value in row.items() if _PLACE.search(name) and _items(value)}


def check_places(row: Mapping[str, Any], before: Picture, after: Picture) -> Iterator[str]:
    """Warns of boxes, masks and the like that ``--resize`` has left behind.

    Raises `MisfitError` if it has turned their picture: nothing tells which way up they were drawn.
    """
    found = places(row)
    if before.orientation != 1:
        if found:
            raise MisfitError(
                f"--resize would turn the picture by its EXIF, but not {min(found)}. "
                "Build without --resize"
            )
        yield "--resize turned some pictures upright. Features that tell of places were not turned."
    elif before[1:3] != after[1:3]:
        for name in sorted(name for name in found if not _are_shares(found[name])):
            yield f"{name} may count pixels, and --resize has not scaled it with its picture."


def _are_shares(value: Any) -> bool:
    """As corners from 0 to 1 are, which may lie a little outside. So is a flag or a format."""
    if isinstance(value, bytes) and _FORMAT.fullmatch(value):
        return True
    return all(isinstance(item, int | float) and abs(item) <= 2 for item in _items(value))


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
