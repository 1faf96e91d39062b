"""Boxes end up on the right pixels, or their picture is a reject."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from tests.detection.conftest import EDGES, HEADER

UNDOING = {6: 8, 8: 6}


def one(convert, cells, data=None, **options):
    return convert({"b.csv": f"{HEADER}\na.jpg,{cells}", "a.jpg": data}, **options)


@pytest.mark.parametrize(
    ("cells", "edges", "repair"),
    [
        (
            "100,50,cat,50,10,10,40",
            (10, 20, 50, 80),
            "row 2: the box from (50, 10) to (10, 40) had",
        ),
        ("100,50,cat,-5,10,120,40", (0, 20, 100, 80), "was cut to the picture's 100 x 50"),
        ("100,50,cat,10,10,10,40", None, "has no area"),
        ("200,100,cat,20,20,100,80", (10, 20, 50, 80), "is 100 x 50, so its boxes were scaled"),
        ("0,0,cat,10,10,50,40", (10, 20, 50, 80), "given as 0 x 0"),
    ],
)
def test_repairs(convert, cells, edges, repair):
    found = one(convert, cells)
    assert found.boxes == {"a.jpg": [("cat", 1, *edges)] if edges else []}
    assert len(found.repairs) == 1 and repair in found.repairs[0]


def test_rounding_is_no_repair(convert):
    found = one(convert, "100,50,cat,-0.01,10,100.01,40")
    assert (found.rows["a.jpg"]["image/object/bbox/xmax"], found.repairs) == ([1], [])


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (
            "100,50,cat,110,10,120,40",
            "'a.jpg': row 2: the box from (110, 10) to (120, 40) lies out",
        ),
        ("50,100,cat,10,10,20,40", "those of a turned copy"),
        ("90,70,cat,10,10,20,40", "unclear where its boxes lie"),
        ("50,25,cat,10,10,80,40", "unclear where its boxes lie"),
        ("100,50,cat,10,,20,40", "row 2: it has no ymin"),
    ],
)
def test_rejects(convert, cells, reason):
    [reject] = one(convert, cells).rejects
    assert reason in reject


def photograph(orientation):
    """A viewer shows it as 80 x 48, and black but for the box from (8, 16) to (32, 24)."""
    upright = Image.new("RGB", (80, 48))
    upright.paste("white", (8, 16, 32, 24))
    upright.getexif()[ExifTags.Base.Orientation] = UNDOING.get(orientation, orientation)
    stored, exif, output = ImageOps.exif_transpose(upright), Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(output, "JPEG", exif=exif, quality=95)
    assert white(np.asarray(ImageOps.exif_transpose(Image.open(output)))) == [8, 16, 32, 24]
    return output.getvalue()


def white(pixels):
    rows, columns = np.nonzero(pixels[..., 0] > 128)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def assert_box_is_on_the_white(row):
    import tensorflow as tf

    pixels = tf.io.decode_image(row["image/encoded"], channels=3).numpy()
    height, width = pixels.shape[:2]
    assert (row["image/height"], row["image/width"]) == (height, width)
    shares = [row[f"image/object/bbox/{edge}"][0] for edge in EDGES]
    assert np.multiply(shares, [width, height] * 2) == pytest.approx(white(pixels))


@pytest.mark.parametrize("resize", [None, 40])
@pytest.mark.parametrize("size", ["80,48", ","])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_of_the_upright_picture(convert, orientation, size, resize):
    found = one(convert, f"{size},cat,8,16,32,24", photograph(orientation), resize=resize)
    assert_box_is_on_the_white(found.rows["a.jpg"])
    assert len(found.repairs) == (orientation > 1 and not resize)


@pytest.mark.parametrize("resize", [None, 40])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_of_a_tool_that_ignores_exif(convert, orientation, resize):
    stored = Image.open(io.BytesIO(data := photograph(orientation)))
    cells = ",".join(map(str, [*stored.size, "cat", *white(np.asarray(stored))]))
    drawn_on = None if orientation > 4 else "stored"  # Only swapped sides tell it.
    found = one(convert, cells, data, resize=resize, drawn_on=drawn_on)
    assert_box_is_on_the_white(found.rows["a.jpg"])


def test_yolo_boxes_are_of_the_upright_picture(convert):
    found = convert({"a.jpg": photograph(6), "a.txt": f"0 .25 {20 / 48} .3 {8 / 48}"})
    assert_box_is_on_the_white(found.rows["a.jpg"])
