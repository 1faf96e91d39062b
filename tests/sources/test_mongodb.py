"""A live collection gives what its dump gives, whatever happens to the connection."""

import contextlib
import datetime
import itertools
import socket
import uuid

import bson
import gridfs
import pytest
from bson.raw_bson import RawBSONDocument

import shardwright
from pipelines import images, table
from shardwright.core.errors import ShardwrightError, StoreError, UsageError
from shardwright.core.schema import CHANGED_SINCE
from shardwright.planning.request import Request
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources.mongodb import ranges, server, source
from shardwright.steps.column_types import inference
from shardwright.storage import Storage
from tests.helpers import listed, picture, product, run_bare, write_dump
from tests.servers import Meter, serving
from transforms import ExtractImages, Read, WriteDataset

IDS = [
    *(bson.MinKey(), None, float("nan"), float("-inf"), -1, 1.5, bson.Int64(2**62)),
    *(bson.Decimal128("7.25"), "", "1", "é/x.gz", "a" * 300, "a" * 301, {"b": 1, "a": [2]}, {}),
    *(b"\0\xff", bson.Binary.from_uuid(uuid.UUID(int=5)), bson.ObjectId(b"twelve bytes")),
    *(False, True, bson.DatetimeMS(-(2**62)), datetime.datetime(2024, 1, 1), bson.Timestamp(5, 1)),
    *(bson.Code("f()"), bson.MaxKey()),
]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Small ranges, and no waiting."""
    monkeypatch.setattr(ranges, "RANGE_BYTES", 32_000)
    monkeypatch.setattr(ranges, "_SECONDS_FOR_THREADS", 0)
    monkeypatch.setattr(server, "PAUSES", (0, 0, 0))


@pytest.fixture
def products(mongo):
    mongo.db.products.insert_many(product(n, 1 + n % 2) for n in reversed(range(60)))
    return mongo.db.products


def dumped(collection, folder, query=None):
    """As mongodump writes it: the stored bytes, in the server's own order."""
    return write_dump(folder / "dump.bson", list(collection.find_raw_batches(query)))


def find(url, **options):
    return Request.of(ReadSettings(inputs=url, **options)).find(Storage()).files


def ids(folder, name="product_id"):
    return [record[name] for record in shardwright.records(folder)]


def after_types(monkeypatch, change):
    infer = inference.infer
    monkeypatch.setattr(inference, "infer", lambda *given: (change(), infer(*given))[1])


def test_pictures_are_those_of_the_dump(mongo, products, build, tmp_path):
    options = {"split": "train=70,val=30", "overwrite": True}
    live = build(mongo.url(), workers=2, **options)
    assert live.fingerprint == build(dumped(products, tmp_path), **options).fingerprint
    assert len(live.inputs) > 2 and len(live.units) > 1 and not live.warnings
    assert live.inputs[0].path == f"mongodb://127.0.0.1:{mongo.port}/{products.full_name}/{{0..}}"
    own = Read(mongo.url(), typed=False) | ExtractImages()
    own |= WriteDataset(tmp_path / "own", split=options["split"])
    assert run_bare(own, tmp_path / "own").fingerprint == live.fingerprint


def test_ids_of_every_type_can_bound_a_range(mongo, build_table, tmp_path, monkeypatch):
    mongo.db.mixed.insert_many({"_id": id, "n": n} for n, id in enumerate(IDS))
    # A string that is not UTF-8, and a symbol. The driver can write neither.
    for raw in b"\x02_id\0\x02\0\0\0\xff\0", b"\x0e_id\0\x02\0\0\0s\0":
        mongo.db.mixed.insert_one(_Raw(raw))
    monkeypatch.setattr(ranges, "RANGE_BYTES", 1)
    options = {"split": "a=50,b=50", "max_rejects": "100%"}
    expected = build_table(dumped(mongo.db.mixed, tmp_path), "dumped", **options)
    live = build_table(mongo.url(), **options)
    assert len(live.inputs) + 1 == live.statistics["documents"] == len(IDS) + 2
    assert (live.fingerprint, live.statistics) == (expected.fingerprint, expected.statistics)


class _Raw(RawBSONDocument):
    """One element, which the driver is kept from looking at."""

    def __init__(self, element):
        super().__init__((len(element) + 5).to_bytes(4, "little") + element + b"\0")

    def __getitem__(self, name):
        return None


@pytest.mark.parametrize(
    "options",
    [
        {"collation": {"locale": "de", "strength": 1, "numericOrdering": True}},
        {"clusteredIndex": {"key": {"_id": 1}, "unique": True}},
        {"clusteredIndex": {"key": {"_id": 1}, "unique": True}, "collation": {"locale": "de"}},
        {"capped": True, "size": 100_000},
    ],
)
def test_kinds_of_collection(mongo, monkeypatch, options):
    given = [3, 20, *(f"{letter}{n}" for n, letter in enumerate("aBäZzÖo" * 3)), {"x": "Y"}]
    mongo.db.create_collection("words", **options).insert_many({"_id": id} for id in given)
    monkeypatch.setattr(ranges, "RANGE_BYTES", 100)
    files = find(mongo.url())
    with server.connected(files[0].key_range.address) as connection:
        read = [list(connection.scan(file.key_range, 2)) for file in files]
    assert [file.key_range.documents for file in files] == list(map(len, read))
    assert sorted(itertools.chain(*read)) == sorted(bson.encode({"_id": id}) for id in given)
    assert len(files) > 2


def test_the_shared_flags(mongo, products, build, build_table, tmp_path):
    products.insert_one({**product(3), "_id": 99})
    for workers in 1, 3:
        built = build(
            mongo.url(),
            workers=workers,
            output=tmp_path / str(workers),
            shuffle=True,
            dedupe=True,
            limit=61,
        )
    assert built.statistics["duplicates"] == 1
    assert ids(tmp_path / "1") == ids(tmp_path / "3") != sorted(ids(tmp_path / "1"))
    query = {"_id": {"$gte": 10}}
    build_table(mongo.url(), query=query, where="category_id=1001", limit=31)
    assert ids(tmp_path / "out", "_id") == list(range(10, 41, 3))


def test_a_plan_counts_the_documents(mongo, products):
    seen = images.plan(images.ImagesSettings(inputs=mongo.url(), output="unused"))
    assert (seen.estimate.records, seen.error) == (90, None)
    seen = table.plan(table.TableSettings(inputs=mongo.url(), output="unused", query='{"_id": 4}'))
    assert seen.first_records == [{"_id": 4, "category_id": 1001}]


def test_listing_reads_only_the_index(mongo, products):
    mongo.db.command("profile", 2)
    find(mongo.url(), collection="products")
    [walk] = mongo.db.system.profile.find({"command.find": "products"})
    assert (walk["keysExamined"], walk["docsExamined"]) == (60, 0)


def test_documents_can_name_pictures(mongo, build, tmp_path):
    mongo.db.labels.insert_many({"_id": n, "label": "cat"} for n in range(4))
    for n in range(4):
        (tmp_path / f"{n}.jpg").write_bytes(picture(n))
    built = build(mongo.url(), image_path="{_id}.jpg", image_root=tmp_path, workers=2)
    assert (built.records, built.target) == (4, "label")


def test_what_cannot_be_read_is_explained(mongo, products):
    mongo.db.create_collection("cheap", viewOn="products", pipeline=[])
    mongo.db.create_collection("ticks", timeseries={"timeField": "at"})
    mongo.db.create_collection("empty")
    url = mongo.url()
    for inputs, options, message in [
        (url, {}, "Pass --collection with one of cheap, empty, products.* ticks"),
        (url, {"collection": "product"}, "no collection product, only .* Did you mean products"),
        (url, {"collection": "cheap"}, "is a view"),
        (url, {"collection": "ticks"}, "is a time series"),
        (url, {"collection": "empty"}, "has no documents"),
        (url, {"collection": "products", "query": '{"a": {"$no": 1}}'}, r"unknown operator: \$no"),
        (url, {"query": "{a: 1}"}, "give Extended JSON"),
        (url, {"format": "bson"}, "is for files"),
        (url, {"image_path": "name"}, "needs --image-root"),
        (url.replace(mongo.db.name, ""), {}, "name a database"),
        (url.replace(mongo.db.name, "none"), {}, "has no collection that"),
        ([url, f"{url}&w=1"], {"collection": "products"}, "name the same collection"),
        ([url, "a.csv"], {}, "not both"),
        ("a.csv", {"query": "{}"}, "--query is for a mongodb"),
    ]:
        with pytest.raises(ShardwrightError, match=message):
            find(inputs, **options)
    for database in "", "admin", mongo.db.name:
        assert find(url.replace(mongo.db.name, database), collection=products.full_name)
    with pytest.raises(UsageError, match="only an input can be a database"):
        table.TableSettings(inputs="a.csv", output=url)


def test_a_user_who_may_only_find(mongo, products):
    privilege = {"resource": {"db": mongo.db.name, "collection": "products"}, "actions": ["find"]}
    mongo.db.command("createRole", "finder", privileges=[privilege], roles=[])
    mongo.db.command("createUser", "finder", pwd="x", roles=["finder"])
    first, *_ = find(mongo.url(user="finder", password="x").partition("?")[0])
    assert source.CollectionSource.digest(first)


def test_gridfs(mongo, build, tmp_path):
    bucket = gridfs.GridFSBucket(mongo.db, chunk_size_bytes=300)
    for n in range(40):
        metadata = {"label": "ab"[n % 2]}
        bucket.upload_from_stream_with_id(n, f"{n}.jpg", picture(n), metadata=metadata)
    before = source.GridFsSource.digest(find(mongo.url())[0])
    mongo.db.fs.chunks.delete_one({"files_id": 0, "n": 1})
    assert source.GridFsSource.digest(find(mongo.url())[0]) != before
    mongo.db.fs.files.update_one({"_id": 5}, {"$inc": {"length": -1}})
    mongo.db.fs.chunks.update_many({"files_id": 6}, {"$set": {"files_id": 6.0}})
    built = build(mongo.url(), collection="fs", target="metadata.label", max_rejects="2")
    assert [(line["id"], line["reason"]) for line in listed(tmp_path / "out/rejects.jsonl")] == [
        (0, "chunk 1 of the GridFS file is missing"),
        (5, "the GridFS file's chunks hold more than its length"),
    ]
    assert (built.records, built.classes.values) == (38, ["a", "b"])
    assert next(shardwright.records(tmp_path / "out")) == {
        "_id": 1,
        "filename": b"1.jpg",
        "metadata.label": b"b",
        "img_raw": picture(1),
        "height": 16,
        "width": 24,
    }
    assert find(mongo.url(), collection="fs.files")[0].key_range.format == "gridfs"


class Cutter(Meter):
    """Ends each connection in the middle of a reply, once the server has sent some bytes."""

    allowance, cuts = 12_000, 0

    def pump(self, source, target, counts):
        left = self.allowance if counts is self.sent else float("inf")
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if (left := left - len(data)) < 0:
                    self.cuts += 1
                    target.sendall(data[: len(data) // 2])
                    break
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


def test_dropped_connections_lose_and_double_nothing(mongo, build, tmp_path, monkeypatch):
    mongo.db.products.insert_many({**product(n), "_id": id} for n, id in enumerate(IDS))
    monkeypatch.setattr(source, "REPLY_BYTES", 2000)
    monkeypatch.setattr("pymongo.common.MIN_HEARTBEAT_INTERVAL", 0.01)
    options = {"feature": "category_id", "overwrite": True}
    with serving(Cutter(mongo.port)) as proxy:
        proxy.allowance = 7000
        live = build(mongo.url(proxy.server_address[1]), **options)
    expected = build(dumped(mongo.db.products, tmp_path), **options)
    assert (live.fingerprint, live.records) == (expected.fingerprint, len(IDS))
    assert proxy.cuts >= 3


@contextlib.contextmanager
def failing(mongo, commands, mode, code):
    data = {"failCommands": commands, "errorCode": code, "appName": "shardwright"}
    mongo.db.client.admin.command("configureFailPoint", "failCommand", mode=mode, data=data)
    try:
        yield
    finally:
        mongo.db.client.admin.command("configureFailPoint", "failCommand", mode="off")


def test_a_retry_goes_on_after_a_document_that_is_gone(mongo):
    mongo.db.numbers.insert_many({"_id": n} for n in range(6))
    [file] = find(mongo.url())
    with server.connected(file.key_range.address) as connection:
        scan = connection.scan(file.key_range, 2)
        read = [next(scan), next(scan)]
        mongo.db.numbers.delete_one({"_id": 1})
        with failing(mongo, ["getMore"], {"times": 2}, code=43):
            read += scan
    assert [bson.decode(raw)["_id"] for raw in read] == list(range(6))
    with failing(mongo, ["find"], "alwaysOn", code=43), pytest.raises(StoreError):
        source.CollectionSource.digest(file)


def test_a_change_between_types_and_rows_is_told(mongo, build_table, tmp_path, monkeypatch):
    mongo.db.rows.insert_many({"_id": n, "x": n, "later": None} for n in range(1, 7))

    def change():
        for id, values in enumerate([{"x": 2.5}, {"x": [1, 2]}, {"x": 70, "new": 1}], 1):
            mongo.db.rows.update_one({"_id": id}, {"$set": values})
        mongo.db.rows.delete_one({"_id": 4})
        mongo.db.rows.insert_many([{"_id": 0, "x": 0}, {"_id": "last", "x": 9}])

    after_types(monkeypatch, change)
    built = build_table(mongo.url(), max_rejects="3")
    assert ids(tmp_path / "out", "x") == [0, 70, 5, 6]
    assert [line["id"] for line in listed(tmp_path / "out/rejects.jsonl")] == [1, 2, "last"]
    told = " ".join(built.warnings)
    assert CHANGED_SINCE in told and "from 6 documents to 7" in told and "column new" in told


def test_a_replaced_collection_fails_the_build(mongo, products, build_table, monkeypatch):
    mongo.db.other.insert_one({"_id": 1})
    after_types(monkeypatch, lambda: mongo.db.other.rename("products", dropTarget=True))
    with pytest.raises(ShardwrightError, match="dropped or replaced"):
        build_table(mongo.url(), collection="products")


def test_rebuild_converts_only_what_changed(mongo, products, rebuild, build, tmp_path):
    recipe = 'pipeline = "images"', f'inputs = "{mongo.url()}"', 'output = "nightly"'
    recipe += ('query = {_id = {"$lt" = 1000}}',)
    assert rebuild(*recipe, workers=4).status == "published"
    products.insert_one(product(1000))
    assert rebuild(*recipe).status == "unchanged"
    products.update_one({"_id": 7}, {"$set": {"category_id": 1002}})  # Of the same size.
    outcome = rebuild(*recipe)
    assert outcome.status == "published" and outcome.reused
    expected = build(dumped(products, tmp_path, {"_id": {"$lt": 1000}}))
    assert outcome.fingerprint == expected.fingerprint


def test_rebuild_refuses_a_change_during_the_read(mongo, products, rebuild, monkeypatch):
    after_types(monkeypatch, lambda: products.update_one({"_id": 7}, {"$inc": {"category_id": 1}}))
    outcome = rebuild('pipeline = "table"', f'inputs = "{mongo.url()}"', 'output = "nightly"')
    assert "changed while it was being read" in outcome.error
