import gzip
import json
import tarfile

import pytest

from shardwright import ShardwrightError
from shardwright.sources import webdataset
from tests.helpers import DATA, listed, needs_data, picture
from tests.pictures.files import write_archive, written


def sample(number):
    return {
        f"set.1/{number:03}.cls": b"%d\n" % (number % 3),
        f"set.1/{number:03}.JPG": picture(number),
        f"set.1/{number:03}.json": json.dumps({"size": {"kg": number / 2}, "x": 1}).encode(),
        f"set.1/{number:03}.mask.png": picture(number, format="PNG"),
        f"set.1/{number:03}.txt.gz": gzip.compress(f"café {number}".encode()),
    }


SAMPLES = {name: data for number in range(20) for name, data in sample(number).items()}


@pytest.mark.parametrize("name", ["a.tar", "a.tgz"])
def test_a_sample_is_a_record(tmp_path, build, monkeypatch, name):
    monkeypatch.setattr(webdataset, "_BATCH_SAMPLES", 3)
    path, out = write_archive(tmp_path / name, {"._x.jpg": b"x", **SAMPLES}), tmp_path / "out"
    dataset = build(path, feature="kg=json.size.kg", workers=5)
    expected = [
        {
            "key": b"set.1/%03d" % number,
            "img_raw": picture(number),
            "height": 16,
            "width": 24,
            "cls": number % 3,
            "kg": number / 2,
            "mask.png": picture(number, format="PNG"),
            "txt": f"café {number}".encode(),
        }
        for number in range(20)
    ]
    assert written(out) == expected
    assert (dataset.target, dataset.classes.values) == ("cls", [0, 1, 2])
    assert "hidden files" in dataset.warnings[0]
    build(path, feature="kg=json.size.kg", workers=3, limit=11, overwrite=True)
    assert written(out) == expected[:11]


def test_shards_in_a_folder_and_another_member_as_the_picture(tmp_path, build):
    (folder := tmp_path / "shards").mkdir()
    for number in range(3):
        write_archive(folder / f"shard-{number}.tar", sample(number))
    build(folder, image="mask.png", drop=["txt", "cls"])
    assert written(tmp_path / "out")[2] == {
        "key": b"set.1/002",
        "img_raw": picture(2, format="PNG"),
        "height": 16,
        "width": 24,
        "jpg": picture(2),
    }


def test_bad_samples_are_counted(tmp_path, build):
    bad = {"a.cls": b"cat", "a.jpg": picture(), "b.jpg": picture(), "b.json": b"{", "c.txt": b"c"}
    dataset = build(write_archive(tmp_path / "a.tar", sample(0) | bad), max_rejects="2")
    assert (dataset.records, dataset.statistics["documents_without_pictures"]) == (1, 1)
    first, second = (line["reason"] for line in listed(tmp_path / "out" / "rejects.jsonl"))
    assert first == "a.cls: b'cat' is not a whole number"
    assert second.startswith("b.json: ")


@pytest.mark.parametrize("workers", [1, 3])
def test_samples_whose_files_lie_apart_are_refused(tmp_path, build, workers):
    files = {"a.jpg": picture(), **SAMPLES, "a.cls": b"0"}
    with pytest.raises(ShardwrightError, match=r"sample a are not next to each other.*--sort=name"):
        build(write_archive(tmp_path / "a.tar", files), workers=workers)


@pytest.mark.parametrize(
    ("stems", "suffix", "expected"),
    [
        (["1", "2"], "txt", True),
        (["1", "2"], "xml", False),
        (["a.rf.1", "a.rf.2"], "txt", False),
        (["a.1", "a.2"], "json", False),
    ],
)
def test_pictures_with_files_beside_them_need_be_no_webdataset(tmp_path, stems, suffix, expected):
    files = {f"{stem}.{each}": b"x" for stem in stems for each in ("jpg", suffix)}
    with write_archive(path := tmp_path / "a.tar", files).open("rb") as stream:
        assert webdataset.looks_like(stream, path.stat().st_size) == expected


def test_splits_are_kept_and_what_may_be_misread_is_warned_of(tmp_path, build):
    names = ["cat/1.jpg", "cat/1.mask.png", "cat/1.txt", "dog/2.jpg", "dog/2.txt"]
    files = {name: b"x" if name.endswith("txt") else picture() for name in names}
    paths = [write_archive(tmp_path / f"{split}-000.tar", files) for split in ("train", "test")]
    dataset = build(*paths, resize=8)
    assert {name: split.records for name, split in dataset.splits.items()} == {
        "train": 2,
        "test": 2,
    }
    assert any("folders are no classes" in warning for warning in dataset.warnings)
    assert any("mask.png may count pixels" in warning for warning in dataset.warnings)


@needs_data
def test_webdatasets_own_sample(build, tmp_path):
    path = DATA / "webdataset" / "sample.tgz"
    assert build(path).records == 90
    with tarfile.open(path) as archive:
        for row in written(tmp_path / "out"):
            key = row["key"].decode()
            assert row["img_raw"] == archive.extractfile(f"{key}.png").read()
            assert row["cls"] == int(archive.extractfile(f"{key}.cls").read())
