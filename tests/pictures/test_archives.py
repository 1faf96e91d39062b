import gzip
import os
import tarfile
import zipfile

import pytest

from shardwright import ShardwrightError
from shardwright.sources import archives
from shardwright.sources.pictures import source
from tests.helpers import listed, picture
from tests.pictures.files import labels, passed_over, pictures, write_archive, write_folder

FILES = pictures(*(f"{s}/{c}/é {n}.jpg" for s in ("train", "val") for c in "ab" for n in range(5)))


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("a.zip", "data/"), ("a.tar", "./"), ("a.tgz", "./data/"), ("a.tar.gz", "")],
)
def test_an_archive_gives_what_its_folder_gives(tmp_path, build, monkeypatch, name, prefix):
    monkeypatch.setattr(source, "_BATCH_FILES", 3)
    expected = build(write_folder(tmp_path / "data", FILES))
    clutter = {"__MACOSX/train/a/._x.jpg": b"x", "README": b"x", "train/a/empty.jpg": b""}
    path = write_archive(tmp_path / name, clutter | FILES, prefix)
    dataset = build(path, workers=4, overwrite=True)
    assert (dataset.fingerprint, len(dataset.units)) == (expected.fingerprint, 4)
    assert sorted(passed_over(dataset).values()) == [1, 1, 1]
    build(path, workers=2, limit=8, overwrite=True)
    assert list(labels(tmp_path / "out")) == list(FILES)[:8]


def test_several_archives_are_like_folders_of_their_names(tmp_path, build):
    def built(*names, inner):
        paths = [write_archive(tmp_path / name, pictures(inner)) for name in names]
        dataset = build(*paths, overwrite=True)
        return {split: labels(tmp_path / "out", split) for split in dataset.splits}

    assert built("cat.tar", "dog.zip", inner="a.jpg") == {
        "train": {"cat/a.jpg": "cat", "dog/a.jpg": "dog"}
    }
    assert built("class_1.tar", "class_2.zip", inner="images/a.jpg") == {
        "train": {"class_1/images/a.jpg": "class_1", "class_2/images/a.jpg": "class_2"}
    }
    (tmp_path / ".cache").mkdir()
    assert len(built("cat.tar", ".cache/dog.zip", inner="a.jpg")["train"]) == 2
    assert built("part-1.tar", "part-2.tar", inner="a.jpg") == {"train": {"a.jpg": ""}}
    assert built("train-01.zip", "val.zip", inner="cat/a.jpg") == {
        "train": {"train-01/cat/a.jpg": "cat"},
        "val": {"val/cat/a.jpg": "cat"},
    }


@pytest.mark.parametrize(("system", "encoding", "slash"), [(0, "cp437", "\\"), (3, "utf-8", "/")])
def test_names_as_windows_and_macos_write_them(tmp_path, build, system, encoding, slash):
    name = f"café{slash}a.jpg".encode(encoding)
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for each in "x" * len(name), f"dog{slash}b.jpg", f"dog{slash}":
            entry = zipfile.ZipInfo(each)
            entry.create_system = system
            archive.writestr(entry, b"" if each.endswith(slash) else picture())
    path.write_bytes(path.read_bytes().replace(b"x" * len(name), name))
    assert not build(path).left_out
    assert labels(tmp_path / "out") == {"café/a.jpg": "café", "dog/b.jpg": "dog"}


def test_a_damaged_member_of_a_zip_is_one_reject(tmp_path, build):
    content = bytearray((path := write_archive(tmp_path / "a.zip", FILES)).read_bytes())
    content[300] ^= 1
    path.write_bytes(content)
    with pytest.raises(ShardwrightError, match=r"a.zip: train/a/é 0.jpg: the archive's copy"):
        build(path)
    assert build(path, max_rejects="1").records == len(FILES) - 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("a.zip", lambda data: data[:-30]),
        ("a.tar", lambda data: data[: data.rindex(b"././@PaxHeader")]),
        ("a.tar", lambda data: data[: len(data) // 2 + 7]),
        ("a.tar", lambda data: data[:5000] + data[5000:].replace(b"ustar", b"xxxxx", 1)),
        ("a.tgz", lambda data: data[:-4]),
        ("a.tgz", lambda data: gzip.compress(gzip.decompress(data)[:10240])),
        ("a.tar", lambda data: b"<html>" * 200),
    ],
)
def test_a_damaged_archive_fails_the_build(tmp_path, build, name, damage):
    path = write_archive(tmp_path / name, FILES)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ShardwrightError, match=f"{name}: .*(damaged|cut short).*again"):
        build(path)


@pytest.mark.parametrize("suffix", [".tar", ".tgz"])
def test_joined_tars_links_and_replaced_members(tmp_path, build, suffix):
    first = write_archive(tmp_path / "1.tar", pictures("a/1.jpg", "b/2.jpg"))
    with tarfile.open(first, "a") as archive:
        link = tarfile.TarInfo("b/link.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, "2.jpg"
        archive.addfile(link)
    second = write_archive(tmp_path / "2.tar", pictures("b/3.jpg", "a/1.jpg"))
    content = first.read_bytes() + second.read_bytes()
    (path := tmp_path / f"a{suffix}").write_bytes(
        gzip.compress(content) if suffix == ".tgz" else content
    )
    dataset = build(path, max_rejects="1")
    assert list(labels(tmp_path / "out")) == ["b/2.jpg", "b/3.jpg", "a/1.jpg"]
    assert passed_over(dataset) == {"replaced by a later copy": 1}
    assert [line["id"] for line in listed(tmp_path / "out" / "rejects.jsonl")] == ["b/link.jpg"]


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_the_limits_on_what_an_archive_unpacks_to(tmp_path, build, monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_MEMBER", 2_000_000)
    with pytest.raises(ShardwrightError, match=r"unpacks past the limit of 2.0 MB"):
        build(write_archive(tmp_path / name, {**FILES, "train/a/zeros.jpg": bytes(3_000_000)}))
    path = write_archive(tmp_path / name, {**FILES, "train/a/large.jpg": os.urandom(2_100_000)})
    assert build(path, max_rejects="1").records == len(FILES)
    assert "past the limit" in listed(tmp_path / "out" / "rejects.jsonl")[0]["reason"]


def test_archives_that_are_not_read_say_so(tmp_path, build):
    (tmp_path / "a.7z").write_bytes(b"7z\xbc\xaf\x27\x1c")
    with pytest.raises(ShardwrightError, match="only zip, tar and tgz"):
        build(tmp_path / "a.7z")
    content = bytearray(write_archive(tmp_path / "a.zip", FILES).read_bytes())
    content[content.index(b"PK\x01\x02") + 8] |= 1
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(ShardwrightError, match=r"0\.jpg is encrypted"):
        build(tmp_path / "a.zip")
