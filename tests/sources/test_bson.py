import gzip
import io
import itertools
import json

import bson
import pytest
from bson import json_util
from hypothesis import given
from hypothesis import strategies as st

from shardwright.core.chunk import Chunk, InputFile, Span
from shardwright.core.errors import ShardwrightError, WrongGuessError
from shardwright.sources import coverage
from shardwright.sources.bson import framing
from shardwright.sources.window import Window
from tests.helpers import DATA, needs_data, product
from tests.sources.reading import bson_reader, documents_of, numbered, proven, rejects_of, spans_of

PLAIN = [{"_id": n, "tags": [{"a": n}, {}], "text": "x" * n} for n in range(6)] + [{}]
# A binary field that holds a whole dump, which no guess can tell from the real one.
NESTED = [{"_id": 0}, {"_id": 1, "backup": b"".join(map(bson.encode, PLAIN))}, {"_id": 2}]


def encode(documents):
    return b"".join(map(bson.encode, documents))


def read_spans(data, cuts=(), exact=False, name="d.bson"):
    """Reads the spans between ``cuts``, and proves that they cover the file."""
    file, reader = InputFile(name, len(data)), bson_reader({name: data})
    edges = itertools.pairwise([0, *sorted(set(cuts) - {0, len(data)}), len(data)])
    chunks = [Chunk(n, (Span(file, a, b, a == 0),)) for n, (a, b) in enumerate(edges)]
    chunks = reader.align(chunks, None) if exact else chunks
    batches = proven([file], (batch for chunk in chunks for batch in reader.read(chunk)))
    return documents_of(batches), batches


def read_like_a_build(data, cuts):
    try:
        return read_spans(data, cuts)
    except WrongGuessError:
        return read_spans(data, cuts, exact=True)


def test_a_split_at_every_byte_is_guessed_right():
    data = encode(PLAIN)
    for cut in range(len(data)):
        assert read_spans(data, [cut])[0] == PLAIN
    assert read_spans(data, range(len(data)))[0] == PLAIN


def test_a_wrong_guess_is_caught_and_the_exact_split_is_right():
    data, wrong = encode(NESTED), 0
    for cut in range(len(data)):
        assert read_spans(data, [cut], exact=True)[0] == NESTED
        try:
            assert read_spans(data, [cut])[0] == NESTED
        except WrongGuessError:
            wrong += 1
    assert wrong


@pytest.mark.parametrize("aligned", [True, False])
def test_a_runner_may_split_a_chunk_at_every_byte(aligned):
    contents = {"a.bson": encode(PLAIN), "b.bson": b"", "c.bson.gz": gzip.compress(encode(PLAIN))}
    contents["d.bson"] = encode(NESTED if aligned else PLAIN)
    files = numbered(InputFile(name, len(data)) for name, data in contents.items())
    chunk = Chunk(0, tuple(Span(file, 0, file.size, aligned or file.gzipped) for file in files))
    reader = bson_reader(contents)
    for cut in range(chunk.size):
        parts = [list(reader.read(chunk, a, b.__gt__)) for a, b in ((0, cut), (cut, chunk.size))]
        assert len({part[-1].id for part in parts if part and part[-1].is_last}) == 1 + (cut > 0)
        batches = parts[0] + parts[1]
        coverage.check(files, sorted(spans_of(batches), key=lambda span: span.file.index))
        documents = documents_of(batches)
        assert documents == PLAIN + PLAIN + (NESTED if aligned else PLAIN)


names = st.text("ab_\t", max_size=3)
scalars = st.none() | st.integers(-(2**40), 2**40) | st.text(max_size=5) | st.binary(max_size=20)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(names, inner, max_size=3)
        | st.lists(st.dictionaries(names, inner, max_size=2), max_size=6).map(encode)
    ),
    max_leaves=12,
)


@given(st.lists(st.dictionaries(names, values, max_size=3), max_size=8), st.data())
def test_any_split_of_any_dump_gives_the_straight_read(documents, draw):
    data = encode(documents)
    cuts = draw.draw(st.lists(st.integers(0, len(data)), max_size=6))
    read, batches = read_like_a_build(data, cuts)
    assert read == bson.decode_all(data)
    digest = sum(span.digest for span in spans_of(batches))
    assert digest == sum(span.digest for span in spans_of(read_spans(data)[1]))


def test_guesses_hold_among_pictures_and_long_arrays_of_numbers():
    documents = [product(n, 3, ids=list(range(5, 3000, 7))) for n in range(12)]
    data = encode(documents)
    assert read_spans(data, range(0, len(data), 997))[0] == documents


def test_a_guess_among_small_pictures_reads_little_ahead():
    stream = io.BytesIO(encode([product(n, 3) for n in range(20)]) * 200)
    for start in range(1, 20_000, 1999):
        stream.seek(start)
        assert framing.guess_start(Window(stream, start), start, 10**9)
        assert stream.tell() < 2_000_000 < len(stream.getbuffer())


@pytest.mark.parametrize("megabytes", [1, 40])
def test_a_guess_skips_no_small_document_before_a_large_one(megabytes):
    documents = [*PLAIN[:3], {"_id": 9, "large": b"\xee" * (megabytes << 20)}, *PLAIN]
    assert read_spans(encode(documents), [1, 70, 500])[0] == documents


def test_a_dump_cut_anywhere_inside_a_document_names_that_document():
    data = encode(PLAIN)
    starts = [0, *itertools.accumulate(len(bson.encode(document)) for document in PLAIN)]
    for end in set(range(len(data))) - set(starts):
        start = max(offset for offset in starts if offset < end)
        with pytest.raises(ShardwrightError, match=f"d.bson: offset {start}: ") as caught:
            read_like_a_build(data[:end], [end // 2])
        assert not isinstance(caught.value, WrongGuessError)


@pytest.mark.parametrize("length", [0, 4, 20, 33, 47, 70, 5000, 2**31, 2**32 - 1])
def test_a_broken_length_prefix_names_its_offset(length):
    data, offset = bytearray(encode(PLAIN)), len(encode(PLAIN[:2]))
    data[offset : offset + 4] = length.to_bytes(4, "little")
    for cut in range(0, len(data), 7):
        with pytest.raises(ShardwrightError, match=f"offset {offset}: "):
            read_like_a_build(bytes(data), [cut])


@pytest.mark.parametrize("position", [4, -1], ids=["type", "last byte"])
def test_an_undecodable_document_spares_its_neighbours(position):
    bad = bytearray(bson.encode({"_id": 9}))
    bad[position] = 0x60
    data = encode(PLAIN[:3]) + bad + encode(PLAIN[3:])
    for cut in range(len(data)):
        documents, batches = read_like_a_build(data, [cut])
        assert documents == PLAIN
        assert len(rejects_of(batches)) == 1


def test_a_gzip_stream_cut_anywhere_fails():
    data = gzip.compress(encode(PLAIN))
    assert read_spans(data + data, name="d.BSON.GZ")[0] == PLAIN + PLAIN
    for end in range(len(data)):
        with pytest.raises(ShardwrightError, match=r"offset \d+: the gzip stream is cut short"):
            read_spans(data[:end], name="d.bson.gz")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"_id": 1}\n' * 9, "not a BSON file"),
        (b"<!DOCTYPE html><title>Sign in</title>", "not a BSON file"),
        (gzip.compress(encode(PLAIN)), "name must end in .gz"),
        (b"PK\x03\x04" + bytes(60), "zip archive"),
        (bytes(100), "not a BSON file"),
    ],
)
def test_other_formats_are_named(data, message):
    with pytest.raises(ShardwrightError, match=message):
        read_spans(data)


def test_a_document_past_the_size_limit_is_refused_unread():
    class Endless(io.BytesIO):
        def read(self, size):
            assert self.tell() < 100
            return super().read(size)

    head = encode(PLAIN[:1]) + (framing.MAX_DOCUMENT + 1).to_bytes(4, "little")
    window = Window(Endless(head + bytes(framing.MAX_DOCUMENT + 1)))
    with pytest.raises(framing.FramingError, match="limit of 64 MiB"):
        list(framing.frames(window, 0))


def test_bottomless_nesting_is_a_reject():
    deep = b"\x05\0\0\0\0"
    for _ in range(5000):
        deep = (len(deep) + 8).to_bytes(4, "little") + b"\x03a\0" + deep + b"\0"
    documents, batches = read_spans(deep + encode(PLAIN))
    assert documents == PLAIN
    assert "recursion depth" in rejects_of(batches)[0]


@pytest.mark.parametrize("name", ["d.bson", "d.bson.gz"])
def test_a_limit_never_looks_at_the_rest(name):
    head = encode(PLAIN[:4])
    data = head + b"rubbish" * 9
    data = gzip.compress(data) if name.endswith(".gz") else data
    files = [InputFile(name, len(data)), InputFile("never opened", 9)]
    [taken] = bson_reader({name: data}).limit(files, 4)
    assert taken.head == len(head)


def corpus(kind):
    for path in sorted((DATA / "bson-corpus").glob("*.json")):
        yield from json.loads(path.read_text()).get(kind, [])


@needs_data
def test_the_valid_corpus_reads_as_pymongo_reads_it():
    cases = [bytes.fromhex(case["canonical_bson"]) for case in corpus("valid")]
    data = b"".join(cases)
    documents, _ = read_like_a_build(data, range(0, len(data), 101))
    options = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)
    assert len(documents) == 728
    assert json_util.dumps(documents) == json_util.dumps(bson.decode_all(data, options))


@needs_data
def test_the_invalid_corpus_never_reads_cleanly():
    cases = list(corpus("decodeErrors"))
    assert len(cases) == 75
    for case in cases:
        try:
            documents, batches = read_spans(bytes.fromhex(case["bson"]))
        except ShardwrightError:
            continue
        assert (documents, len(rejects_of(batches))) == ([], 1), case["description"]
