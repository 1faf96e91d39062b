import json
import subprocess
import sys

import pytest
import tensorflow as tf

import shardwright
from tests.helpers import picture, product, rows, write_dump


@pytest.mark.parametrize(
    ("compression", "reader"), [("zlib", "ZLIB"), ("gzip", "GZIP"), ("none", "")]
)
def test_it_needs_no_spec(tmp_path, dump, build, compression, reader):
    build(dump, compression=compression, workers=3)
    dataset = shardwright.load(tmp_path / "out")
    assert list(dataset.as_numpy_iterator()) == rows(tmp_path / "out", reader)
    assert len(dataset) == 60
    assert dataset.element_spec["height"].shape == ()


def test_a_gap_is_never_taken_for_zero(tmp_path, build):
    documents = [product(0, category_id=0), product(1, category_id=None), product(2)]
    build(write_dump(tmp_path / "a.bson", documents))
    [batch] = shardwright.load(tmp_path / "out").batch(3).as_numpy_iterator()
    assert batch["category_id"].tolist() == [0, 0, 1002]
    assert batch["category_id_present"].tolist() == [True, False, True]


def test_it_refuses_what_is_not_a_whole_dataset(tmp_path, dump, build):
    out = tmp_path / "out"
    with pytest.raises(shardwright.ShardwrightError, match="holds no dataset"):
        shardwright.load(out)
    (out / build(dump, workers=2).shards[1].name).unlink()
    with pytest.raises(shardwright.ShardwrightError, match=r"train-00001.* is missing"):
        shardwright.load(out)
    (out / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(shardwright.ShardwrightError, match="Upgrade"):
        shardwright.load(out)


def test_pictures_come_decoded_with_their_class_index(tmp_path, dump, build):
    build(dump, split="train=70,val=30")
    stored = rows(tmp_path / "out", split="val")
    pairs = shardwright.load(tmp_path / "out", "val", supervised=True, batch_size=4)
    assert len(pairs) == -(-len(stored) // 4)
    assert pairs.element_spec[0].shape.as_list() == [None, 16, 24, 3]
    for (image, index), row in zip(pairs.unbatch().as_numpy_iterator(), stored, strict=True):
        assert (image == tf.io.decode_image(row["img_raw"]).numpy()).all()
        assert index == row["category_id"] - 1000
    for split, message in (None, "several splits.*train, val"), ("test", "no split 'test'"):
        with pytest.raises(shardwright.ShardwrightError, match=message):
            shardwright.load(tmp_path / "out", split)


def test_pictures_of_several_sizes_need_one_to_batch(tmp_path, build):
    documents = [product(0, [picture(size=(9, 9))]), product(1, category_id=None)]
    build(write_dump(tmp_path / "a.bson", documents))
    with pytest.raises(shardwright.ShardwrightError, match="size="):
        shardwright.load(tmp_path / "out", supervised=True, batch_size=2)
    with pytest.warns(UserWarning, match="1 row has no category_id"):
        pairs = shardwright.load(tmp_path / "out", supervised=True, size=(5, 7))
    [(images, indexes)] = pairs.batch(2)
    assert (images.shape, indexes.numpy().tolist()) == ((2, 5, 7, 3), [0, -1])


def test_shuffling_gives_every_record_in_a_new_order_each_epoch(tmp_path, dump, build):
    build(dump, workers=3)

    def epochs(seed):
        dataset = shardwright.load(tmp_path / "out", shuffle=True, seed=seed)
        return [[row["img_raw"] for row in dataset.as_numpy_iterator()] for _ in range(2)]

    first, second = epochs(1)
    assert first != second and [first, second] == epochs(1)
    assert (
        sorted(first) == sorted(second) == sorted(row["img_raw"] for row in rows(tmp_path / "out"))
    )


@pytest.mark.parametrize("count", [2, 7])
def test_hosts_and_workers_get_even_shares(tmp_path, dump, build, count):
    out = tmp_path / "out"
    build(dump, workers=3)
    hosts = [shardwright.load(out, host=host, hosts=count) for host in range(count)]
    shares = [list(shardwright.records(out, worker=n, workers=count)) for n in range(count)]
    assert [list(host.as_numpy_iterator()) for host in hosts] == shares
    assert [row for share in shares for row in share] == rows(out)
    assert [len(host) for host in hosts] == list(map(len, shares))
    assert {len(share) for share in shares} <= {60 // count, 60 // count + 1}


def test_records_needs_no_tensorflow_and_checks_every_record(tmp_path, dump, build):
    shard = tmp_path / "out" / build(dump, compression="none").shards[0].name
    program = (
        "import shardwright, sys; print(len([*shardwright.records(sys.argv[1])]), *sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, shard.parent], text=True)
    assert printed.split()[0] == "60" and not {"tensorflow", "apache_beam"} & set(printed.split())
    shard.write_bytes(shard.read_bytes().replace(b"width", b"wedth"))
    with pytest.raises(shardwright.ShardwrightError, match="does not match its checksum"):
        next(shardwright.records(shard.parent))


def test_tensorflow_datasets_opens_a_build(tmp_path, dump, build):
    import tensorflow_datasets as tfds

    gap = write_dump(tmp_path / "gap.bson", [product(n, note="x", ranks=[n, 2]) for n in (50, 51)])
    features = ["product_id=_id", "category_id", "note", "ranks"]
    build(dump, gap, tfds=True, split="train=70,val=30", feature=features, workers=2)
    builder = tfds.builder_from_directory(tmp_path / "out")
    for split in "train", "val":
        stored = list(shardwright.records(tmp_path / "out", split))
        assert builder.info.splits[split].num_examples == len(stored)
        config = tfds.ReadConfig(interleave_cycle_length=1)
        read = tfds.as_numpy(builder.as_dataset(split, read_config=config))
        for row, wanted in zip(read, stored, strict=True):
            assert (row["product_id"], row["img_raw"].shape) == (wanted["product_id"], (16, 24, 3))
            assert row["ranks"].tolist() == (wanted["ranks"] or [])
    _, label = next(iter(builder.as_dataset("val[:1]", as_supervised=True)))
    assert label == stored[0]["category_id"]
