"""What CSV and JSON files share: they are text, and are cut into blocks between rows."""

import codecs
import functools
from collections.abc import Callable, Iterator
from typing import IO

from shardwright.core.cells import TableError
from shardwright.sources import blocks
from shardwright.sources.blocks import Block
from shardwright.sources.bson.bson_framing import Window

# Large enough that a call to Arrow costs little for each row, and small enough for the cache.
BLOCK_SIZE = 1024 * 1024
MAX_ROW = 64 * 1024 * 1024

WholeRows = Callable[[bytes, bool, int], tuple[int, int]]


def chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(functools.partial(stream.read, 256 * 1024), b"")


def as_utf8(stream: IO[bytes], encoding: str) -> IO[bytes]:
    if encoding == "utf-8":
        return stream
    return blocks.stream_of(map(str.encode, codecs.iterdecode(chunks(stream), encoding)))


def cut(window: Window, offset: int, row: int, size: int, whole_rows: WholeRows) -> Iterator[Block]:
    """The blocks from ``offset`` on. They are the same from whichever of them one starts."""
    wanted = size
    while data := bytes(window.peek(offset, wanted)):
        end, rows = whole_rows(data, len(data) < wanted, row)
        if end:
            yield Block(offset, data[:end], row)
            offset, row, wanted = offset + end, row + rows, size
            window.release(offset)
        elif wanted >= MAX_ROW:
            raise too_long(row)
        else:
            wanted = min(2 * wanted, MAX_ROW)


def too_long(row: int) -> TableError:
    return TableError(
        f"row {row} is past the limit of {MAX_ROW >> 20} MiB, or has a quote that is never closed."
    )


def decoded(block: Block) -> str:
    try:
        return block.data.decode()
    except UnicodeDecodeError as error:
        raise not_text(block.row + block.data.count(b"\n", 0, error.start)) from None


def not_text(row: int) -> TableError:
    return TableError(
        f"row {row} is not UTF-8 text. If the file is a table, pass its --encoding, "
        "such as cp1252 or utf-16."
    )
