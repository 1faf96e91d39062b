"""Reads the samples of a TIFF page as they are stored, whatever their size, type and layout.

Pillow has no mode for most of them, such as 16-bit colour, but its libtiff decompresses them all.
So each plane is described to Pillow as a picture of 8-bit greys, with a pixel for each stored byte.
tifffile would do this only with imagecodecs, a 26 MB package, which it needs even for LZW.
"""

import io
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

Tags = TiffImagePlugin.ImageFileDirectory_v2

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# The compressions that work on bytes: none, LZW, Deflate (twice), PackBits, LZMA and Zstandard.
BYTEWISE = (1, 5, 8, 32946, 32773, 34925, 50000)
# The values of SampleFormat, as NumPy's kinds.
_KINDS = {1: "u", 2: "i", 3: "f", 4: "u"}
# As much as the largest picture takes with four 16-bit channels.
_MAX_BYTES = 2**30
_LONG = 4


def first_page(data: bytes) -> Tags:
    """Its tags. Pillow's own reader refuses a page that it has no mode for."""
    # Pillow takes only the little-endian signature for BigTIFF's.
    header = b"II+\0" + data[4:16] if b"+" in data[2:4] else data[:8]
    tags, file = Tags(header, prefix=data[:2]), io.BytesIO(data)
    file.seek(struct.unpack(_order(tags) + ("4xI" if len(header) == 8 else "8xQ"), header)[0])
    tags.load(file)
    return tags


def bits(tags: Tags) -> int:
    """Of the widest sample."""
    return int(max(tags.get(Tag.BitsPerSample, (1,))))


def kind(tags: Tags) -> str:
    """``u``, ``i`` or ``f``, for unsigned, signed and floating-point samples."""
    return _KINDS[tags.get(Tag.SampleFormat, (1,))[0]]


def read(data: bytes, tags: Tags) -> np.ndarray:
    """The samples by row, column and channel. The compression must be one of `BYTEWISE`."""
    channels = tags.get(Tag.SamplesPerPixel, 1)
    if len(set(tags.get(Tag.BitsPerSample, ()))) > 1:
        raise ValueError("its channels differ in depth")
    planes = channels if tags.get(Tag.PlanarConfiguration) == 2 else 1
    width, height = tags[Tag.ImageWidth], tags[Tag.ImageLength]
    # A strip is read as a tile that is as wide as the picture.
    tile_width = tags.get(Tag.TileWidth, width)
    across, in_row = -(-width // tile_width), tile_width * channels // planes
    row_bytes = (in_row * bits(tags) + 7) // 8
    if planes * height * across * max(row_bytes, in_row) > _MAX_BYTES:
        raise ValueError("its samples are past the limit of 1 GiB")
    found = []
    for plane in range(planes):
        layout = _layout(tags, plane, planes, row_bytes, across)
        rows = _decompressed(data, layout).reshape(height * across, row_bytes)
        samples = _samples(rows, tags, in_row, channels // planes)
        found.append(samples.reshape(height, across * tile_width, -1)[:, :width])
    return np.concatenate(found, axis=2)


def _order(tags: Tags) -> str:
    return "<" if tags.prefix == b"II" else ">"


def _layout(
    tags: Tags, plane: int, planes: int, row_bytes: int, across: int
) -> dict[int, Sequence[int]]:
    """The tags that describe the bytes of one plane as greys."""
    height = tags[Tag.ImageLength]
    layout: dict[int, Any] = {
        Tag.ImageWidth: [row_bytes * across],
        Tag.ImageLength: [height],
        Tag.BitsPerSample: [8],
        Tag.Compression: [tags.get(Tag.Compression, 1)],
        Tag.PhotometricInterpretation: [1],
        Tag.FillOrder: [tags.get(Tag.FillOrder, 1)],
    }
    if Tag.TileWidth in tags:
        rows, places = tags[Tag.TileLength], (Tag.TileOffsets, Tag.TileByteCounts)
        layout |= {Tag.TileWidth: [row_bytes], Tag.TileLength: [rows]}
    else:
        rows = min(height, tags.get(Tag.RowsPerStrip, height))
        places = Tag.StripOffsets, Tag.StripByteCounts
        layout[Tag.RowsPerStrip] = [rows]
    count = across * -(-height // rows)
    if len(tags[places[0]]) < count * planes:
        raise ValueError("some of its strips or tiles are missing")
    own = slice(plane * count, (plane + 1) * count)
    return layout | {tag: tags[tag][own] for tag in places if tag in tags}


def _decompressed(data: bytes, layout: Mapping[int, Sequence[int]]) -> np.ndarray:
    """Puts a new header before the strips and new tags after them, and has Pillow decode that."""
    lists, entries = b"", b""
    for tag, values in sorted(layout.items()):
        first = values[0] if len(values) == 1 else len(data) + len(lists)
        entries += struct.pack("<HHII", tag, _LONG, len(values), first)
        lists += struct.pack(f"<{len(values)}I", *values)
    offsets = layout.get(Tag.StripOffsets) or layout[Tag.TileOffsets]
    sizes = layout.get(Tag.StripByteCounts) or layout.get(Tag.TileByteCounts) or [0] * len(offsets)
    if any(offset + size > len(data) for offset, size in zip(offsets, sizes, strict=True)):
        raise ValueError("the file is truncated")
    header = b"II*\0" + struct.pack("<I", len(data) + len(lists))
    page = struct.pack("<H", len(layout)) + entries + bytes(4)
    file = io.BytesIO(b"".join([header, memoryview(data)[8:], lists, page]))
    with TiffImagePlugin.TiffImageFile(file) as greys:
        # With its memory given, Pillow does not hold these bytes to its limit for pixels.
        greys.im = Image.new("L", greys.size).im
        return np.asarray(greys)


def _samples(rows: np.ndarray, tags: Tags, in_row: int, channels: int) -> np.ndarray:
    """From the bytes of each row of a tile to its samples, with the predictor undone."""
    depth, count = bits(tags), len(rows)
    predictor = tags.get(Tag.Predictor, 1) if tags.get(Tag.Compression, 1) not in (1, 32773) else 1
    if depth not in (8, 16, 32, 64):
        if depth > 16 or kind(tags) == "f" or predictor != 1:
            raise ValueError(f"its {depth}-bit samples cannot be read. Save it with 8 or 16 bits")
        return _unpacked(rows, depth, in_row, kind(tags))
    size, order = depth // 8, _order(tags)
    if predictor == 3:  # Differences of bytes, with all the highest bytes of a row first.
        rows = rows.reshape(count, -1, channels).cumsum(axis=1, dtype=np.uint8)
        rows, order = rows.reshape(count, size, in_row).transpose(0, 2, 1).copy(), ">"
    whole = rows.view(f"{order}u{size}").astype(f"u{size}").reshape(count, -1, channels)
    if predictor == 2:
        whole = whole.cumsum(axis=1, dtype=whole.dtype)
    return whole.view(f"{kind(tags)}{size}")


def _unpacked(rows: np.ndarray, depth: int, in_row: int, kind: str) -> np.ndarray:
    """Samples that do not fill whole bytes, such as 12-bit ones. The highest bit comes first."""
    first = np.arange(in_row) * depth
    padded, window = np.pad(rows, ((0, 0), (0, 2))), np.zeros((len(rows), in_row), np.uint32)
    for byte in range(3):
        window |= padded[:, first // 8 + byte].astype(np.uint32) << 24 - 8 * byte
    window <<= (first % 8).astype(np.uint32)
    samples: np.ndarray = (window.view(f"{kind}4") >> 32 - depth).astype(f"{kind}2")
    return samples
