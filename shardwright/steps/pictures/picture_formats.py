"""Where TensorFlow's decoders are narrower or stricter than Pillow's.

These checks prefer false alarms: a fault only makes the picture be re-encoded, not rejected.
"""

import re
import struct
import zlib
from collections.abc import Iterator

from PIL import Image, ImageSequence

_SEGMENT = struct.Struct(">HH").unpack_from
_FRAME = struct.Struct(">BHH").unpack_from
_PNG_ORDER = re.compile(rb"IHDR\.*(PLTE\.*)?(IDAT)+\.*IEND")
_PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# The first column and row, and the steps, of each pass of an interlaced PNG.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)
# TensorFlow holds every frame of a GIF at once, even when asked for the first.
_MAX_GIF_PIXELS = 2**27


def jpeg_header(data: bytes) -> tuple[int, int, bool]:
    """Height, width, and whether there is EXIF. Raises `ValueError` for all but common JPEG."""
    offset, frame, has_exif = 2, None, False
    try:
        while (segment := _SEGMENT(data, offset))[0] != 0xFFDA:
            marker, length = segment
            if marker < 0xFFC0 or marker == 0xFFFF:
                raise ValueError("stray bytes stand between its segments")
            if marker <= 0xFFC2:  # Baseline, extended or progressive, all with Huffman codes.
                frame = _FRAME(data, offset + 4)
            elif marker in (0xFFC9, 0xFFCA):
                raise ValueError("it has arithmetic coding")
            has_exif |= marker == 0xFFE1
            offset += 2 + length
    except struct.error:
        raise ValueError("its header is cut short") from None
    if frame is None or frame[0] != 8:
        raise ValueError("it is not an 8-bit JPEG with Huffman coding")
    return frame[1], frame[2], has_exif


def header_fault(image: Image.Image, data: bytes) -> str | None:
    """Why TensorFlow might misread the picture, judging by its header. None if all is well."""
    match image.format:
        case "PNG":
            return None
        case "GIF":
            # TensorFlow takes the size from the frames, and Pillow from the canvas.
            covered = image.tile and image.tile[0][1] == (0, 0, *image.size)  # type: ignore[attr-defined]
            return None if covered else "GIF whose first frame is smaller than its canvas"
        case "BMP":
            return _bmp_fault(image, data)
        case "WEBP" if image.mode != "RGB" or b"ANIM" in data[:64] or _webp_alpha(data):
            return "WebP with transparency or animation, which TensorFlow does not read as RGB"
        case "WEBP":
            return None
        case other:
            return f"TensorFlow does not read {other}"


def body_fault(image: Image.Image, data: bytes) -> str | None:
    """Like `header_fault`, for the data after the header. Pillow must have decoded ``image``."""
    try:
        if image.format == "PNG":
            _check_png(data)
        elif image.format == "GIF":
            _check_gif(image, data)
    except Exception as error:  # The checks' own errors, and Pillow's on a later frame.
        return f"irregular {image.format} ({error})"
    finally:
        if image.tell():
            image.seek(0)
    return None


def _webp_alpha(data: bytes) -> bool:
    return data[12:16] == b"VP8X" and bool(data[20] & 0x12)


def _bmp_fault(image: Image.Image, data: bytes) -> str | None:
    start, header, _, _, _, bits, compression = struct.unpack_from("<IIiiHHI", data.ljust(34), 10)
    # TensorFlow ignores palettes and bit masks: it would take colour indexes for grey levels.
    if header < 40 or compression or not (bits in (24, 32) or (bits == 8 and image.mode == "L")):
        return "TensorFlow reads only uncompressed BMP without a palette"
    row = (image.width * bits + 31) // 32 * 4
    if start < 14 + header or len(data) != start + row * image.height:
        return "BMP whose size differs from what its header says"
    return None


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, offset)
        end = offset + 8 + length
        if zlib.crc32(data[offset + 4 : end]) != struct.unpack_from(">I", data, end)[0]:
            raise ValueError("a chunk does not match its checksum")
        yield kind, data[offset + 8 : end]
        offset = end + 4


def _check_png(data: bytes) -> None:
    """Checks a PNG as strictly as libpng. Pillow skips checksums and stops at the last row."""
    chunks = list(_png_chunks(data))
    width, height, bits, colour, *methods = struct.unpack(">IIBBBBB", chunks[0][1])
    # A lower-case first letter marks a chunk that a decoder may pass over.
    order = b"".join(kind if kind[:1].isupper() else b"." for kind, _ in chunks)
    if not (all(kind.isalpha() for kind, _ in chunks) and _PNG_ORDER.fullmatch(order)):
        raise ValueError("its chunks are unknown or out of order")
    palette = next((len(body) for kind, body in chunks if kind == b"PLTE"), 0)
    if methods not in ([0, 0, 0], [0, 0, 1]) or (colour == 3 and palette not in range(3, 769, 3)):
        raise ValueError("its header or palette is invalid")
    expected = 0
    for left, top, across, down in _ADAM7 if methods[2] else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            row = 1 + (columns * bits * _PNG_SAMPLES[colour] + 7) // 8
            expected += row * len(range(top, height, down))
    # wbits=0 uses the window size in the zlib header, as libpng does.
    inflate = zlib.decompressobj(wbits=0)
    stream = b"".join(body for kind, body in chunks if kind == b"IDAT")
    if len(inflate.decompress(stream, expected + 1)) != expected or not inflate.eof:
        raise ValueError("its pixel data have the wrong length")


def _check_gif(image: Image.Image, data: bytes) -> None:
    """Pillow stops after one frame and skips stray bytes. TensorFlow reads every block."""
    frames, offset = 0, 13 + _gif_palette(data[10])
    while (kind := data[offset]) != 0x3B:
        if kind == 0x2C:
            left, top, width, height, flags = struct.unpack_from("<HHHHB", data, offset + 1)
            frames += 1
            if not (left < left + width <= image.width and top < top + height <= image.height):
                raise ValueError("a frame lies outside the canvas")
            if frames * image.width * image.height > _MAX_GIF_PIXELS:
                raise ValueError("it has too many frames")
            offset += 10 + _gif_palette(flags)
            if not (_gif_palette(flags) or _gif_palette(data[10])) or not 2 <= data[offset] <= 8:
                raise ValueError("a frame has no valid palette")
            offset += 1
        elif kind == 0x21:
            offset += 2
        else:
            raise ValueError("stray bytes stand between its blocks")
        while data[offset]:
            offset += 1 + data[offset]
        offset += 1
    for frame in ImageSequence.Iterator(image):
        frame.load()


def _gif_palette(flags: int) -> int:
    return 3 << (flags & 7) + 1 if flags & 0x80 else 0
