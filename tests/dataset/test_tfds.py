import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from tests.helpers import listed, picture, product, write_dump
from tests.loading.test_labels import write_rows
from tests.steps.test_pictures import KEPT, REENCODED


def read(folder, split="train", **options):
    config = tfds.ReadConfig(interleave_cycle_length=1)
    builder = tfds.builder_from_directory(folder)
    return list(tfds.as_numpy(builder.as_dataset(split, read_config=config, **options)))


@pytest.mark.parametrize("check", ["decode", "header"])
def test_it_reads_every_picture_format(tmp_path, build, check):
    greys = {mode: picture(format="PNG", mode=mode) for mode in ("1", "L", "LA", "I;16")}
    given = {**KEPT, **greys, "tiff": REENCODED["tiff"]}
    dump = write_dump(tmp_path / "a.bson", [product(0, list(given.values()))])
    build(dump, tfds=True, check=check)
    found = read(tmp_path / "out", as_supervised=True)
    for (name, data), (image, label) in zip(given.items(), found, strict=True):
        assert (image.shape, label) == ((16, 24, 3), 1000)
        if name != "tiff":
            plain = tf.io.decode_image(data, channels=3, expand_animations=False)
            np.testing.assert_array_equal(image, plain, name)
    repairs = listed(tmp_path / "out" / "repairs.jsonl")
    reasons = {list(given)[line["picture"]]: line["reason"] for line in repairs}
    assert reasons.keys() == {"gif", "animated gif", "webp", "lossless webp", "tiff"}
    assert reasons["animated gif"].endswith("does not read GIF; only its first frame was kept")


def test_a_table_is_supervised_whatever_its_columns_are_named(tmp_path, build_table):
    names = ["a", "a/b", "a/b/c", "Größe (m²)", "1", "x y", "_p", "keys", "q/ragged_flat_values"]
    given = [{**dict.fromkeys(names, n), "v": ["p", "q"], "is/it": n % 2} for n in range(3)]
    build_table(write_rows(tmp_path / "a.jsonl", given), target="is/it", tfds=True)
    found = read(tmp_path / "out", as_supervised=True)
    for row, (features, label) in zip(given, found, strict=True):
        assert features.pop("v").tolist() == [b"p", b"q"]
        assert (features, label) == ({name: row[name] for name in names}, row["is/it"])


def test_a_missing_label_is_empty_unless_its_row_is_dropped(tmp_path, build_table):
    path = write_rows(tmp_path / "a.jsonl", [{"x": 0, "y": 0}, {"x": 1}])
    [warning] = build_table(path, target="y", tfds=True).warnings
    assert "fills with 0 in a batch" in warning
    assert [y.tolist() for _, y in read(tmp_path / "out", as_supervised=True)] == [[0], []]
    build_table(path, "less", target="y", tfds=True, drop_unlabelled=True)
    assert read(tmp_path / "less", as_supervised=True) == [({"x": 0}, 0)]


def test_it_reads_a_lone_target_beside_an_empty_split(tmp_path, build_table):
    path = write_rows(tmp_path / "a.jsonl", [{"y": 5}])
    build_table(path, target="y", tfds=True, split="train=99.999,val=0.001")
    assert read(tmp_path / "out", "all", as_supervised=True) == [({}, 5)]


def test_a_test_set_is_declared_as_its_training_set(tmp_path, build_table):
    train = write_rows(tmp_path / "a.jsonl", [{"x": 1, "v": [1]}, {"v": [1, 2]}])
    test = write_rows(tmp_path / "b.jsonl", [{"x": 1, "v": [3]}])
    build_table(train, "train", tfds=True)
    build_table(test, "test", tfds=True, schema_from=tmp_path / "train")
    builders = (tfds.builder_from_directory(tmp_path / name) for name in ("train", "test"))
    parent, child = (builder.as_dataset("train") for builder in builders)
    assert child.element_spec == parent.element_spec
    assert next(iter(child))["x"].numpy().tolist() == [1]
