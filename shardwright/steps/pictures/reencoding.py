"""Writes a picture again, in a form that TensorFlow reads, and tells what is lost by that."""

import io
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image

from shardwright.steps.pictures import transparency

_JPEG_QUALITY = 95
_PNG_LEVEL = 3
_JPEGS = ("JPEG", "MPO")


def encode(image: Image.Image, data: bytes, orientation: int) -> bytes:
    """A JPEG stays a JPEG. All else becomes a PNG of its first frame."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    output, tags = io.BytesIO(), exif.tobytes() if orientation != 1 else b""
    pixels = _storable(image, data)
    pixels.info = {}
    if image.format in _JPEGS:
        pixels.save(output, "JPEG", quality=_JPEG_QUALITY, exif=tags)
    else:
        pixels.save(output, "PNG", compress_level=_PNG_LEVEL, exif=tags)
    return output.getvalue()


def losses(image: Image.Image, data: bytes) -> Iterator[str]:
    """What `encode` does not keep. A TIFF's tags tell more, so `tiff.losses` speaks for those."""
    if image.mode == "LAB":
        yield "its Lab colours were converted to RGB"
    if image.format == "TIFF":
        return
    if image.format in _JPEGS:
        yield f"it was compressed again, at quality {_JPEG_QUALITY}"
    if _has_more_frames(image):
        yield "only its first frame was kept"
    if image.mode == "CMYK":
        yield "its CMYK colours were converted to RGB"
    if _is_deep(image, data) and not _stays_deep(image):
        yield "its samples were cut to 8 bits"
    if image.info.get("icc_profile"):
        yield "its colour profile was left out"


def encode_samples(samples: np.ndarray) -> bytes:
    """A PNG of 8-bit or 16-bit samples, with 1, 3 or 4 channels."""
    height, width, channels = samples.shape
    if samples.dtype == np.uint8 or channels == 1:
        return encode(Image.fromarray(samples[..., 0] if channels == 1 else samples), b"", 1)
    # Pillow has no mode for 16-bit colour. Filter 2 stores each row's difference from the last.
    rows = samples.astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1])), 0, 2, axis=1)
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 16, 2 if channels == 3 else 6),
        b"IDAT" + zlib.compress(filtered.tobytes(), _PNG_LEVEL),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"".join([b"\x89PNG\r\n\x1a\n", *framed])


def _storable(image: Image.Image, data: bytes) -> Image.Image:
    """The pixels in a mode that PNG has. Pillow's own conversion would clip 16-bit greys to 255."""
    if _stays_deep(image):
        greys = np.asarray(image)
        if greys.min() < 0 or greys.max() > 0xFFFF:
            raise ValueError("its values do not fit 16 bits")
        return Image.fromarray(greys.astype(np.uint16))
    if image.mode == "F":
        raise ValueError("it has floating-point values, of no known range")
    if transparency.is_declared(image, data):
        return transparency.rgba(image, data)
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def _stays_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") and not image.has_transparency_data


def _has_more_frames(image: Image.Image) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except Exception:  # Pillow looked for a second frame, and found a damaged one.
        return True


def _is_deep(image: Image.Image, data: bytes) -> bool:
    """Whether the file has over 8 bits a sample, which Pillow's colour modes do not tell."""
    match image.format:
        case "PNG":
            return data[transparency.PNG_BITS] == 16
        case "SGI":
            return data[3] == 2
        case "AVIF":
            return bool(data.partition(b"av1C")[2][2] & 0x40)
        case "JPEG2000":
            return data.partition(b"\xff\x4f\xff\x51")[2][38] & 0x7F >= 8
        case "PPM" if image.mode == "RGB":
            lines = (line.partition(b"#")[0] for line in data[:4096].splitlines())
            return int(b" ".join(lines).split()[3]) > 255
    return False
