"""Draws JPEG files, no two the same, into one folder for each class."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import loky
import numpy as np
import numpy.typing as npt
import simplejpeg
from PIL import Image

from benchmarks.inputs import Input

_FILES_A_CLASS = 1300  # As in ImageNet.
_FEWEST_CLASSES = 10
# Modeled on a sample of ImageNet. Each choice comes with its share of the pictures.
_WIDTH_AND_HEIGHT = {
    (500, 375): 0.45,
    (375, 500): 0.14,
    (500, 333): 0.20,
    (333, 500): 0.08,
    (400, 300): 0.05,
    (160, 120): 0.03,
    (640, 480): 0.04,
    (1280, 960): 0.01,
}
_QUALITY_AND_SUBSAMPLING = {(96, "444"): 0.7, (90, "444"): 0.05, (80, "420"): 0.25}
# How much fine detail a texture has, which decides the size of its files.
_GRAINS = (2.5, 4.0, 6.0, 8.5, 12.0, 18.0)
# A photo is a crop of a texture, whose corner is on a grid with this many places each way.
_PLACES = 1000
_TEXTURE_SIDE = _PLACES + max(map(max, _WIDTH_AND_HEIGHT))
_TINY_SIDE = 16
_Choice = TypeVar("_Choice")


def photos(folder: Path, count: int) -> Input:
    """Like ImageNet's: most near 500 x 375, about 110 kB on average, and hard to compress."""
    return _draw(folder, count, _photo)


def tiny(folder: Path, count: int) -> Input:
    """Under 1 kB each, so that what counts is the number of files."""
    return _draw(folder, count, _tiny)


def _draw(folder: Path, count: int, picture: Callable[[int, np.random.Generator], bytes]) -> Input:
    classes = min(count, max(_FEWEST_CLASSES, math.ceil(count / _FILES_A_CLASS)))
    with loky.ProcessPoolExecutor(loky.cpu_count()) as pool:
        jobs = [
            pool.submit(_draw_class, folder / f"n{n:08d}", range(n, count, classes), picture)
            for n in range(classes)
        ]
        for job in jobs:
            job.result()
    return Input(folder, count)


def _draw_class(
    folder: Path, numbers: range, picture: Callable[[int, np.random.Generator], bytes]
) -> None:
    folder.mkdir(parents=True)
    random = np.random.default_rng(numbers.start)
    for number in numbers:
        (folder / f"{folder.name}_{number}.JPEG").write_bytes(picture(number, random))


def _photo(number: int, random: np.random.Generator) -> bytes:
    width, height = _choose(_WIDTH_AND_HEIGHT, random)
    quality, subsampling = _choose(_QUALITY_AND_SUBSAMPLING, random)
    # A stride that shares no factor with the grid visits every place before it repeats one.
    top, left = divmod(number * 618_033 % _PLACES**2, _PLACES)
    crop = _texture(random.choice(_GRAINS))[top : top + height, left : left + width]
    pixels = np.ascontiguousarray(crop)
    return bytes(simplejpeg.encode_jpeg(pixels, quality, colorsubsampling=subsampling))


def _choose(shares: dict[_Choice, float], random: np.random.Generator) -> _Choice:
    return list(shares)[random.choice(len(shares), p=list(shares.values()))]


@functools.cache
def _texture(grain: float) -> npt.NDArray[np.uint8]:
    """Patches of color at several scales, under a gray grain."""
    random, side = np.random.default_rng(0), _TEXTURE_SIDE
    pixels = np.zeros((side, side, 3), np.float32)
    for patch, weight in (200, 0.6), (30, 0.3), (5, 0.1):
        colors = random.integers(0, 256, (side // patch, side // patch, 3), np.uint8)
        pixels += np.float32(weight) * np.asarray(Image.fromarray(colors).resize((side, side)))
    pixels += np.float32(grain) * random.standard_normal((side, side, 1), np.float32)
    return pixels.clip(0, 255).astype(np.uint8)


def _tiny(number: int, random: np.random.Generator) -> bytes:
    noise = random.integers(0, 256, (_TINY_SIDE, _TINY_SIDE, 3), np.uint8)
    return bytes(simplejpeg.encode_jpeg(noise, 75, colorsubsampling="420"))
