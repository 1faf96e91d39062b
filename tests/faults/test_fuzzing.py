"""Each parser of ours gets mutations of sound files, under a cap on memory and on time.

``python -m tests.faults.test_fuzzing PARSER ROUNDS [SEED]`` runs one for longer.
"""

import contextlib
import gzip
import io
import json
import os
import random
import resource
import signal
import struct
import subprocess
import sys
import zlib

import bson
import psutil
import pytest

from shardwright import ShardwrightError
from shardwright.core import example, step
from shardwright.core.chunk import Chunk, InputFile, Span
from shardwright.sources.bson import mongodump
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions
from shardwright.steps.column_types import inference, survey
from shardwright.steps.column_types.apply_schema import ApplySchema
from shardwright.steps.column_types.selection import Selection
from shardwright.steps.documents import AsDocuments
from shardwright.steps.pictures import pictures
from shardwright.steps.pictures.extract import ExtractPictures
from shardwright.steps.to_examples import Encode
from shardwright.tfrecord import framing
from shardwright.tools import inspection
from tests.helpers import ROOT, picture, product
from tests.sources.reading import aligned_chunks, bson_reader, proven
from tests.sources.test_mongodump import archive

pytestmark = pytest.mark.faults

MORE_MEMORY = 700_000_000
SECONDS_AN_INPUT = 5
EDGES = [0, 1, 4, 5, 127, 255, 2**16, 2**26, 2**26 + 1, 2**31 - 1, 2**31, 2**32 - 1]
DOCUMENTS = [product(n, n % 3, tags=["a", {"b": [1.5, None]}]) for n in range(5)]
DUMP = b"".join(map(bson.encode, DOCUMENTS))
EXAMPLES = [example.encode({"a": [1, -(2**63)], "b": 0.5, "c": [b"x", b""], "d": []})] * 3
CSV = b'title\n\na;b;c\n1,5;"x\n""y""";007\nNA; 2 ;true\r\n-3;z;1e3\n'
JSON = [{"a": 1, "b": {"c": [1.5, None]}, "_id": {"$oid": "0" * 24}, "d": {"$date": 5}}] * 3


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, other = (chance.randrange(len(data) + 1) for _ in "ab")
        match chance.randrange(6):
            case 0:
                data[at : at + 1] = chance.randbytes(1)
            case 1:
                data[at : at + 4] = struct.pack("<I", chance.choice(EDGES))
            case 2:
                del data[at : at + chance.choice([1, 4, 50])]
            case 3:
                data[at:at] = data[other : other + chance.choice([1, 4, 50, 1000])]
            case 4:
                data[at : at + 1] = data[other : other + 1]
            case 5:
                del data[max(at, other) :]
    return bytes(data)


def read_dump(data, name, size):
    reader = bson_reader({name: data})
    files = mongodump.select([InputFile(name, len(data))], None, reader.opener)
    chunks = aligned_chunks(reader, files, size)
    batches = proven(files, (batch for chunk in chunks for batch in reader.read(chunk)))
    for each in AsDocuments(None), ExtractPictures(), Encode(None):
        batches = [step.apply(each, batch, "") for batch in batches]
    return [record for batch in batches if len(batch.rows) for record in batch.rows.records]


def fuzz_bson(chance):
    """If the spans cover a file, they must give what a straight read does."""
    data = mutated(DUMP, chance)
    in_spans = read_dump(data, "a.bson", chance.randrange(200, 5000))
    try:
        assert in_spans == read_dump(data, "a.bson", 10**9)
    except ShardwrightError as error:
        raise AssertionError(f"only the straight read fails: {error}") from error


def fuzz_archive(chance):
    data = archive({"db.a": DOCUMENTS})
    either = mutated(data, chance), gzip.compress(mutated(data, chance), 1)
    read_dump(chance.choice([*either, mutated(gzip.compress(data, 1), chance)]), "a.archive", 10**9)


def fuzz_tfrecord(chance):
    """A length may be anything, with a checksum that fits it."""
    data = framing.frames(EXAMPLES)
    data += framing._header(chance.choice([*EDGES, 2**63])) if chance.random() < 0.3 else b""
    pack = chance.choice([bytes, zlib.compress, gzip.compress])
    data = chance.choice([pack(mutated(data, chance)), mutated(pack(data), chance)])
    for record in framing.Reader(io.BytesIO(data), "a"):
        assert record in EXAMPLES or len(record) <= 1


def fuzz_example(chance):
    json.dumps(inspection._shown_record(mutated(EXAMPLES[0], chance)), allow_nan=False)


def fuzz_picture(chance):
    data = picture(format=chance.choice(["JPEG", "PNG", "GIF", "BMP", "WEBP"]), size=(9, 7))
    with contextlib.suppress(pictures.BadPictureError):
        pictures.check(mutated(data, chance))


def fuzz_table(chance):
    lines = "\n".join(map(json.dumps, JSON)).encode()
    forms = {"a.csv": CSV, "a.jsonl": lines, "a.json": json.dumps(JSON).encode(), "a.bson": DUMP}
    name = chance.choice(list(forms))
    data = mutated(forms[name], chance)
    chunk = Chunk(0, (Span.whole(InputFile(name, len(data))),))
    reader = Reader(ReadOptions(), lambda _: io.BytesIO(data))
    found = inference.infer(
        survey.of_chunk(chunk, reader, Selection(), None), Selection(), None, None
    )
    for batch in reader.read(chunk):
        step.apply(Encode(None), step.apply(ApplySchema(found, Selection(), "_id"), batch, ""), "")


PARSERS = {name[5:]: fuzz for name, fuzz in list(globals().items()) if name.startswith("fuzz_")}


def main(parser, rounds, seed="0"):
    cap = psutil.Process().memory_info().data + MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for number in range(int(rounds)):
        signal.alarm(SECONDS_AN_INPUT)
        try:
            with contextlib.suppress(ShardwrightError):
                PARSERS[parser](random.Random(f"{seed} {number}"))
        except BaseException as error:
            error.add_note(f"in round {number} of seed {seed}")
            raise
    signal.alarm(0)


@pytest.mark.parametrize("parser", PARSERS)
def test_any_input_is_read_or_refused(parser):
    rounds = "4000" if parser == "table" else "20000"
    command = [sys.executable, "-m", __name__, parser, rounds, os.environ.get("FAULT_SEED", "0")]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    main(*sys.argv[1:])
