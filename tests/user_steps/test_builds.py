"""Whole builds with a user's steps, judged by TensorFlow."""

import collections
import io
import json

import apache_beam as beam
import pytest
from PIL import Image

import shardwright
from pipelines import detection, images, table
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.steps.pictures import pictures
from tests.detection.conftest import HEADER, write
from tests.helpers import (
    cli,
    listed,
    parse,
    picture,
    product,
    raw_records,
    rows,
    run_bare,
    write_dump,
)
from tests.user_steps.tables import encoded
from transforms import FlatMapRows, Read, WriteDataset

ORDERS = [{"id": n, "price": n % 20, "fold": "ab"[n % 2]} for n in range(200)]
LABELS = [{"order": n, "kind": "rare" if n == 30 else "xy"[n % 3 > 0]} for n in range(195)]
STEPS = """
import io
import pyarrow.compute as pc
from PIL import Image

def double(batch):
    return batch.append_column("double", pc.multiply(batch["price"], 2))

def copies(row):
    print("for stderr")
    return None if row["id"] == 11 else [row | {"copy": n // 2} for n in range(3)]

def many(row):
    return [row | {"n": n} for n in range(40)]

def shrink(row):
    Image.open(io.BytesIO(row["img_raw"])).resize((6, 4)).save(small := io.BytesIO(), "PNG")
    return [row, row | {"img_raw": b"broken" if row["product_id"] == 1 else small.getvalue()}]

def same(batch):
    return batch

def refold(row):
    return row | {"fold": "c"} if row["id"] < 5 else {"id": row["id"]}
"""


@pytest.fixture
def files(save):
    saved = {"orders": encoded(ORDERS, "csv"), "labels": encoded(LABELS, "csv")}
    found = {name: save(f"{name}.csv", content) for name, content in saved.items()}
    return found | {"steps": save("steps.py", STEPS), "ids": save("ids.txt", "10\n999\n")}


def test_all_steps_of_a_table_with_two_workers(files, build_table, tmp_path):
    options = {
        "where": "price>=10",
        "exclude": files["ids"],
        "join": files["labels"],
        "on": "id=order",
        "map_batches": files["steps"] + ":double",
        "map": files["steps"] + ":copies",
        "target": "kind",
        "split": "train=75,val=25",
        "split_key": "id",
        "max_rejects": "5",
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += ["--stratify", "--shuffle", "--dedupe", "--workers=2", "--json"]
    result = cli("table", files["orders"], "-o", tmp_path / "cli", *flags)
    built = json.loads(result.stdout)
    assert {name: count for name, count in built["statistics"].items() if count} == {
        "documents": 200,
        "duplicates": 93,
        "filtered": 102,
        "filtered: --exclude": 1,
        "filtered: --map": 1,
        "filtered: --where": 100,
        "rejected": 5,
    }
    assert len(built["options"]["map_digest"]) == 2 and built["options"]["exclude_digest"]
    train, val = (rows(tmp_path / "cli", "", split) for split in ("train", "val"))
    wanted = [n for n in range(12, 195) if n % 20 >= 10]
    found = sorted((row["id"], row["copy"], row["double"]) for row in train + val)
    assert found == [(n, copy, n % 20 * 2) for n in wanted for copy in (0, 1)]
    assert not {row["id"] for row in train} & {row["id"] for row in val}
    in_all, in_val = (collections.Counter(r["kind"] for r in own) for own in (train + val, val))
    assert not in_val[b"rare"] and all(abs(in_val[k] - n / 4) <= 2 for k, n in in_all.items())

    again = build_table(files["orders"], stratify=True, shuffle=True, dedupe=True, **options)
    assert again.fingerprint == built["fingerprint"]
    assert rows(tmp_path / "out", "", "train") == train
    plan = table.plan(table.TableSettings(inputs=files["orders"], output="none", **options))
    assert (plan.error, plan.estimate.records) == (None, 93 * 3)


def test_a_small_document_may_become_many_rows_of_a_shuffle(save, files, build_table, tmp_path):
    dump = save("t.bson", encoded([{"_id": n} for n in range(5)], "bson"))
    built = build_table(dump, map=files["steps"] + ":many", shuffle=True, dedupe=True, shards=3)
    found = sorted((row["_id"], row["n"]) for row in rows(tmp_path / "out", ""))
    assert built.records == 200 and found == [(id, n) for id in range(5) for n in range(40)]
    built = build_table(dump, "in order", map=files["steps"] + ":many", shards=3)
    assert [(row["_id"], row["n"]) for row in rows(tmp_path / "in order", "")] == found


def test_pictures_are_filtered_before_they_are_decoded(save, files, build, tmp_path, monkeypatch):
    products = [product(n, [picture(n), picture(n, (24, 8))], day=n) for n in range(12)]
    dump, check, decoded = write_dump(tmp_path / "dump.bson", products), pictures.check, []

    def counting(data, how="decode", **options):
        decoded.extend([data] * (how == "decode"))
        return check(data, how, **options)

    monkeypatch.setattr(pictures, "check", counting)
    options = {
        "where": ["_id>0", "height>=16", "kind!=x"],
        "exclude": files["ids"],
        "on": "_id=order",
    }
    options |= {"join": files["labels"], "split_by": "day:old<5,new", "max_rejects": 1}
    options |= {"map": files["steps"] + ":shrink", "map_batches": files["steps"] + ":same"}
    built, kept = build(dump, id="product_id", **options), [1, 2, 4, 5, 7, 8, 11]
    assert [data for data in decoded if data[:1] == b"\xff"] == list(map(picture, kept))
    old, new = (rows(tmp_path / "out", split=split) for split in ("old", "new"))
    assert [row["product_id"] for row in old] == [1, 2, 2, 4, 4]
    assert {row["kind"] for row in old + new} == {b"y"} and len(new) == 8
    sizes = [Image.open(io.BytesIO(row["img_raw"])).size for row in new]
    assert sizes == [(row["width"], row["height"]) for row in new] == [(24, 16), (6, 4)] * 4
    assert "after a step changed it" in listed(tmp_path / "out/rejects.jsonl")[0]["reason"]
    assert built.statistics["filtered: --where"] == 4 + 7
    assert built.options["where"] == ["_id>0", "kind!=x", "height>=16"]
    assert (
        images.plan(images.ImagesSettings(inputs=dump, output="x", **options)).estimate.records
        == 13
    )


def test_a_field_that_no_document_has(build, dump):
    with pytest.raises(UsageError, match=r"--where price: .* among _id, category_id, imgs.picture"):
        build(dump, where="price>1")


def test_boxes(save, runner, tmp_path):
    names = [f"{n}.jpg" for n in range(14)]
    boxes = [f"{name},,,{'cat' if n % 4 else 'dog'},1,1,9,9" for n, name in enumerate(names)]
    content = {
        **dict.fromkeys(names),
        "13.jpg": picture(),
        "boxes.csv": "\n".join([HEADER, *boxes]),
    }
    settings = detection.DetectionSettings(
        inputs=write(tmp_path / "in", content),
        output=tmp_path / "out",
        where="width>50",
        exclude=save("ids.txt", "12.jpg"),
        join=save("side.csv", "id,camera\n" + "".join(f"{name},c{name[0]}\n" for name in names)),
        map_batches=save("steps.py", STEPS) + ":same",
        split="train=66,val=34",
        stratify=True,
    )
    assert detection.run(settings).classes.counts == {"train": [6, 2], "val": [3, 1]}
    for row in map(parse, raw_records(tmp_path / "out", "")):
        assert row["camera"] == [b"c" + row["image/filename"][0][:1]]


def test_a_function_may_change_the_field_that_names_the_split(files, build_table):
    built = build_table(files["orders"], map=files["steps"] + ":refold", split_by="fold")
    assert {name: split.records for name, split in built.splits.items()} == {
        "a": 97,
        "b": 98,
        "c": 5,
    }


def test_dicts_and_callables(tmp_path):
    keep = FlatMapRows(lambda row: row if row["price"] else None)
    steps = beam.Create(ORDERS) | keep | WriteDataset(tmp_path, split_by="id:a<50,b")
    assert [split.records for split in run_bare(steps, tmp_path).splits.values()] == [47, 143]
    with pytest.raises(UsageError, match="option of Read"):
        WriteDataset(tmp_path, stratify=True)
    with pytest.raises(UsageError, match="--stratify needs --target"):
        run_bare(
            Read(ORDERS, stratify=True) | WriteDataset(tmp_path / "x", split="a=100"), tmp_path
        )


def test_an_id_is_kept_whatever_the_schema_says(files, build_table, tmp_path):
    build_table(files["orders"], "train", feature="price")
    built = build_table(files["orders"], schema_from=tmp_path / "train", id="id", limit=2)
    assert rows(tmp_path / "out", "") == [{"id": b"0", "price": 0}, {"id": b"1", "price": 1}]
    assert built.options["id"] == "id"
    with pytest.raises(ShardwrightError, match=r"--id ID: there is no such column.* mean id"):
        build_table(files["orders"], "wrong", id="ID")


def test_the_id_is_the_default_key_of_both_tables(save, build_table, tmp_path):
    side = save("b.csv", "pk,id,w\n1,2,one\n2,1,two\n")
    build_table(save("a.csv", "pk\n1\n2\n"), id="pk", join=side)
    assert [row["w"] for row in rows(tmp_path / "out", "")] == [b"one", b"two"]


def test_a_test_set_is_held_to_what_a_function_made_of_its_parent(save, build_table, tmp_path):
    code = "def f(r): return r | {'half': r['x'] / 2}\ndef g(r): return r | {'half': 'a'}"
    steps, parent = save("steps.py", code), tmp_path / "train"
    build_table(save("a.csv", "x,y,z\n2,0,1\n6,1,\n"), "train", map=f"{steps}:f", target="y")
    unseen = save("b.csv", "x\n10\n")
    with pytest.raises(UsageError, match=r"made by --map .*steps.py:f. Give this build the same"):
        build_table(unseen, schema_from=parent)
    with pytest.raises(ShardwrightError, match="half is bytes here, and float in the dataset"):
        build_table(unseen, schema_from=parent, map=f"{steps}:g")
    build_table(unseen, schema_from=parent, map=f"{steps}:f")
    data = shardwright.open(tmp_path / "out", standardize=True)
    batch = {name: values.tolist() for name, values in data.collate([data[0]]).items()}
    assert batch == {"half": [3], "x": [3], "z": [0], "z_present": [False]}


def test_a_night_follows_the_dataset_of_its_schema(save, build_table, rebuild, tmp_path):
    recipe = 'pipeline = "table"', 'inputs = "b.csv"', 'output = "out"', 'schema_from = "parent"'
    save("b.csv", "x\n1\n")
    for mean, reused in (5, 0), (50, 1):
        build_table(save("a.csv", f"x\n{mean}\n"), "parent", overwrite=True)
        assert rebuild(*recipe).reused == reused
        assert shardwright.Preprocessor.of(tmp_path / "out").means == {"x": mean}


def test_an_edit_to_a_list_a_table_or_the_code_reaches_reused_work(save, rebuild):
    recipe = ['pipeline = "table"', 'inputs = ["days"]', 'output = "out"', 'exclude = "ids.txt"']
    recipe += ['join = "side.csv"', 'map = "steps.py:f"', "[gates]", "max_shrink = false"]
    save("days/1.csv", "id,v\n1,1.5\n2,2.5\n")
    save("ids.txt", "9")
    save("side.csv", "id,w\n1,1\n2,1\n3,1\n")
    save("steps.py", "def f(row): return row")
    assert (rebuild(*recipe).records, rebuild(*recipe).status) == (2, "unchanged")
    save("days/2.csv", "id,v\n3,3\n")
    assert ((night := rebuild(*recipe)).reused, night.records) == (1, 3)
    for name, content, reason in [
        ("side.csv", "id,w\n1,2\n2,2\n3,2\n", "join_digest"),
        ("steps.py", "def f(row): return row | {'w': 5}", "map_digest"),
        ("ids.txt", "1", "exclude_digest"),
    ]:
        save(name, content)
        assert reason in rebuild(*recipe, plan=True).reason
    assert ((night := rebuild(*recipe)).reused, night.records) == (0, 2)
    with pytest.raises(UsageError, match="stratify is not for a recipe: it moves keys"):
        rebuild("stratify = true", *recipe)
