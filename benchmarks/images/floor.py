"""(d) Our own functions in plain processes: what a build would take if Beam cost nothing."""

import functools
import multiprocessing
import sys
from typing import IO

import loky

from shardwright.core import chunk, example
from shardwright.core.ledger import Ledger
from shardwright.planning.images_settings import ImagesSettings
from shardwright.sources import inputs
from shardwright.sources.bson import bson_ranges
from shardwright.steps.pictures import products
from shardwright.steps.splitting import DEFAULT_SPLIT
from shardwright.storage import Storage
from shardwright.storage.disk import LocalFolder
from shardwright.tfrecord.shard_writer import ShardWriter

_BATCH = 40


def _open(path: str) -> IO[bytes]:
    return open(path, "rb")


def convert(settings: ImagesSettings, unit: chunk.Unit) -> None:
    reader = bson_ranges.UnitReader(
        _open, Ledger("read"), chunk.Piece(unit.index, 0), lambda _: True
    )
    converter, ledger = products.Converter(settings), Ledger("decode")
    shard = ShardWriter(LocalFolder(settings.output), DEFAULT_SPLIT, "zlib")
    records: list[bytes] = []
    for place, document in reader.read(unit):
        records += map(example.encode, converter.rows(place, document, ledger))
        if len(records) >= _BATCH:
            records = shard.write(records)
    shard.write(records)
    shard.close()


def main(dump: str, output: str) -> None:
    settings, workers = ImagesSettings(inputs=(dump,), output=output), loky.cpu_count()
    planned = chunk.plan(list(inputs.match([dump], (), Storage())), settings.shard_size, workers)
    with multiprocessing.get_context("fork").Pool(workers) as pool:
        pool.map(functools.partial(convert, settings), planned, chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
