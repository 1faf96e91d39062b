import io
import random
import struct

import numpy as np
import pytest
import tensorflow as tf
import tifffile
from PIL import Image, ImageOps

from shardwright.steps.pictures import pictures, resizing
from tests.steps.test_pictures import damaged

LAYOUTS = {
    "plain": {},
    "big-endian strips": {"byteorder": ">", "rowsperstrip": 4},
    "predicted": {"byteorder": ">", "compression": "zlib", "predictor": True, "rowsperstrip": 4},
    "tiled bigtiff": {"byteorder": ">", "bigtiff": True, "tile": (16, 16), "compression": "zlib"},
}


def written(samples, photometric="minisblack", **options):
    if options.get("planarconfig") == "separate":
        samples = samples.transpose(2, 0, 1)
    tifffile.imwrite(file := io.BytesIO(), samples, photometric=photometric, **options)
    return file.getvalue()


def relabelled(data, **tags):
    """For what tifffile writes only with imagecodecs."""
    with tifffile.TiffFile(file := io.BytesIO(data)) as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value)
    return file.getvalue()


def noise(dtype, *channels):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, (19, 35, *channels), dtype)


def stored(data, dtype=np.uint16):
    checked = pictures.check(data)
    pixels = tf.io.decode_png(checked.data, dtype=dtype).numpy()
    assert pixels.shape[:2] == (checked.height, checked.width)
    return pixels.squeeze(), checked.repair


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_colour_keeps_every_bit(dtype, channels, layout, planar):
    samples = noise(dtype, channels)
    pixels, repair = stored(written(samples, "rgb", planarconfig=planar, **LAYOUTS[layout]), dtype)
    np.testing.assert_array_equal(pixels, samples)
    assert repair == "TensorFlow does not read TIFF"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_greys_run_from_the_least_value_of_their_type(dtype, photometric, layout):
    samples, limits = noise(dtype), np.iinfo(dtype)
    pixels, repair = stored(written(samples, photometric, **LAYOUTS[layout]), f"uint{limits.bits}")
    wide = samples.astype(int)
    wanted = wide - limits.min if photometric == "minisblack" else limits.max - wide
    np.testing.assert_array_equal(pixels, wanted)
    assert ("signed" in repair) == (limits.min < 0)


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits"])
def test_deep_samples_are_decompressed(compression):
    Image.fromarray(noise("u2")).save(file := io.BytesIO(), "TIFF", compression=compression)
    np.testing.assert_array_equal(stored(file.getvalue())[0], noise("u2"))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
def test_packed_greys_reach_from_black_to_white(bits, photometric, order):
    top = 2**bits - 1
    levels = np.array([0, top // 3, top])
    row = np.packbits([int(bit) for level in levels for bit in f"{level:0{bits}b}"])
    data = written(np.stack([row, row]), photometric, byteorder=order)
    pixels, _ = stored(relabelled(data, BitsPerSample=bits, ImageWidth=3))
    wanted = levels / top if photometric == "minisblack" else 1 - levels / top
    np.testing.assert_allclose(pixels / 0xFFFF, [wanted, wanted], atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "values", "wanted", "said"),
    [
        ("i4", [0, 7, 60000], [0, 7, 60000], "were kept"),
        ("u4", [0, 2**30, 2**32 - 1], [0, 16384, 65535], "rounded to 16 bits"),
        ("i4", [-1000, 0, 3000], [0, 16384, 65535], "from -1000 to 3000"),
        ("f4", [0, 0.25, 0.75], [0, 16384, 49151], "floating-point .* from 0 to 1"),
        ("f8", [51, 102, 255], [13107, 26214, 65535], "from 0 to 255"),
    ],
)
def test_wide_samples_are_scaled_and_the_scale_is_told(dtype, values, wanted, said):
    samples = np.array([values], dtype)
    pixels, repair = stored(written(samples, byteorder=">"))
    assert pixels.tolist() == wanted
    assert all(part in repair for part in said.split(".*"))
    assert (0xFFFF - stored(written(samples, "miniswhite"))[0]).tolist() == wanted


def test_the_floating_point_predictor_is_undone():
    values, file = noise("u1").astype(np.float32) / 255, io.BytesIO()
    Image.fromarray(values).save(file, "TIFF", compression="tiff_lzw", tiffinfo={317: 3})
    np.testing.assert_array_equal(stored(file.getvalue(), np.uint8)[0], noise("u1"))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_inks_and_associated_alpha_become_plain_colours(dtype):
    top = np.iinfo(dtype).max
    inks = np.array([[[0, top, top, 0], [0, 0, 0, top], [0, 0, 0, top // 5]]], dtype)
    pixels, repair = stored(written(inks, "separated"), dtype)
    assert pixels.tolist() == [[top, 0, 0], [0, 0, 0], [top // 5 * 4] * 3] and "CMYK" in repair
    for photometric, colours in ("rgb", 3), ("minisblack", 1):
        faint = np.full((1, 1, colours + 1), top // 5, dtype)
        data = written(faint, photometric, extrasamples=["assocalpha"])
        assert stored(data, dtype)[0].tolist() == [top, top, top, top // 5]
        assert pictures.check(data).transparent


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_pages_and_channels_that_are_left_out_are_told(dtype):
    pixels, repair = stored(written(np.stack([noise(dtype), noise(dtype)[::-1]])), dtype)
    assert (pixels == noise(dtype)).all() and "only its first page" in repair
    pixels, repair = stored(written(noise(dtype, 4), "rgb", extrasamples=["unspecified"]), dtype)
    assert (pixels == noise(dtype, 4)[..., :3]).all() and "extra channels" in repair


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_picture_is_turned_upright(orientation):
    image = Image.fromarray(noise("u2"))
    image.getexif()[0x0112] = orientation
    data = written(noise("u2"), extratags=[(0x0112, "H", 1, orientation, True)])
    np.testing.assert_array_equal(stored(data)[0], ImageOps.exif_transpose(image))


def test_resizing_starts_from_the_same_pixels():
    result = resizing.resized(written(np.full((8, 8), 0x4000, "u2"), "miniswhite"), 4, "header")
    assert set(tf.io.decode_jpeg(result.data).numpy().flat) == {0xBF}
    assert "cut it to 8 bits" in result.repair


@pytest.mark.parametrize(
    "said", ["RAW", "NaN", "truncated", "134,217,727 pixels", "TIFF that is damaged"]
)
def test_what_cannot_be_shown_is_refused_with_its_cause(said):
    version = [(50706, "B", 4, (1, 4, 0, 0), True)]
    data = {
        "RAW": written(noise("u1", 3), "rgb", subfiletype=1, extratags=version),
        "NaN": written(np.array([[0, np.nan]], "f4")),
        "truncated": written(noise("u2"))[:-9],
        "134,217,727 pixels": relabelled(written(noise("u2")), ImageWidth=2**14, ImageLength=2**14),
        "TIFF that is damaged": b"II*\0" + struct.pack("<I", 999),
    }[said]
    with pytest.raises(pictures.BadPictureError, match=said):
        pictures.check(data)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_whatever_passes_after_random_damage_decodes_in_tensorflow(layout, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 100_000)
    chance, passed = random.Random(layout), 0
    data = written(noise("u2", 3), "rgb", **LAYOUTS[layout])
    for _ in range(150):
        try:
            stored(damaged(data, chance))
            passed += 1
        except pictures.BadPictureError:
            continue
    assert 0 < passed < 150
