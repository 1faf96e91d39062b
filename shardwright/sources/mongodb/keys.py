"""A key is the BSON of ``{_id: value}``.

It is never decoded on its way back to the server, since not every value survives that unchanged.
"""

from collections.abc import Iterator

import bson
import xxhash
from bson import json_util
from bson.codec_options import CodecOptions, DatetimeConversion

from shardwright.core.errors import ReadError

GREATEST = bson.encode({"_id": bson.MaxKey()})

# By BSON type: the size of a value, or what its size is beyond the length that it starts with.
_SIZES = {1: 8, 7: 12, 8: 1, 9: 8, 10: 0, 16: 4, 17: 8, 18: 8, 19: 16, 127: 0, 255: 0}
_BEYOND_LENGTH = {2: 4, 3: 0, 5: 5, 12: 16, 13: 4, 14: 4, 15: 0}
_NAME = b"_id\0"
_VALUE_AT = 4 + 1 + len(_NAME)
_LONGEST_SHOWN = 60
_LENIENT: CodecOptions[dict[str, object]] = CodecOptions(
    unicode_decode_error_handler="replace", datetime_conversion=DatetimeConversion.DATETIME_AUTO
)


def documents(batch: bytes) -> Iterator[bytes]:
    """Those that the server has sent end to end."""
    start = 0
    while start < len(batch):
        stop = start + int.from_bytes(batch[start : start + 4], "little")
        yield batch[start:stop]
        start = stop


def of(document: bytes) -> bytes:
    """The server stores ``_id`` as the first field."""
    if document[5:_VALUE_AT] != _NAME:
        raise ReadError("a document does not start with its _id. Read a mongodump of it instead.")
    if (size := _SIZES.get(kind := document[4])) is None:
        size = int.from_bytes(document[_VALUE_AT : _VALUE_AT + 4], "little") + _BEYOND_LENGTH[kind]
    stop = _VALUE_AT + size
    return (stop + 1).to_bytes(4, "little") + document[4:stop] + b"\0"


def shown(key: bytes) -> str:
    """As Extended JSON. A value that has to be cut or mended gets a hash, to stay distinct."""
    value = bson.decode(key, _LENIENT)["_id"]
    text = json_util.dumps(value, separators=(",", ":"))
    if len(text) > _LONGEST_SHOWN or "\\ufffd" in text:
        return f"{text[:_LONGEST_SHOWN]}~{xxhash.xxh3_64_hexdigest(key)}"
    return f"ObjectId({value})" if isinstance(value, bson.ObjectId) else text
