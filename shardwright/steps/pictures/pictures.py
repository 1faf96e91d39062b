"""Makes sure that TensorFlow will decode a picture, and finds the size that it will decode to.

The reference decoder is ``tf.io.decode_image(data, channels=3, expand_animations=False)``.
"""

import contextlib
import functools
import io
import warnings
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from shardwright.steps.pictures import picture_formats
from shardwright.steps.pictures.features import Check

# TensorFlow refuses a picture of 2**29 values or more, and a picture can have four channels.
MAX_PIXELS = 2**27 - 1
# libpng's limit, and so TensorFlow's.
MAX_SIDE = 1_000_000
_JPEG = b"\xff\xd8\xff"
_REPAIR_QUALITY = 95


class BadPictureError(Exception):
    """No decoder reads the picture, or it is past a limit."""


class Picture(NamedTuple):
    data: bytes
    height: int
    width: int
    orientation: int = 1
    """From EXIF. TensorFlow ignores it, so any value but 1 decodes turned or mirrored."""
    repair: str | None = None
    """Why the picture was re-encoded. None if it needed no repair."""


def check(data: bytes, depth: Check = "decode") -> Picture:
    """The picture as it should be stored: unchanged if TensorFlow reads it, or else re-encoded."""
    fault = None
    if data.startswith(_JPEG):
        try:
            return _check_jpeg(data, depth)
        except (ValueError, KeyError) as error:
            fault = f"irregular JPEG ({error})"
    try:
        with warnings.catch_warnings(action="ignore"), _open(data) as image:
            return _check_with_pillow(image, data, depth, fault)
    except BadPictureError:
        raise
    except UnidentifiedImageError:
        raise BadPictureError(fault or "the bytes are no picture in a known format") from None
    except Image.DecompressionBombError:
        raise BadPictureError(f"the picture is past the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Pillow's decoders raise a dozen unrelated kinds.
        raise BadPictureError(f"the picture does not decode: {error}") from None


def _check_jpeg(data: bytes, depth: Check) -> Picture:
    height, width, has_exif = picture_formats.jpeg_header(data)
    _check_size(height, width)
    if depth == "decode":
        # Decoding in grey at 1/8 scale is cheap, and still checks all the entropy-coded data.
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    if has_exif:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
            return Picture(data, height, width, _orientation(_open(data)))
    return Picture(data, height, width)


def _check_with_pillow(image: Image.Image, data: bytes, depth: Check, fault: str | None) -> Picture:
    _check_size(image.height, image.width)
    fault = fault or picture_formats.header_fault(image, data)
    if depth == "decode" or fault:
        image.load()
        fault = fault or picture_formats.body_fault(image, data)
    orientation = _orientation(image)
    if fault:
        data = _reencode(image, orientation)
    return Picture(data, image.height, image.width, orientation, fault)


def _check_size(height: int, width: int) -> None:
    if not (0 < height * width <= MAX_PIXELS and max(height, width) <= MAX_SIDE):
        raise BadPictureError(
            f"a picture of {width} x {height} is outside the limits of 1 to {MAX_PIXELS:,} pixels "
            f"and {MAX_SIDE:,} a side"
        )


@functools.cache
def _formats() -> list[str]:
    Image.init()
    # EPS is left out, because Pillow would run Ghostscript on the input.
    return [name for name in Image.ID if name != "EPS"]


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=_formats())


def _orientation(image: Image.Image) -> int:
    try:
        # Call the base class, since PNG's getexif decodes all pixels to find EXIF after them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # Damaged EXIF does no harm to the pixels.
        return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def _reencode(image: Image.Image, orientation: int) -> bytes:
    """A JPEG stays a JPEG. All else becomes a PNG of its first frame, which loses no pixel."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    output, tags = io.BytesIO(), exif.tobytes() if orientation != 1 else b""
    pixels = _storable(image)
    pixels.info = {}
    if image.format in ("JPEG", "MPO"):
        pixels.save(output, "JPEG", quality=_REPAIR_QUALITY, exif=tags)
    else:
        pixels.save(output, "PNG", compress_level=3, exif=tags)
    return output.getvalue()


def _storable(image: Image.Image) -> Image.Image:
    """The pixels in a mode that PNG has. Pillow's own conversion would clip 16-bit greys to 255."""
    if image.mode.startswith("I"):
        greys = np.asarray(image)
        if greys.min() < 0 or greys.max() > 0xFFFF:
            raise BadPictureError("the picture's values do not fit 16 bits")
        return Image.fromarray(greys.astype(np.uint16))
    if image.mode == "F":
        raise BadPictureError("the picture has floating-point values, of no known range")
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image.convert("L" if image.mode in ("1", "L") else "RGB")
