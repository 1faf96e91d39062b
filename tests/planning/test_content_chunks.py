"""Chunks that are cut by content are whole rows, and depend on nothing but the rows near them."""

import csv
import io
import itertools
import json
import random

import bson
import pytest

from shardwright import ShardwrightError
from shardwright.core.chunk import Chunk, InputFile
from shardwright.planning import content_chunks
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions
from shardwright.storage import Storage

SIZE = 3000
READER = Reader(ReadOptions(), Storage().open)
# Cells that mislead a guess at where a row starts.
TEXTS = ["plain", 'a "quote"', "two\nlines", "ends in a break\n", '\n"x",1\r\n2,"', "", "é"]


def as_csv(rows, ending="\r\n"):
    text = io.StringIO()
    csv.writer(text, lineterminator=ending).writerows([["A title"], [], ["id", "text"], *rows])
    return text.getvalue().encode("utf-8-sig")


def as_bson(rows):
    nested = b"".join(bson.encode({"_id": n}) for n in range(6))
    return b"".join(bson.encode({"_id": id, "text": text, "old": nested}) for id, text in rows)


FORMATS = {
    "a.csv": as_csv,
    "b.csv": lambda rows: as_csv([[id, text[:1]] for id, text in rows], "\r\n")[:-2],
    "a.jsonl": lambda rows: "\n\n".join(json.dumps({"id": i, "t": t}) for i, t in rows).encode(),
    "a.bson": as_bson,
}


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr("shardwright.sources.lines.BLOCK_SIZE", 700)
    monkeypatch.setattr("shardwright.sources.lines._RUN_UP", 40)


def some_rows(count=3000):
    chance = random.Random(0)
    return [[n, chance.choice(TEXTS) if n > 200 else "plain"] for n in range(count)]


def cut(path, content):
    path.write_bytes(content)
    file = InputFile(str(path), len(content))
    layouts = {file: content_chunks.layout(file, READER)}
    return content_chunks.cut(layouts, SIZE, READER, lambda f, items, _: list(map(f, items)))[file]


def read(spans):
    batches = (batch for span in spans for batch in READER.read(Chunk(0, (span,))))
    pairs = (zip(b.ids.positions, b.rows.documents(), strict=True) for b in batches if len(b.rows))
    return list(itertools.chain.from_iterable(pairs))


@pytest.mark.parametrize("name", FORMATS)
def test_any_division_of_the_work_gives_the_same_whole_rows(tmp_path, monkeypatch, name):
    content = FORMATS[name](some_rows())
    chunks = cut(tmp_path / name, content)
    spans = [span for span, _ in chunks]
    assert all(SIZE / 2 <= span.stop - span.start <= SIZE * 1.5 for span in spans[:-1])
    assert read(spans) == read([spans[0].whole(spans[0].file)]) and len(read(spans)) == 3000
    for stretch in 997, 4001:
        monkeypatch.setattr(content_chunks, "_STRETCH_BYTES", stretch)
        assert cut(tmp_path / name, content) == chunks


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("change", ["insert", "delete", "edit", "swap"])
def test_a_change_touches_only_the_chunks_near_it(tmp_path, name, change):
    rows = some_rows()
    before = {content.key for _, content in cut(tmp_path / name, FORMATS[name](rows))}
    rows[500:502] = {
        "insert": [rows[500], [-1, "new"], rows[501]],
        "delete": [rows[501]],
        "edit": [[499, rows[500][1]], rows[501]],
        "swap": [rows[501], rows[500]],
    }[change]
    after = {content.key for _, content in cut(tmp_path / name, FORMATS[name](rows))}
    assert 1 <= len(after - before) <= 3 < len(before)


def test_another_header_changes_every_chunk(tmp_path):
    content = as_csv(some_rows())
    keys = [
        {found.key for _, found in cut(tmp_path / "a.csv", each)}
        for each in (content, content.replace(b"id,text", b"text,id"))
    ]
    assert keys[0].isdisjoint(keys[1])


def test_equal_rows_and_huge_ones_are_cut_too(tmp_path):
    line, huge = b'{"a": 1}\n', b'{"a": "%s"}\n' % (b"x" * 4 * SIZE)
    spans = [span for span, _ in cut(tmp_path / "a.jsonl", line * 2000 + huge * 2)]
    assert len(read(spans)) == 2002 and len(spans) > 5


@pytest.mark.parametrize(
    ("name", "tail", "message"),
    [("a.csv", b'1,"open\n', "row 3004: a quote is never"), ("a.bson", b"\x09\0", "truncated")],
)
def test_a_broken_file_gets_the_readers_error(tmp_path, monkeypatch, name, tail, message):
    monkeypatch.setattr(content_chunks, "_STRETCH_BYTES", 5000)
    with pytest.raises(ShardwrightError, match=message):
        cut(tmp_path / name, FORMATS[name](some_rows()) + tail)


def test_the_size_follows_the_input_only_by_leaps():
    def size(gigabytes, earlier=None):
        return content_chunks.mean_size([InputFile("a", int(gigabytes * 1e9))], 128e6, earlier)

    first = size(5)
    assert 7e6 < first == size(15, first) == size(2, first) < size(25, first)
    assert (size(0.01), size(1000) * 1.5 < 128e6) == (1_000_000, True)
