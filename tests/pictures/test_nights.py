"""``rebuild`` watches every picture, wherever it is."""

import os

import pytest

from shardwright.sources.pictures import listing
from shardwright.steps.pictures.extract import ExtractPictures
from tests.helpers import listed, picture
from tests.nightly.test_rebuild import NO_GATES, current
from tests.pictures.files import pictures, write_archive, write_folder, written

RECIPE = 'pipeline = "images"', 'output = "root"', 'max_rejects = "50%"'


@pytest.fixture
def night(rebuild, tmp_path):
    def run(status, *lines, **orders):
        outcome = rebuild(*RECIPE, *lines, *NO_GATES, workers=4, **orders)
        assert outcome.status == status, outcome.error
        return outcome

    return run


def replace_in_secret(path):
    """With other bytes, at the same size and time."""
    status, data = path.stat(), bytearray(path.read_bytes())
    data[data.index(b"JFIF") + 8] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return bytes(data)


def test_a_folder_reuses_the_groups_that_did_not_change(night, tmp_path, build, monkeypatch):
    monkeypatch.setattr(listing, "_GROUP_FILES", 4)
    files = pictures(*(f"{s}/{n % 2}/{n:02}.jpg" for s in ("train", "val") for n in range(20)))
    folder = write_folder(tmp_path / "monday", {**files, "val/1/bad.jpg": b"bad"})
    night("published", 'inputs = "monday"')
    folder = folder.rename(tmp_path / "tuesday")
    night("unchanged", 'inputs = "tuesday"')

    write_folder(folder, {"train/0/new.jpg": picture(99)})
    changed = replace_in_secret(folder / "train" / "0" / "00.jpg")
    outcome = night("published", 'inputs = "tuesday"')
    assert outcome.reused > len(outcome.converted)
    assert outcome.fingerprint == build(folder, max_rejects="1").fingerprint
    assert written(current(tmp_path))[0]["img_raw"] == changed
    assert listed(current(tmp_path) / "rejects.jsonl") == listed(tmp_path / "out" / "rejects.jsonl")


def test_an_archive_is_one_input(night, tmp_path):
    write_archive(tmp_path / "a.tgz", pictures(*(f"{n % 2}/{n}.jpg" for n in range(600))))
    night("published", 'inputs = "*.tgz"', "limit = 300")
    night("unchanged", 'inputs = "*.tgz"', "limit = 300")


def test_a_table_changes_with_the_pictures_that_it_names(night, tmp_path):
    root = write_folder(tmp_path / "pictures", pictures("a.jpg", "b.jpg"))
    (tmp_path / "1.csv").write_text("name,kg\na.jpg,1.5\nlate.jpg,2\n")
    lines = 'inputs = "*.csv"', 'image_path = "name"', 'image_root = "pictures"'
    assert night("published", *lines).records == 1
    write_folder(root, pictures("unnamed.jpg"))
    night("unchanged", *lines)
    (tmp_path / "2.csv").write_text("name,kg\nb.jpg,3\n")
    assert night("published", *lines).reused == 1
    assert [row["kg"] for row in written(current(tmp_path))] == [1.5, 3.0]
    write_folder(root, pictures("late.jpg"))
    assert night("published", *lines).records == 3
    changed = replace_in_secret(root / "b.jpg")
    assert night("published", *lines).converted == [str(tmp_path / "2.csv")]
    assert written(current(tmp_path))[-1]["img_raw"] == changed


def test_a_picture_that_changes_during_the_build_fails_it(night, tmp_path, monkeypatch):
    folder, extract = write_folder(tmp_path / "in", pictures("a.jpg")), ExtractPictures.__call__

    def change(self, batch):
        (folder / "a.jpg").write_bytes(picture(5))
        return extract(self, batch)

    monkeypatch.setattr(ExtractPictures, "__call__", change)
    assert "changed while it was being read" in night("failed", 'inputs = "in"').error
