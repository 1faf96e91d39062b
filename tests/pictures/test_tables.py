"""Tables that name their pictures, and tables that hold them."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipelines import images
from shardwright import ShardwrightError
from shardwright.planning import picture_weights
from tests.helpers import listed, picture, product, rows, write_dump
from tests.pictures.files import pictures, write_folder, written

ROWS = [{"id": n, "name": f"sub/{n:03}.jpg", "label": "ab"[n % 2], "kg": n / 2} for n in range(30)]
CSV = "id;name;label;kg\n" + "".join(";".join(map(str, row.values())) + "\n" for row in ROWS)


@pytest.fixture
def root(tmp_path):
    return write_folder(tmp_path / "root", pictures(*(row["name"] for row in ROWS)))


def expected(count=30):
    return [
        {**row, "name": row["name"].encode(), "label": row["label"].encode()}
        | {"img_raw": picture(number), "height": 16, "width": 24}
        for number, row in enumerate(ROWS[:count])
    ]


WRITERS = {
    "a.csv": lambda path: path.write_text(CSV),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "a.json": lambda path: path.write_text(json.dumps(ROWS)),
    "a.parquet": lambda path: pq.write_table(pa.Table.from_pylist(ROWS), path),
    "a.bson": lambda path: write_dump(path, ROWS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_row_gets_its_picture_and_workers_share_them(root, tmp_path, build, monkeypatch, name):
    monkeypatch.setattr(picture_weights, "_BATCH_ROWS", 4)
    WRITERS[name](tmp_path / name)
    dataset = build(tmp_path / name, image_path="name", image_root=root, workers=3)
    assert written(tmp_path / "out") == expected()
    assert (dataset.target, len(dataset.shards)) == ("label", 3)
    options = {"image_root": root, "workers": 2, "limit": 14, "overwrite": True}
    build(tmp_path / name, image_path="sub/{id:03d}.jpg", **options)
    assert written(tmp_path / "out") == expected(14)


def test_columns_are_chosen_as_for_a_table(root, tmp_path, build):
    (root / "a.csv").write_text(CSV)
    settings = {"image_path": "name", "feature": ["weight=kg", "id:text"], "target": "label"}
    build(root / "a.csv", **settings)
    row = written(tmp_path / "out")[1]
    assert row.keys() == {"weight", "id", "label", "img_raw", "height", "width"}
    assert (row["weight"], row["id"]) == (0.5, b"1")
    plan = images.plan(images.ImagesSettings(inputs=root / "a.csv", output="none", **settings))
    assert (plan.estimate.records, plan.features.keys()) == (30, row.keys())


def test_the_rows_of_one_picture_stay_in_one_split(root, tmp_path, build):
    lines = (f"{row['name']},caption {number}\n" for row in ROWS for number in range(3))
    (root / "a.csv").write_text("name,text\n" + "".join(lines))
    build(root / "a.csv", image_path="name", split="a=50,b=50")
    one, other = ({row["name"] for row in written(tmp_path / "out", split)} for split in "ab")
    assert one and other and not one & other


def test_a_name_is_built_from_cells_as_they_are_spelled(tmp_path, build):
    write_folder(tmp_path, pictures("007.jpg", "1.10.jpg", "a/b.jpg"))
    (tmp_path / "a.csv").write_text("id,y\n007,1\n 1.10,2\na\\b,3\n")
    assert build(tmp_path / "a.csv", image_path="{id}.jpg").records == 3


def test_missing_files_and_ways_out_of_the_root_are_rejects(root, tmp_path, build, monkeypatch):
    monkeypatch.setattr(picture_weights, "_BATCH_ROWS", 2)
    write_folder(tmp_path, pictures("secret.jpg", "root2/secret.jpg"))
    (root / "link.jpg").symlink_to(tmp_path / "secret.jpg")
    (root / "up").symlink_to(tmp_path)
    outside = ["../secret.jpg", f"{tmp_path}/secret.jpg", "../root2/secret.jpg", "link.jpg"]
    outside += ["up/secret.jpg", "sub/../../secret.jpg", "s3://bucket/a.jpg"]
    sound = [f"{root}/sub/000.jpg", "sub/../sub/001.jpg"]
    names = [*outside, "gone.jpg", "sub/000.jpg/x", "x" * 300, "sub", "", "a,b", *sound]
    (tmp_path / "a.csv").write_text("name,y\n" + "".join(f"{name},1\n" for name in names))
    options = {"image_path": "name", "image_root": root, "max_rejects": "100%", "workers": 3}
    assert build(tmp_path / "a.csv", **options).records == 2
    rejects = listed(tmp_path / "out" / "rejects.jsonl")
    assert [line["row"] for line in rejects] == list(range(2, 15))
    causes = ["leads out of --image-root"] * 7 + ["there is no file"] * 3
    causes += ["is a folder", "no value for --image-path name", "3 cells"]
    for line, cause in zip(rejects, causes, strict=True):
        assert cause in line["reason"]


def test_a_rows_own_size_is_held_to_the_pictures(root, tmp_path, build):
    (root / "a.csv").write_text("name,height\nsub/000.jpg,16\nsub/001.jpg,99\nsub/002.jpg,1.5\n")
    dataset = build(root / "a.csv", image_path="name", max_rejects="1")
    assert [row["height"] for row in written(tmp_path / "out")] == [16, 16]
    assert dataset.statistics["corrected"] == 1
    assert "given as 99" in listed(tmp_path / "out" / "repairs.jsonl")[0]["reason"]
    assert "--drop it" in listed(tmp_path / "out" / "rejects.jsonl")[0]["reason"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_path": "NAME"}, "no column NAME among id, name, label, kg. Did you mean name?"),
        ({"image_root": "root"}, "--image-root needs --image-path"),
        ({"image_path": "name", "image": "data"}, "not both"),
        ({"image_path": "name", "image_root": "nonesuch"}, "nonesuch is not a folder"),
        ({}, "a column of file names with --image-path"),
    ],
)
def test_what_is_missing_is_named(tmp_path, build, options, message):
    (tmp_path / "a.csv").write_text(CSV)
    with pytest.raises(ShardwrightError, match=message):
        build(tmp_path / "a.csv", **options)


def test_pictures_in_a_bucket(s3, tmp_path, build):
    s3.put("in/a.jpg", picture())
    s3.put("secret.jpg", picture())
    s3.put("in/a.csv", b"name,y\na.jpg,1\ngone.jpg,2\n../secret.jpg,3\n")
    assert build(f"{s3.url}/in/a.csv", image_path="name", max_rejects="2").records == 1
    gone, outside = listed(tmp_path / "out" / "rejects.jsonl")
    assert "there is no file" in gone["reason"]
    assert "leads out" in outside["reason"]


def test_parquet_as_hugging_face_writes_it(tmp_path, build):
    table = [{"image": {"bytes": picture(n), "path": f"{n}.jpg"}, "label": n % 2} for n in range(6)]
    table.append({"image": {"bytes": None, "path": "far.jpg"}, "label": 0})
    (folder := tmp_path / "data").mkdir()
    (folder / "figure.png").write_bytes(picture())
    pq.write_table(pa.Table.from_pylist(table), folder / "a.parquet", row_group_size=2)
    dataset = build(folder, image="image", max_rejects="1", workers=2)
    assert rows(tmp_path / "out") == [
        {"img_raw": picture(n), "height": 16, "width": 24, "label": n % 2} for n in range(6)
    ]
    assert dataset.target == "label"
    assert "only the path far.jpg" in listed(tmp_path / "out" / "rejects.jsonl")[0]["reason"]


def test_a_collection_in_parquet_gives_what_its_dump_gives(tmp_path, build):
    documents = [product(number, 2, note="x") for number in range(5)]
    pq.write_table(pa.Table.from_pylist(documents), tmp_path / "a.parquet")
    options = {"split": "a=50,b=50", "overwrite": True}
    expected = build(write_dump(tmp_path / "a.bson", documents), **options)
    assert build(tmp_path / "a.parquet", **options).fingerprint == expected.fingerprint
