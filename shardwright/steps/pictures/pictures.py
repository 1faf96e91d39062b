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

from shardwright.steps.pictures import (
    picture_formats,
    reencoding,
    tiff,
    tiff_samples,
    transparency,
    unreadable,
)
from shardwright.steps.pictures.features import Check

# TensorFlow refuses a picture of 2**29 values or more, and a picture can have four channels.
MAX_PIXELS = 2**27 - 1
# libpng's limit, and so TensorFlow's.
MAX_SIDE = 1_000_000
_JPEG = b"\xff\xd8\xff"


class BadPictureError(Exception):
    """No decoder reads the picture, or it is past a limit."""


class Picture(NamedTuple):
    data: bytes
    height: int
    width: int
    orientation: int = 1
    """From EXIF. TensorFlow ignores it, so any value but 1 decodes turned or mirrored."""
    repair: str | None = None
    """Why the picture was re-encoded, and what that changed. None if it needed no repair."""
    transparent: bool = False
    """Whether a pixel is less than opaque or, if only the header was checked, may be."""


def check(data: bytes, depth: Check = "decode", fault: str | None = None) -> Picture:
    """The picture as it should be stored: unchanged if TensorFlow reads it, or else re-encoded.

    ``fault`` is a reason to re-encode it in any case.
    """
    if data.startswith(_JPEG) and not fault:
        try:
            return _check_jpeg(data, depth)
        except (ValueError, KeyError) as error:
            fault = f"irregular JPEG ({error})"
    try:
        with warnings.catch_warnings(action="ignore"):
            if data.startswith(tiff_samples.SIGNATURES):
                return _convert_tiff(data)
            with _open(data) as image:
                return _check_with_pillow(image, data, depth, fault)
    except BadPictureError:
        raise
    except UnidentifiedImageError:
        cause = fault or unreadable.explain(data) or "the bytes are no picture in a known format"
    except Image.DecompressionBombError:
        cause = f"the picture is past the limit of {MAX_PIXELS:,} pixels"
    except Exception as error:  # Pillow's decoders raise a dozen unrelated kinds.
        cause = f"the picture does not decode: {error}"
        # Pillow also opens some files that it has no decoder for, such as MPEG.
        if not isinstance(error, ValueError):
            cause = unreadable.explain(data) or cause
    raise BadPictureError(cause)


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
        transparent = transparency.is_used(image, data)
    else:
        transparent = transparency.is_declared(image, data)
    orientation, stored = _orientation(image), data
    if fault:
        stored = reencoding.encode(image, data, orientation)
        fault = "; ".join([fault, *reencoding.losses(image, data)])
    return Picture(stored, image.height, image.width, orientation, fault, transparent)


def _convert_tiff(data: bytes) -> Picture:
    tags = tiff_samples.first_page(data)
    if tiff.is_camera_raw(tags):
        raise BadPictureError(unreadable.RAW)
    _check_size(tags[ExifTags.Base.ImageLength], tags[ExifTags.Base.ImageWidth])
    fault = "; ".join(["TensorFlow does not read TIFF", *tiff.losses(tags)])
    if not tiff.is_unusual(data, tags):
        with _open(data) as image:
            return _check_with_pillow(image, data, "decode", fault)
    samples, changes = tiff.pixels(data, tags)
    height, width, channels = samples.shape
    transparent = channels == 4 and bool(samples[..., 3].min() < np.iinfo(samples.dtype).max)
    stored = reencoding.encode_samples(samples)
    return Picture(stored, height, width, 1, "; ".join([fault, *changes]), transparent)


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
    image = Image.open(io.BytesIO(data), formats=_formats())
    # Pillow feeds its decoders 64 kB at a time, but that of arithmetic JPEG cannot wait for more.
    image.decodermaxblock = max(image.decodermaxblock, len(data))
    return image


def _orientation(image: Image.Image) -> int:
    try:
        # Call the base class, since PNG's getexif decodes all pixels to find EXIF after them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # Damaged EXIF does no harm to the pixels.
        return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1
