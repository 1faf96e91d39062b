import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from shardwright.steps.pictures import resizing
from shardwright.steps.pictures.pictures import BadPictureError
from tests.helpers import DATA, needs_data, picture, product, rows, write_dump


def test_a_build_stores_the_new_size_and_never_enlarges(tmp_path, build):
    small = picture(size=(20, 10))
    given = [picture(size=(300, 200)), small, picture(size=(9, 12), format="PNG", mode="L")]
    given.append(picture(size=(1, 999), mode="CMYK"))
    build(write_dump(tmp_path / "a.bson", [product(0, given)]), resize=30)
    built = rows(tmp_path / "out")
    assert [(row["width"], row["height"]) for row in built] == [
        (30, 20),
        (20, 10),
        (9, 12),
        (1, 30),
    ]
    assert built[1]["img_raw"] == small
    for row in built:
        assert tf.io.decode_jpeg(row["img_raw"]).shape == (row["height"], row["width"], 3)


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("images-exif/*.jpg")), ids=lambda path: path.name)
def test_photos_come_out_upright(path):
    result = resizing.resized(path.read_bytes(), 64, "decode")
    upright = ImageOps.exif_transpose(Image.open(path)).resize((result.width, result.height))
    assert max(result.width, result.height) == 64
    assert (result.width > result.height) == path.name.startswith("Landscape")
    assert np.abs(tf.io.decode_jpeg(result.data).numpy() - np.asarray(upright, int)).mean() < 8
    assert not Image.open(io.BytesIO(result.data)).getexif()


@pytest.mark.parametrize(("mode", "colour", "grey"), [("RGBA", 0, 255), ("I;16", 0x8000, 128)])
def test_transparency_is_white_and_deep_greys_are_scaled(mode, colour, grey):
    Image.new(mode, (8, 8), colour).save(saved := io.BytesIO(), "PNG")
    result = resizing.resized(saved.getvalue(), 4, "decode")
    assert set(tf.io.decode_jpeg(result.data).numpy().flat) == {grey}


@pytest.mark.parametrize("longest", [10, 1000])
def test_half_a_picture_is_still_a_reject(longest):
    with pytest.raises(BadPictureError):
        resizing.resized(picture(size=(200, 200))[:9000], longest, "decode")
