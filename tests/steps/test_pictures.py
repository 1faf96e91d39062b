import base64
import io
import random
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from shardwright.steps.pictures import pictures, resizing
from tests.helpers import picture


def decoded(data):
    tf.io.decode_image(data)
    return tf.io.decode_image(data, channels=3, expand_animations=False).numpy()


def animation(format):
    frames = [Image.open(io.BytesIO(picture(seed))) for seed in range(3)]
    output = io.BytesIO()
    frames[0].save(output, format, save_all=True, append_images=frames[1:])
    return output.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


KEPT = {
    "jpeg": picture(),
    "progressive": picture(progressive=True),
    "grey jpeg": picture(mode="L"),
    "cmyk": picture(mode="CMYK"),
    "restarts": picture(restart_marker_blocks=1),
    "png": picture(format="PNG"),
    "palette png": picture(format="PNG", mode="P", transparency=0),
    "alpha png": picture(format="PNG", mode="RGBA"),
    "gif": picture(format="GIF"),
    "animated gif": animation("GIF"),
    "animated png": animation("PNG"),
    "bmp": picture(format="BMP"),
    "grey bmp": picture(format="BMP", mode="L"),
    "webp": picture(format="WEBP"),
    "lossless webp": picture(format="WEBP", lossless=True),
}
REENCODED = {
    "tiff": picture(format="TIFF"),
    "avif": picture(format="AVIF"),
    "ppm": picture(format="PPM"),
    "palette bmp": picture(format="BMP", mode="P"),
    "bitonal bmp": picture(format="BMP", mode="1"),
    "alpha webp": picture(format="WEBP", mode="RGBA"),
    "animated webp": animation("WEBP"),
}


@pytest.mark.parametrize("depth", ["decode", "header"])
@pytest.mark.parametrize("name", KEPT)
def test_what_tensorflow_reads_is_kept_unchanged(name, depth):
    # No pixel has the palette's transparent colour, which only a decode can tell.
    transparent = name == "alpha png" or (name, depth) == ("palette png", "header")
    assert pictures.check(KEPT[name], depth) == (KEPT[name], 16, 24, 1, None, transparent)
    assert decoded(KEPT[name]).shape == (16, 24, 3)


@pytest.mark.parametrize("depth", ["decode", "header"])
@pytest.mark.parametrize("name", REENCODED)
def test_what_only_pillow_reads_keeps_its_pixels(name, depth):
    checked = pictures.check(REENCODED[name], depth)
    assert checked.repair
    original = Image.open(io.BytesIO(REENCODED[name])).convert("RGB")
    np.testing.assert_array_equal(decoded(checked.data), original)


def test_deep_greys_are_not_clipped():
    greys, output = np.arange(0, 60000, 2500, np.uint16).reshape(4, 6), io.BytesIO()
    Image.fromarray(greys).save(output, "TIFF")
    data = pictures.check(output.getvalue()).data
    np.testing.assert_array_equal(tf.io.decode_png(data, dtype=tf.uint16)[..., 0], greys)


def test_a_jpeg_with_padding_is_repaired():
    data = picture().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    checked = pictures.check(data)
    assert "irregular JPEG" in checked.repair
    assert checked.data.startswith(b"\xff\xd8")
    assert decoded(checked.data).shape == (16, 24, 3)


# A ramp of 16 greys, as `cjpeg -arithmetic` writes it with and without `-progressive`.
_TABLES = (
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIs"
    "IxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/"
)
ARITHMETIC = {
    "sequential": _TABLES + "yQALCAAIABABAREA/8wABgAQEAX/2gAIAQEAAD8A/wCy8TNI9Exf/9k=",
    "progressive": _TABLES + "ygALCAAIABABAREA/8wABAAQ/9oACAEBAAAAAf8AZaVg/8wABBAF/9oA"
    "CAEBAAEFAhWg8v/MAAQQBf/aAAgBAQAGPwID/8wABBAF/9oACAEBAAE/IU7A/9oACAEBAAAAEID/zAAEEAX/2gAI"
    "AQEAAT8Qp4D/2Q==",
}


@pytest.mark.parametrize("depth", ["decode", "header"])
@pytest.mark.parametrize("name", ARITHMETIC)
def test_an_arithmetic_jpeg_is_repaired_where_its_scan_crosses_64_kb(name, depth):
    small = base64.b64decode(ARITHMETIC[name])
    length = 2**16 - small.index(b"\xff\xda") - 14
    data = small[:2] + struct.pack(">HH", 0xFFFE, length).ljust(length + 2) + small[2:]
    for checked in pictures.check(data, depth), resizing.resized(data, 99, depth):
        assert "arithmetic" in checked.repair and "quality 95" in checked.repair
        assert np.abs(decoded(checked.data)[..., 0] - np.arange(0, 256, 16)).max() < 8


@pytest.mark.parametrize(
    ("data", "loss"),
    [
        (REENCODED["animated webp"], "only its first frame"),
        (b"P6 # two bytes each\n1 1 65535\n" + bytes(6), "cut to 8 bits"),
        (picture(format="SGI", bpc=2), "cut to 8 bits"),
        (picture(format="WEBP", mode="RGBA", icc_profile=b"any"), "colour profile"),
        (picture(mode="CMYK").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), "CMYK"),
    ],
    ids=range(5),
)
def test_a_repair_says_what_it_lost(data, loss):
    assert loss in pictures.check(data).repair


@pytest.mark.parametrize("format", ["PPM", "SGI", "JPEG2000", "AVIF", "TIFF"])
def test_a_repair_without_loss_claims_none(format):
    assert pictures.check(picture(format=format)).repair == f"TensorFlow does not read {format}"


UNREADABLE = {
    "HEIC.*heif-convert": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
    "HEIF": b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic",
    "AVIF": b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif",
    "JPEG XL.*djxl": b"\xff\x0a\x30\x10",
    "SVG": b'\xef\xbb\xbf<?xml version="1.0"?>\n<!-- drawn -->\n<svg width="9"/>',
    "PDF": b"%PDF-1.7\n",
    "RAW": b"\0\0\0\x18ftypcrx \0\0\0\1crx isom",
    "DICOM": bytes(128) + b"DICM",
    "video.*ffmpeg": b"\0\0\0\x18ftypisom\0\0\2\0isommp41",
    "video": b"\0\0\1\xb3\x02\x00\x20",
    "HTML.*Fetch it again": b"\n<!DOCTYPE html><html><body><svg/>404</body></html>",
    "XML": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "Base64": base64.b64encode(picture()),
    "no picture in a known format": b"nothing of the kind",
}


@pytest.mark.parametrize("said", UNREADABLE)
def test_a_format_that_cannot_be_read_is_named(said):
    with pytest.raises(pictures.BadPictureError, match=said):
        pictures.check(UNREADABLE[said] + bytes(64))


def test_only_a_real_decode_sees_that_a_jpeg_is_cut_in_half():
    data = picture(size=(90, 90))[:2500]
    assert pictures.check(data, "header").height == 90
    with pytest.raises(pictures.BadPictureError, match="truncated"):
        pictures.check(data)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_is_reported_and_not_applied(format):
    checked = pictures.check(picture(format=format, exif=turned(6)))
    assert checked[1:] == (16, 24, 6, None, False)
    assert decoded(checked.data).shape == (16, 24, 3)


def test_a_repair_keeps_the_orientation():
    checked = pictures.check(picture(format="WEBP", mode="RGBA", exif=turned(8)))
    assert Image.open(io.BytesIO(checked.data)).getexif()[0x0112] == checked.orientation == 8


@pytest.mark.parametrize(
    "data", [b"", b"\xff\xd8\xff", b"<html>404</html>", b"%!PS-Adobe-3.0 EPSF-3.0\n"]
)
def test_what_is_no_picture_is_refused(data):
    with pytest.raises(pictures.BadPictureError):
        pictures.check(data)


def with_sound_checksums(png):
    data, offset = bytearray(png), 8
    while offset + 12 <= len(data):
        end = offset + 8 + struct.unpack_from(">I", data, offset)[0]
        data[end : end + 4] = struct.pack(">I", zlib.crc32(data[offset + 4 : end]))
        offset = end + 4
    return bytes(data)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_a_header_past_the_pixel_limit_is_refused_undecoded(side):
    jpeg = picture().replace(struct.pack(">BHH", 8, 16, 24), struct.pack(">BHH", 8, side, side))
    png = KEPT["png"].replace(struct.pack(">II", 24, 16), struct.pack(">II", side, side))
    for data in jpeg, with_sound_checksums(png):
        with pytest.raises(pictures.BadPictureError, match="134,217,727 pixels"):
            pictures.check(data)


def damaged(data, chance):
    changed = bytearray(data)
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(min(len(changed), chance.choice([40, 200, 700, 10**6])))
        match chance.randrange(8):
            case 0:
                del changed[at + 1 : at + chance.choice([2, 9, 10**6])]
            case 1:
                changed[at:at] = chance.randbytes(chance.randint(1, 4))
            case 2:
                changed += chance.randbytes(3)
            case 3:
                del changed[-chance.randint(1, 12) :]
                changed += b"\0"
            case _:
                changed[at] ^= 1 << chance.randrange(8)
    if data.startswith(b"\x89PNG") and chance.random() < 0.7:
        return with_sound_checksums(changed)
    return bytes(changed)


@pytest.mark.parametrize("name", KEPT)
def test_whatever_passes_after_random_damage_decodes_in_tensorflow(name, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 100_000)
    chance, passed = random.Random(name), 0
    for _ in range(300):
        try:
            checked = pictures.check(damaged(KEPT[name], chance))
        except pictures.BadPictureError:
            continue
        assert decoded(checked.data).shape == (checked.height, checked.width, 3)
        passed += 1
    assert 0 < passed < 300
