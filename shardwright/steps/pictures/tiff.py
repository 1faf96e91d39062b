"""What a viewer shows of a TIFF, for those that Pillow refuses, cuts to 8 bits or misreads."""

from collections.abc import Iterator

import numpy as np
from PIL.ExifTags import Base as Tag

from shardwright.steps.pictures import tiff_samples
from shardwright.steps.pictures.tiff_samples import Tags

# The values of PhotometricInterpretation, and how many channels each has for its colours.
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK = 0, 1, 2, 3, 5
_COLOURS = {_WHITE_IS_ZERO: 1, _GREY: 1, _RGB: 3, _CMYK: 4}
_FROM_A_SENSOR = (32803, 34892)
# The values of ExtraSamples. Colours are stored multiplied by an associated alpha.
_NO_ALPHA, _ASSOCIATED, _UNASSOCIATED = 0, 1, 2


def is_camera_raw(tags: Tags) -> bool:
    """DNG, NEF, ARW and others are TIFF files, whose first page is often only a thumbnail."""
    is_thumbnail = tags.get(Tag.NewSubfileType, 0) & 1
    has_raw_page = Tag.DNGVersion in tags or (Tag.SubIFDs in tags and Tag.Make in tags)
    return bool(is_thumbnail and has_raw_page) or _photometric(tags) in _FROM_A_SENSOR


def is_unusual(data: bytes, tags: Tags) -> bool:
    """Whether `pixels` is needed. Pillow is right for the others, if it reads them."""
    if _photometric(tags) not in _COLOURS:
        return False
    is_grey = _COLOURS[_photometric(tags)] == 1
    return tags.get(Tag.Compression, 1) in tiff_samples.BYTEWISE and (
        tiff_samples.bits(tags) not in ((1, 2, 4, 8) if is_grey else (8,))
        or tiff_samples.kind(tags) != "u"
        or tags.get(Tag.PlanarConfiguration) == 2
        or (_photometric(tags) != _RGB and bool(_extras(tags)))
        or data.startswith(b"MM\0+")  # Big-endian BigTIFF.
    )


def pixels(data: bytes, tags: Tags) -> tuple[np.ndarray, list[str]]:
    """Upright grey, RGB or RGBA samples of 8 or 16 bits, and what their conversion changed."""
    samples, photometric = tiff_samples.read(data, tags), _photometric(tags)
    count, alpha, bits = _COLOURS[photometric], _alpha(tags), tiff_samples.bits(tags)
    if samples.shape[2] < count:
        raise ValueError("it has too few channels for its colours")
    colours, changes = _unsigned(samples[..., :count], bits)
    white = np.iinfo(colours.dtype).max
    if alpha is not None:
        opacity = _unsigned(samples[..., count + alpha, None], bits)[0]
        if _extras(tags)[alpha] == _ASSOCIATED:
            divided = colours * np.uint32(white) // np.maximum(opacity, 1) * (opacity > 0)
            colours = np.minimum(divided, white).astype(colours.dtype)
    if photometric in (_WHITE_IS_ZERO, _CMYK):
        colours = white - colours
    if photometric == _CMYK:
        mixed = colours[..., :3].astype(np.uint32) * colours[..., 3:]
        colours = ((mixed + white // 2) // white).astype(colours.dtype)
    if alpha is not None:
        colours = np.dstack([np.broadcast_to(colours, (*colours.shape[:2], 3)), opacity])
    return _upright(colours, tags.get(Tag.Orientation, 1)), changes


def losses(tags: Tags) -> Iterator[str]:
    """What no PNG can keep of the file, whoever decodes it."""
    if tags.next or Tag.SubIFDs in tags:
        yield "only its first page was kept"
    if _photometric(tags) == _CMYK:
        yield "its CMYK colours were converted to RGB"
    if len(_extras(tags)) > (_alpha(tags) is not None):
        yield "its extra channels were left out"
    if _photometric(tags) == _PALETTE and any(v % 257 and v % 256 for v in tags[Tag.ColorMap]):
        yield "its 16-bit palette was cut to 8 bits"
    if Tag.InterColorProfile in tags:
        yield "its colour profile was left out"


def _photometric(tags: Tags) -> int:
    """The tag is required. Without it, libtiff takes zero for white only in a fax."""
    default = _WHITE_IS_ZERO if tiff_samples.bits(tags) == 1 else _GREY
    return int(tags.get(Tag.PhotometricInterpretation, default))


def _extras(tags: Tags) -> tuple[int, ...]:
    """What each channel after the colours is. RGB with an unexplained fourth one is RGBA."""
    colours = _COLOURS.get(_photometric(tags), 1 if _photometric(tags) == _PALETTE else 3)
    count = max(0, tags.get(Tag.SamplesPerPixel, 1) - colours)
    is_rgba = _photometric(tags) == _RGB and count == 1
    stated = tags.get(Tag.ExtraSamples, (_UNASSOCIATED,) if is_rgba else ())
    return (*stated, *[_NO_ALPHA] * min(count, 2**16))[:count]


def _alpha(tags: Tags) -> int | None:
    """Which of the `_extras` is the alpha."""
    return next((at for at, meaning in enumerate(_extras(tags)) if meaning != _NO_ALPHA), None)


def _unsigned(samples: np.ndarray, bits: int) -> tuple[np.ndarray, list[str]]:
    """The samples from black at zero to white at the greatest uint8 or uint16."""
    if samples.dtype.kind == "f" or bits > 16:
        return _without_a_range(samples, bits)
    levels, changes = samples, []
    if samples.dtype.kind == "i":
        levels = samples.astype(np.int32) + 2 ** (bits - 1)
        changes.append(f"its signed samples were raised by {2 ** (bits - 1):,}")
    stored = np.uint8 if bits <= 8 else np.uint16
    if bits not in (8, 16):
        top = 2**bits - 1
        levels = (levels.astype(np.uint32) * np.iinfo(stored).max + top // 2) // top
        changes.append(f"its {bits}-bit samples were scaled to {np.iinfo(stored).bits} bits")
    return levels.astype(stored, copy=False), changes


def _without_a_range(samples: np.ndarray, bits: int) -> tuple[np.ndarray, list[str]]:
    """Wider types are seldom filled, so the type does not tell which value is white."""
    if not np.isfinite(samples).all():
        raise ValueError("some of its samples are NaN or infinite. Replace them with numbers")
    is_float = samples.dtype.kind == "f"
    usual = 1 if is_float else 0xFFFF
    least, greatest = min(0, samples.min().item()), samples.max().item()
    greatest = usual if least == 0 and greatest <= usual else max(0, greatest)
    if not is_float and (least, greatest) == (0, usual):
        return samples.astype(np.uint16), [f"its {bits}-bit samples fit 16 bits, and were kept"]
    scaled = np.rint((samples.astype(np.float64) - least) * (0xFFFF / (greatest - least)))
    change = (
        f"its {bits}-bit {'floating-point ' * is_float}samples were rounded to 16 bits, "
        f"on a scale from {least:.10g} to {greatest:.10g}"
    )
    return scaled.astype(np.uint16), [change]


def _upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """Pillow turns the other TIFF files as it decodes them."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return samples[::down, ::across]
