"""Generates a synthetic BSON dump with the schema of Cdiscount's ``train.bson``, for trials.

A picture shows a textured shape on white. Its category decides the colour and the shape, so a
model can learn it. A bar code along the bottom numbers the picture, so no two are the same.
"""

import collections
import colorsys
import concurrent.futures
import functools
import os
from collections.abc import Iterator

import bson
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from shardwright.core.errors import ShardwrightError
from shardwright.tfrecord.compression import Compressor

SIDE = 180
CATEGORIES = 20
FIRST_CATEGORY = 1_000_000_000
# The shares of products with one to four pictures: 1.74 on average, as in the real dump.
_PICTURES = (0.62, 0.16, 0.08, 0.14)
# With this quality and grain, a picture is about as large as a real one, 5.7 kB.
_QUALITY = 75
_GRAIN = 17
_SHAPE_SIDE = 132
_VARIANTS = 16
# One bit of the bar code fills one of JPEG's 8 x 8 blocks, so compression cannot blur it away.
_BLOCK = 8
_CODE_COLUMNS, _CODE_ROWS = 20, 2
_CODE_TOP = 160
_BATCH = 500


def write(path: str, products: int, seed: int, overwrite: bool, threads: int) -> Iterator[int]:
    """Writes the dump, and yields each batch's number of products. The file appears when whole."""
    if os.path.lexists(path) and not overwrite:
        raise ShardwrightError(f"{path} exists. Name another file, or pass --overwrite.")
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    partial = f"{path}.{os.getpid()}.part"
    compressor = Compressor("gzip" if path.lower().endswith(".gz") else "none")
    try:
        with open(partial, "wb") as file:
            for documents in _batches(products, seed, threads):
                file.write(compressor.compress(b"".join(documents)))
                yield len(documents)
            file.write(compressor.flush())
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def _batches(products: int, seed: int, threads: int) -> Iterator[list[bytes]]:
    """Yields batches in order, drawn a few ahead in threads. JPEG encoding releases the GIL."""
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        ahead: collections.deque[concurrent.futures.Future[list[bytes]]] = collections.deque()
        for first in range(0, products, _BATCH):
            ahead.append(pool.submit(draw_products, first, min(_BATCH, products - first), seed))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def draw_products(first: int, count: int, seed: int) -> list[bytes]:
    """The BSON of the products numbered from ``first``."""
    random = np.random.default_rng([seed, first])
    counts = random.choice(len(_PICTURES), _BATCH, p=_PICTURES) + 1
    categories = random.integers(CATEGORIES, size=_BATCH)
    room = (_VARIANTS, _CODE_TOP - _SHAPE_SIDE, SIDE - _SHAPE_SIDE)
    poses = random.integers(room, size=(_BATCH, len(_PICTURES), len(room))).tolist()
    documents = []
    for index in range(count):
        product, category = first + index, int(categories[index])
        imgs = [
            {"picture": _draw(_shape(category, variant, seed), top, left, product * 4 + number)}
            for number, (variant, top, left) in enumerate(poses[index][: counts[index]])
        ]
        fields = {"_id": product, "imgs": imgs, "category_id": FIRST_CATEGORY + category}
        documents.append(bson.encode(fields))
    return documents


def _draw(shape: NDArray[np.uint8], top: int, left: int, serial: int) -> bytes:
    canvas = np.full((SIDE, SIDE, 3), 255, np.uint8)
    canvas[top : top + _SHAPE_SIDE, left : left + _SHAPE_SIDE] = shape
    for row in range(_CODE_ROWS):
        bits = (serial >> row * _CODE_COLUMNS >> np.arange(_CODE_COLUMNS)) & 1
        line = np.repeat((255 - 40 * bits).astype(np.uint8), _BLOCK * 3).reshape(-1, 3)
        canvas[_CODE_TOP + row * _BLOCK :][:_BLOCK, _BLOCK : _BLOCK + len(line)] = line
    encoded: bytes = simplejpeg.encode_jpeg(canvas, _QUALITY, colorsubsampling="420")
    return encoded


@functools.lru_cache(maxsize=CATEGORIES * _VARIANTS)
def _shape(category: int, variant: int, seed: int) -> NDArray[np.uint8]:
    random = np.random.default_rng([seed, category, variant])
    y, x = np.abs(np.mgrid[-1 : 1 : _SHAPE_SIDE * 1j, -1 : 1 : _SHAPE_SIDE * 1j])
    radius = np.hypot(x, y)
    outlines = (radius < 1, np.maximum(x, y) < 0.9, np.minimum(x, y) < 0.5, abs(radius - 0.7) < 0.3)
    hue = category // len(outlines) / (CATEGORIES // len(outlines))
    colour = 255 * np.array(colorsys.hsv_to_rgb(hue, 0.7, random.uniform(0.55, 0.85)))
    pixels = colour + random.normal(0, _GRAIN, (_SHAPE_SIDE, _SHAPE_SIDE, 1))
    inside = outlines[category % len(outlines)][..., np.newaxis]
    return np.where(inside, pixels.clip(0, 255), 255).astype(np.uint8)
