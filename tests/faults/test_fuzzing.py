"""Each parser of ours gets mutations of sound files, under a cap on memory and on time.

``python -m tests.faults.test_fuzzing PARSER ROUNDS [SEED]`` runs one for longer. ROUNDS may be a
time, such as ``3600s``.
"""

import contextlib
import csv
import gzip
import io
import itertools
import json
import os
import random
import resource
import signal
import struct
import subprocess
import sys
import time
import zlib
from unittest import mock

import bson
import psutil
import pytest

from shardwright import ShardwrightError
from shardwright.core import example, example_reading, step
from shardwright.core.chunk import Chunk, InputFile, Span
from shardwright.sources import lines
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
from tests.sources.reading import aligned_chunks, bson_reader, documents_of, proven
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
    """What is taken for an Example has the values that TensorFlow's own message has."""
    record = mutated(EXAMPLES[0], chance)
    json.dumps(inspection.shown_record(record), allow_nan=False)
    found = example_reading.decode(record)
    if found and not any(values.sequence for values in found.values()):
        features = tensorflow().train.Example.FromString(record).features.feature
        kinds = {name: feature.WhichOneof("kind") for name, feature in features.items()}
        theirs = {n: list(getattr(features[n], k).value) if k else [] for n, k in kinds.items()}
        assert repr({name: found[name].values for name in found}) == repr(
            dict(sorted(theirs.items()))
        )


def tensorflow():
    import tensorflow

    return tensorflow


def fuzz_csv(chance):
    """However a file is cut, its rows and rejects are the rows of Python's ``csv``."""
    delimiter = chance.choice(",;\t")
    parts = ["a", "é", "7", " ", '"', "\n", "\r\n", "\r", "\0", delimiter]
    text = io.StringIO()
    quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    for _ in range(chance.randrange(1, 12)):
        cells = ["".join(chance.choices(parts, k=chance.randrange(5))) for _ in "abc"]
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerow(cells)
    body = text.getvalue().encode()
    body = mutated(body, chance) if chance.random() < 0.7 else body
    data = "a,b,c\n1,2,3\n".replace(",", delimiter).encode() + body
    options = ReadOptions(delimiter=delimiter, quote="strict", header_row=1)
    reader, files = Reader(options, lambda _: io.BytesIO(data)), [InputFile("a.csv", len(data))]
    with mock.patch.object(lines, "BLOCK_SIZE", chance.choice([4, 16, 50, 1000])):
        chunks = aligned_chunks(reader, files, chance.randrange(10, 200))
        batches = proven(files, (batch for chunk in chunks for batch in reader.read(chunk)))
    theirs = csv.reader(io.StringIO(data.decode(), ""), delimiter=delimiter, skipinitialspace=True)
    expected = {number: [cell.strip() for cell in row] for number, row in enumerate(theirs, 1)}
    del expected[1]
    for batch in batches:
        for number, row in zip(batch.ids.positions, documents_of([batch]), strict=True):
            cells = expected.pop(number)
            assert [cell.strip() for cell in row.values()] == cells[: len(row)]
            assert not any(cells[len(row) :])
        for note in batch.notes:
            expected.pop(note.position)
    assert not any(map(any, expected.values()))


def fuzz_picture(chance):
    data = picture(format=chance.choice(["JPEG", "PNG", "GIF", "BMP", "WEBP"]), size=(9, 7))
    with contextlib.suppress(pictures.BadPictureError):
        pictures.check(mutated(data, chance))


def fuzz_table(chance):
    jsonl = "\n".join(map(json.dumps, JSON)).encode()
    forms = {"a.csv": CSV, "a.jsonl": jsonl, "a.json": json.dumps(JSON).encode(), "a.bson": DUMP}
    name = chance.choice(list(forms))
    data = mutated(forms[name], chance)
    chunk = Chunk(0, (Span.whole(InputFile(name, len(data))),))
    reader = Reader(ReadOptions(), lambda _: io.BytesIO(data))
    found = inference.infer(
        survey.of_batches(reader.read(chunk), Selection(), None), Selection(), None, None
    )
    for batch in reader.read(chunk):
        step.apply(Encode(None), step.apply(ApplySchema(found, Selection(), "_id"), batch, ""), "")


PARSERS = {name[5:]: fuzz for name, fuzz in list(globals().items()) if name.startswith("fuzz_")}


def main(parser, rounds, seed="0"):
    if parser == "example":
        tensorflow()
    cap = psutil.Process().memory_info().data + MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    end = time.monotonic() + int(rounds[:-1]) if rounds.endswith("s") else None
    for number in itertools.count():
        if time.monotonic() > end if end else number == int(rounds):
            break
        signal.alarm(SECONDS_AN_INPUT)
        try:
            with contextlib.suppress(ShardwrightError):
                PARSERS[parser](random.Random(f"{seed} {number}"))
        except BaseException as error:
            error.add_note(f"in round {number} of seed {seed}")
            raise
    signal.alarm(0)
    print(f"{parser}: {number:,} rounds")


@pytest.mark.parametrize("parser", PARSERS)
def test_any_input_is_read_or_refused(parser):
    rounds = "4000" if parser in ("table", "csv") else "20000"
    command = [sys.executable, "-m", __name__, parser, rounds, os.environ.get("FAULT_SEED", "0")]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    main(*sys.argv[1:])
