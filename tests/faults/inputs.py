"""The same 120 products in every format, on three days. A few of them are rejects."""

import functools
import gzip
import json
import random
from collections.abc import Callable
from typing import NamedTuple

import bson
import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.core import example
from shardwright.tfrecord import framing
from tests.helpers import picture, product
from tests.pictures.files import write_archive, write_folder
from tests.sources.test_mongodump import archive

PRODUCTS = 120


class Product(NamedTuple):
    id: int
    label: str
    picture: bytes
    text: str
    is_broken: bool

    @property
    def file(self):
        return f"{self.id:04d}.jpg"


def _product(number, label, edition=0):
    is_broken, seed = number % 25 == 7, number + 1000 * edition
    data = picture(number - 1 if number % 40 == 30 else seed)  # Some are there for --dedupe.
    text = "x" + random.Random(seed).randbytes(450).hex()
    return Product(number, label, data[:300] if is_broken else data, text, is_broken)


@functools.cache
def products(day):
    """Each day edits, deletes and appends a few, and leaves the first third alone.

    Its new class sorts before the others, so a night that forgets their indexes moves them all.
    """
    if not day:
        return [_product(n, ("cat", "dog", "owl")[n % 3]) for n in range(PRODUCTS)]
    edited, deleted = (50 + day, 100 + day), 60 + day
    kept = [
        _product(old.id, old.label, day) if old.id in edited else old
        for old in products(day - 1)
        if old.id != deleted
    ]
    return kept + [_product(PRODUCTS + 4 * day + n, ("bee", "ant")[day - 1]) for n in range(4)]


def documents(some):
    return [product(p.id, [p.picture], category_id=ord(p.label[0])) for p in some]


def _dump(some):
    return b"".join(map(bson.encode, documents(some)))


def _gzipped(some):
    return gzip.compress(_dump(some), mtime=0)


def _mongodump(some):
    return archive({"shop.products": documents(some)})


def _csv(some):
    lines = (f"{p.id},{p.label},{p.text}{',stray' * p.is_broken}\n" for p in some)
    return "".join(["id,label,text\n", *lines]).encode()


def _json_lines(some):
    def line(p):
        whole = json.dumps({"id": p.id, "label": p.label, "text": p.text})
        return (whole[:-9] if p.is_broken else whole) + "\n"

    return "".join(map(line, some)).encode()


def _tfrecord(some):
    features = ({"id": p.id, "label": p.label.encode(), "image": p.picture} for p in some)
    return framing.frames([example.encode(each) for each in features])


def _bytes(encode):
    return lambda path, some: path.write_bytes(encode(some))


def _parquet(path, some):
    rows = [{"id": p.id, "label": p.label, "image": p.picture} for p in some]
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=5, compression="none")


def _arrow(path, some):
    table = pa.Table.from_pylist([{"id": p.id, "label": p.label, "text": p.text} for p in some])
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=5)


def _by_class(some):
    return {f"{p.label}/{p.file}": p.picture for p in some}


def _folder(path, some):
    write_folder(path.parent, _by_class(some))


def _archive(path, some):
    write_archive(path, _by_class(some))


def _webdataset(path, some):
    pairs = (((p.file, p.picture), (f"{p.id:04d}.txt", p.label.encode())) for p in some)
    write_archive(path, [member for pair in pairs for member in pair])


def _paths(path, some):
    write_folder(path.parent / "pictures", {p.file: p.picture for p in some})
    path.write_text("".join(["name,label\n", *(f"{p.file},{p.label}\n" for p in some)]))


def _boxes(path, some):
    write_folder(path.parent / "pictures", {p.file: p.picture for p in some})
    lines = (f"{p.file},{p.label},2,2,{10 + p.id % 9},12\n" for p in some)
    path.write_text("".join(["filename,class,xmin,ymin,xmax,ymax\n", *lines]))


class Source(NamedTuple):
    pipeline: str
    suffix: str = ""
    write: Callable | None = None
    """Writes one file of products. None for a live collection."""
    options: tuple[tuple[str, str], ...] = ()
    shard_size: str = "24kB"
    """One that makes about eight chunks."""
    files: int = 3
    """Six for a format that is cut only between reads, each of which takes a whole file here."""

    def write_day(self, folder, day, files):
        folder.mkdir(parents=True)
        for index in range(files):
            some = [p for p in products(day) if min(p.id * files // PRODUCTS, files - 1) == index]
            self.write(folder / f"part-{index}{self.suffix}", some)


_LABEL, _IMAGE, _ROOT = ("target", "label"), ("image", "image"), ("image_root", "in/pictures")
SOURCES = {
    "bson": Source("images", ".bson", _bytes(_dump)),
    "bson_gz": Source("images", ".bson.gz", _bytes(_gzipped), shard_size="12kB", files=6),
    "mongodump": Source("images", ".archive", _bytes(_mongodump), files=6),
    "csv": Source("table", ".csv", _bytes(_csv), (_LABEL,)),
    "jsonl": Source("table", ".jsonl", _bytes(_json_lines), (_LABEL,)),
    "parquet": Source("images", ".parquet", _parquet, (_IMAGE,), "32kB"),
    "arrow": Source("table", ".arrow", _arrow, (_LABEL,)),
    "tfrecord": Source("images", ".tfrecord", _bytes(_tfrecord), (_IMAGE, _LABEL), files=6),
    "folder": Source("images", "", _folder, shard_size="16kB"),
    "tar": Source("images", ".tar.gz", _archive, files=6),
    "zip": Source("images", ".zip", _archive),
    "webdataset": Source("images", ".tar", _webdataset, (("target", "txt"),), "80kB"),
    "image_path": Source("images", ".csv", _paths, (("image_path", "name"), _ROOT), "128kB", 6),
    "detection": Source("detection", ".csv", _boxes, (_ROOT,), "128kB", 6),
    "mongodb": Source("images", options=(("collection", "products"),), shard_size="16kB"),
}
