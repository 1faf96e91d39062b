"""``images`` on collections that are not Cdiscount's."""

import datetime

import bson
import pytest

from shardwright import ShardwrightError
from tests.helpers import listed, parse, picture, product, raw_records, rows, write_dump


def test_an_object_id_works_by_default(tmp_path, build):
    id = bson.ObjectId("5ca4bbc7a2dd94ee5816238c")
    build(write_dump(tmp_path / "a.bson", [product(0, _id=id)]))
    assert rows(tmp_path / "out")[0]["product_id"] == b"5ca4bbc7a2dd94ee5816238c"


def test_any_field_can_be_the_picture_or_a_feature(tmp_path, build):
    day = datetime.datetime(1970, 1, 2)
    documents = [
        {"photo": {"data": picture(n)}, "kind": kind, "price": price, "tags": ["a", "b"], "at": day}
        for n, (kind, price) in enumerate([("cat", 3), ("ant", 2.5), ("cat", "free")])
    ]
    features = ["cost=price:float", "tags", "at", "colour"]
    options = {"image": "photo.data", "feature": features, "target": "kind", "max_rejects": 1}
    dataset = build(write_dump(tmp_path / "a.bson", documents), **options)
    assert parse(raw_records(tmp_path / "out")[0]) == {
        "img_raw": [picture(0)],
        "height": [16],
        "width": [24],
        "kind": [b"cat"],
        "cost": [3.0],
        "tags": [b"a", b"b"],
        "at": [86_400_000],
    }
    assert (dataset.classes.values, dataset.warnings) == (["ant", "cat"], ["no record has colour"])
    [reject] = listed(tmp_path / "out" / "rejects.jsonl")
    assert reject["reason"] == "price: 'free' is not a float32"


def test_a_field_beside_a_picture_belongs_to_that_picture(tmp_path, build):
    albums = [{"shots": [{"jpeg": picture(n), "n": n} for n in pair]} for pair in ((1, 2), (3, 4))]
    path = write_dump(tmp_path / "a.bson", [{"albums": albums}])
    build(path, image="albums[].shots[].jpeg", feature="n=albums.shots.n")
    built = rows(tmp_path / "out")
    assert [(row["n"], row["img_raw"]) for row in built] == [(n, picture(n)) for n in (1, 2, 3, 4)]


def test_mixed_types_ask_for_one(tmp_path, build):
    path = write_dump(tmp_path / "a.bson", [product(0, price=1), product(1, price=1.5)])
    with pytest.raises(ShardwrightError, match=r"price is float .* int64 .* price=PATH:TYPE"):
        build(path, feature="price", workers=2)


@pytest.mark.parametrize("imgs", [None, [{"url": "a.jpg"}]])
def test_when_the_paths_match_nothing_the_fields_are_listed(tmp_path, build, imgs):
    path = write_dump(tmp_path / "a.bson", [{"_id": 1, "imgs": imgs, "scan": {"png": picture()}}])
    with pytest.raises(ShardwrightError, match=r"scan.png \(binary\), _id, imgs.*--image PATH"):
        build(path)


def test_a_dump_of_several_collections_needs_one_named(tmp_path, build):
    for number, name in enumerate(["cats", "dogs"]):
        write_dump(tmp_path / "dump" / "zoo" / f"{name}.bson", [product(number)])
        (tmp_path / "dump" / "zoo" / f"{name}.metadata.json").write_text("{}")
    with pytest.raises(ShardwrightError, match=r"--collection .* zoo.cats, zoo.dogs"):
        build(tmp_path / "dump")
    build(tmp_path / "dump", collection="dogs")
    assert [row["product_id"] for row in rows(tmp_path / "out")] == [1]
