"""The same input and options give the released records, in their order, under their names."""

import csv
import gzip
import hashlib
import json

import bson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.compatibility.released import STORED, differences, recorded
from tests.helpers import listed, raw_records, write_dump

SPLIT = {"split": "train=70,val=20,test=10"}
PICTURES = {
    "plain": {"shard_size": 100_000, "workers": 3},
    "split": {**SPLIT, "compression": "gzip"},
    "split by content": {**SPLIT, "split_key": "nonesuch"},
    "shuffled": {**SPLIT, "shuffle": True, "seed": 3, "shards": 2, "workers": 3},
    "deduplicated": {**SPLIT, "dedupe": True, "workers": 2},
    "limited": {"limit": 47, "shuffle": True},
    "features": {"feature": ["id=_id:text", "caption=imgs.caption", "tags"], "target": "shop"},
}
TABLES = {
    "csv": ("a.csv", {"shard_size": 8000, "workers": 3}),
    "csv split by content": ("a.csv", {**SPLIT, "drop": "_id", "split_key": "note"}),
    "csv limited": ("a.csv", {"limit": 150, "where": "kind=cat", "feature": ["p=price", "n:int"]}),
    "gzipped csv shuffled": ("a.csv.gz", {**SPLIT, "shuffle": True, "workers": 2}),
    "json lines": ("a.jsonl", {**SPLIT, "workers": 2}),
    "json deduplicated": ("a.json", {**SPLIT, "dedupe": True, "feature": ["kind", "tags"]}),
    "parquet": ("a.parquet", {**SPLIT, "shuffle": True, "seed": 1, "shards": 3}),
    "bson": ("a.bson", {**SPLIT, "compression": "zlib", "workers": 2}),
    "all formats shuffled": ("", {"shuffle": True, "dedupe": True, "limit": 1700}),
}


def write_pictures(folder):
    """Stored pictures, since another release of an encoder would draw other bytes."""
    sample = bson.decode_all((STORED / "dumps" / "monday.bson").read_bytes())
    jpegs = [image["picture"] for document in sample for image in document["imgs"]]

    def product(number):
        pictures = [jpegs[(number + n) % 8] + bytes(number % 5) for n in range(number % 4)]
        pictures[1:1] = [b"no picture"] if number % 25 == 3 else []
        return {
            "_id": number,
            "imgs": [{"picture": data, "caption": f"view {n}"} for n, data in enumerate(pictures)],
            "shop": f"shop {number % 3}",
            "tags": [number / 4] * (number % 3),
            **({"category_id": 100 + number % 7} if number % 11 else {}),
        }

    write_dump(folder / "a.bson", map(product, range(40)))
    (folder / "b.bson.gz").write_bytes(
        gzip.compress(b"".join(bson.encode(product(n)) for n in range(40, 60)), mtime=0)
    )


def write_tables(folder):
    rows = [
        {
            "_id": n,
            "price": None if n % 9 == 0 else n * 0.37,
            "n": "many" if n == 40 else str(n * n - 50),
            "kind": ("cat", "dog", "bird")[n * n % 7 % 3],
            "note": None if n % 4 else f'a "{n % 40}",\nb',
        }
        for n in range(300)
    ]
    folder.mkdir()
    with open(folder / "a.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
        file.write("1,2\r\n")
    (folder / "a.csv.gz").write_bytes(gzip.compress((folder / "a.csv").read_bytes(), mtime=0))
    rows = [{**row, "tags": [1, 2, 3][: n % 4], "at": {"x": n % 5}} for n, row in enumerate(rows)]
    (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + "{\n")
    (folder / "a.json").write_text(json.dumps(rows, indent=1))
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet", row_group_size=70)
    write_dump(folder / "a.bson", rows)


def describe(dataset, folder):
    """What a user could depend on, with the records as TensorFlow reads them."""
    compression = {"zlib": "ZLIB", "gzip": "GZIP", "none": ""}[dataset.compression]
    stored = json.loads((folder / "manifest.json").read_text())
    kept = "format_version pipeline fingerprint records statistics features target classes columns"
    lists = {name: listed(folder / name) for name in stored["lists"]}
    came_later = {*dataset.index_names, *dataset.statistics_files}
    files = {path.name for path in folder.iterdir()} - came_later
    return {
        **{name: stored[name] for name in kept.split()},
        "files": " ".join(sorted(files)),
        "order": {
            split: hashlib.md5(b"".join(raw_records(folder, compression, split))).hexdigest()
            for split in dataset.splits
        },
        "rejects": [
            f"{line['file'].rpartition('/')[2]} {line.get('offset', line.get('row'))} "
            f"{line['id']} {line.get('picture', line.get('column'))}"
            for line in lists["rejects.jsonl"]
        ],
        "duplicates": len(lists.get("duplicates.jsonl", ())),
    }


def built_pictures(tmp_path, build, name):
    write_pictures(tmp_path / "in")
    return describe(build(tmp_path / "in", max_rejects="9%", **PICTURES[name]), tmp_path / "out")


def built_table(tmp_path, build_table, name):
    write_tables(tmp_path / "in")
    file, options = TABLES[name]
    dataset = build_table(tmp_path / "in" / file, target="kind", max_rejects="9%", **options)
    return describe(dataset, tmp_path / "out")


@pytest.mark.parametrize("name", PICTURES)
def test_pictures(tmp_path, build, name):
    found = built_pictures(tmp_path, build, name)
    assert not list(differences(recorded("pictures")[name], found))


@pytest.mark.parametrize("name", TABLES)
def test_tables(tmp_path, build_table, name):
    found = built_table(tmp_path, build_table, name)
    assert not list(differences(recorded("tables")[name], found))
