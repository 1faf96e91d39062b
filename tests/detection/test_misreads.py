"""Annotations that are easily read as something else than they mean."""

import collections
import io
import json

import pytest

import shardwright
from shardwright import ShardwrightError
from shardwright.core import progress
from shardwright.core.stats import Stats
from shardwright.dataset import audit, class_numbers, label_maps
from shardwright.planning.file_changes import Watcher
from shardwright.planning.reuse import Identity
from shardwright.sources.detection import class_names, splits
from shardwright.sources.detection import coco as coco_reader
from shardwright.storage import Storage
from tests.detection.conftest import HEADER, write
from tests.detection.test_formats import BOX, CAT, DOG, coco, voc

PETS = label_maps.of({"cat": 1, "dog": 2, "bird": 3})
RECIPE = 'pipeline = "detection"', 'inputs = "in"', 'output = "out"'


def table(**classes):
    return HEADER + "".join(f"\n{name}.jpg,,,{n},10,10,50,40" for name, n in classes.items())


def pictures(*names):
    return dict.fromkeys(f"{name}.jpg" for name in names)


def names_of(found):
    return {name: [box[0] for box in boxes] for name, boxes in found.boxes.items()}


@pytest.mark.parametrize(
    ("numbers", "given", "earlier", "first"),
    [
        ({0, 1}, None, None, 0),
        ({0, 9}, None, None, 0),
        ({1, 3}, None, None, 1),
        ({1, 2}, 0, None, 0),
        ({1, 2}, 1, 0, 1),
        ({1, 2}, None, 0, 0),
        ({1, 2}, None, 1, 1),
        ({1, 2}, None, None, "both ways fit.*--first-class 0 if cat is 0"),
        ({0, 3}, None, None, "neither way fits"),
        ({0, 1}, None, 1, "an earlier build counted from 1"),
        ({1, 3}, None, 0, "an earlier build counted from 0"),
    ],
)
def test_where_numbers_start(numbers, given, earlier, first):
    known = label_maps.numbered(PETS, earlier)
    for listed, last_version in (PETS, known), (known, None):
        if isinstance(first, str):
            with pytest.raises(ShardwrightError, match=first):
                class_numbers.listed_label_map(listed, numbers, given, last_version)
        else:
            found, _ = class_numbers.listed_label_map(listed, numbers, given, last_version)
            assert (label_maps.first_number(found), found.names) == (first, PETS.names)


def test_all_files_count_their_classes_alike(convert, tmp_path):
    names = write(tmp_path, {"names.txt": "cat\ndog\nbird"}) / "names.txt"
    files = {"train.csv": table(a=0, b=1), "test.csv": table(c=1), **pictures(*"abc")}
    found = convert(files, classes=names)
    assert names_of(found) == {"a.jpg": ["cat"], "b.jpg": ["dog"], "c.jpg": ["dog"]}
    assert label_maps.ids(convert({}).label_map) == {"0": 1, "1": 2}
    with pytest.raises(ShardwrightError, match="--first-class"):
        convert({}, "test.csv", classes=names)
    assert convert({}, "test.csv", classes=names, first_class="0").boxes == {"c.jpg": [DOG]}


def test_all_coco_files_are_raised_alike(convert):
    cat, dog = {"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}
    files = {"test.json": coco([{}], [dog]), "train.json": coco([{}], [cat, dog]), "a.jpg": None}
    assert label_maps.ids(convert(files).label_map) == {"cat": 1, "dog": 2}


def test_a_number_is_not_taken_for_a_name_among_words(convert, tmp_path):
    names = write(tmp_path, {"cards.txt": "2\n3\nace"}) / "cards.txt"
    found = convert({"a.jpg": None, "a.txt": f"2 {BOX}"}, classes=names)
    assert names_of(found) == {"a.jpg": ["ace"]}


def test_later_builds_count_as_the_first_did(rebuild, detect, tmp_path):
    write(tmp_path, {"names.txt": "cat\ndog\nbird"})
    write(tmp_path / "in", {"a.csv": table(a=0, b=1), **pictures(*"ab")})
    rebuild(*RECIPE, 'classes = "names.txt"')
    write(tmp_path / "in", {"a.csv": table(a=1, b=2)})
    assert rebuild(*RECIPE, 'classes = "names.txt"', force=True).status == "published"
    assert shardwright.classes(tmp_path / "out").totals == [0, 1, 1]
    write(tmp_path / "in", {"train.csv": table(a=1, b=2), "val.csv": table(a=1)})
    dataset = detect(
        [tmp_path / "in/train.csv", tmp_path / "in/val.csv"], "o", classes=tmp_path / "out"
    )
    assert dataset.warnings == ["val lacks 1 of 2 classes: bird"]


def one_image(name):
    return coco([{}], images=[{"id": 7, "file_name": f"{name}.jpg"}])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            {"extra.json": one_image("c")},
            {"train.json": one_image("a"), "val.json": one_image("b")},
        ),
        (
            {f"{name}.txt": f"0 {BOX}" for name in "abc"} | {"train.txt": "a\nc", "val.txt": "b"},
            {"train.txt": "a"},
        ),
        (
            {f"{name}.xml": voc(f"{name}.jpg") for name in "abc"},
            {"ImageSets/Main/train.txt": "a", "ImageSets/Main/val.txt": "b"},
        ),
    ],
    ids=["coco", "yolo", "voc"],
)
def test_rebuild_reuses_nothing_that_has_left_the_splits(convert, first, second):
    nights = []
    for files in first | pictures(*"abc"), second:
        found = convert(files)
        revisions = Watcher(Storage(), found.options).revisions(found.listing.files)
        nights.append(
            {Identity.of(f.path, revisions[f.path], f.partition) for f in found.listing.files}
        )
    assert found.splits == {"a.jpg": "train", "b.jpg": "val", "c.jpg": None}
    assert nights[0].isdisjoint(nights[1])


def test_a_stale_filename_takes_no_other_files_picture(convert):
    stale = {"b.xml": voc(name="dog"), "c.xml": voc("e.jpg"), "d.xml": voc("e.jpg")}
    found = convert({"a.xml": voc(), **stale, **pictures(*"ae")})
    assert found.boxes == {"a.jpg": [CAT]} and len(found.rejects) == 3
    assert found.rejects[0].endswith("/b.jpg") and "all describe it" in found.rejects[1]


def test_one_file_under_two_coco_ids_is_rejected(convert):
    images = [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "./a.jpg"}]
    found = convert({"a.json": coco([{}, {"image_id": 8}], images=images), "a.jpg": None})
    assert not found.boxes and "another image has this file_name" in found.rejects[1]


def test_spellings_of_a_path_are_one_picture(convert):
    found = convert({"b.csv": table(**{"a": "cat", "./a": "dog"}), "a.jpg": None})
    assert found.boxes == {"a.jpg": [CAT, DOG]}


def test_coco_without_annotations(convert):
    text = json.dumps(coco([{}]))
    found = convert({"a.json": text.replace("annotations", "boxes"), "a.jpg": None})
    assert "no list named annotations" in found.warnings[0]
    with pytest.raises(ShardwrightError, match="it has Annotations"):
        convert({"a.json": text.replace("annotations", "Annotations")})


def test_coco_boxes_are_parsed_once_and_pictures_show_as_progress(convert, monkeypatch):
    parsed, counts, parse = collections.Counter(), [], coco_reader._parsed
    monkeypatch.setattr(coco_reader, "_parsed", lambda *a: parsed.update(a[:1]) or parse(*a))
    with progress.finding(counts.append):
        convert({"a.json": coco([{}]), "a.jpg": None}, format="coco")
    assert (parsed["annotations"], sum(counts)) == (1, 1)


def test_yolos_names_are_parsed_once(convert):
    class_names.parse.cache_clear()
    files = {f"labels/{n}/a.txt": f"0 {BOX}" for n in "xyz"} | {"data.yaml": "names: [cat]"}
    convert(files | pictures(*(f"images/{n}/a" for n in "xyz")))
    assert class_names.parse.cache_info().misses == 1


@pytest.mark.parametrize("encoding", ["GB2312", "GBK", "Shift_JIS", "UTF-8", "UTF-16"])
def test_xml_is_read_by_its_declared_encoding(convert, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + voc(name="猫")
    assert names_of(convert({"a.xml": text.encode(encoding), "a.jpg": None})) == {"a.jpg": ["猫"]}


@pytest.mark.parametrize(
    ("train", "val", "expected", "warning"),
    [
        ("images/a/1.jpg", "images/b/1.jpg", ["train", "val", None], ""),
        (r"C:\old\a\1.jpg", "./b/1.png", ["train", "val", None], ""),
        ("a/1.jpg\ngone/1.jpg", "b/1.jpg\nc/1.jpg", ["train", "val", "val"], ""),
        ("a/1.jpg", "a/1.jpg", ["train", None, None], "a/1: listed in several splits"),
        ("1", "", ["train"] * 3, "1: listed for a split"),
    ],
)
def test_lists_tell_pictures_apart_by_their_folders(train, val, expected, warning):
    lists = {"train.txt": train, "val.txt": val}
    names = [f"images/{folder}/1.jpg" for folder in "abc"]
    found, warnings = splits.by_lists(lists, names, lambda path: io.BytesIO(lists[path].encode()))
    assert found == expected
    assert [text[: len(warning)] for text in warnings] == ([warning] if warning else [])


@pytest.mark.parametrize("row", ["a.jpg,,,dog,1,1,9", '7,"a.jpg",,,dog,1,1,9,9'])
def test_an_uneven_row_rejects_its_picture(convert, row):
    found = convert({"b.csv": f"{table(a='cat', b='cat')}\n{row}", **pictures(*"ab")})
    assert found.boxes == {"b.jpg": [CAT]}
    assert found.rejects[1].startswith("'a.jpg': row 4: it has ")


def test_a_question_gets_no_full_stop():
    stats, reject = Stats(), "Did you mean dog?"
    assert str(audit.nothing_to_write(stats, reject, [])).endswith("dog?")
    stats.counts["rejected"] = 1
    with pytest.raises(ShardwrightError, match=r"dog\? Raise"):
        audit.check_rejects(1, stats, "0", reject)
