import gzip

import bson
import numpy as np
import pytest
import simplejpeg

from shardwright import ShardwrightError
from shardwright.tools import sample


def draw(path, products, seed=0, threads=2):
    assert sum(sample.write(str(path), products, seed, False, threads)) == products
    return path.read_bytes()


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    return bson.decode_all(draw(tmp_path_factory.mktemp("sample") / "a.bson", 1200))


def test_it_has_the_shape_of_the_real_dump(products):
    pictures = [item["picture"] for product in products for item in product["imgs"]]
    assert [product["_id"] for product in products] == list(range(1200))
    assert list(products[0]) == ["_id", "imgs", "category_id"]
    assert len(set(pictures)) == len(pictures) == pytest.approx(1200 * 1.74, rel=0.05)
    assert np.mean([len(picture) for picture in pictures]) == pytest.approx(5700, rel=0.05)
    assert simplejpeg.decode_jpeg(pictures[0]).shape == (180, 180, 3)


def test_a_nearest_neighbour_learns_the_categories(products):
    small = [simplejpeg.decode_jpeg(p["imgs"][0]["picture"], min_height=1) for p in products]
    pixels = np.array(small, float).reshape(len(small), -1)
    labels = np.array([product["category_id"] for product in products])
    nearest = [np.abs(pixels[200:] - row).sum(axis=1).argmin() for row in pixels[:200]]
    assert np.mean(labels[200:][nearest] == labels[:200]) > 0.7


def test_the_seed_alone_decides_the_dump(tmp_path):
    first = draw(tmp_path / "a.bson", 600, threads=1)
    assert gzip.decompress(draw(tmp_path / "b.bson.gz", 600, threads=3)) == first
    assert draw(tmp_path / "c.bson", 600, seed=1) != first


def test_it_does_not_replace_a_file_unasked(tmp_path):
    (tmp_path / "train.bson").write_text("58 GB")
    with pytest.raises(ShardwrightError, match="--overwrite"):
        draw(tmp_path / "train.bson", 1)
    assert (tmp_path / "train.bson").read_text() == "58 GB"
