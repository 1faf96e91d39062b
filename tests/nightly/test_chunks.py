"""``reuse = "chunks"``: a night converts only what changed inside a file, and equals a full one."""

import errno
import gzip
import json
import os
import random

import bson
import pytest

from pipelines import cli, spreading
from shardwright.dataset import results
from shardwright.tools import verification
from tests.helpers import picture, product, raw_records
from tests.nightly.test_rebuild import NO_GATES, current, described

COUNT = 150


def as_product(number, text):
    odd = {7: [b"no picture"], 8: [picture(number, format="TIFF")]}
    return bson.encode(product(number, odd.get(number % 20, 1), category_id=len(text)))


def as_csv_row(number, text):
    cells = {7: "too,many", 8: "\0"}.get(number % 100, f'"{text}\n{"x" * 600}"')
    return f"{number},{len(text)},{cells}\r\n".encode()


def as_json_line(number, text):
    line = json.dumps({"_id": number, "category_id": len(text), "text": text + "x" * 600})
    return (line[: 9 if number % 20 == 7 else None] + "\n").encode()


FORMATS = {
    "a.bson": ("images", b"", as_product),
    "a.csv": ("table", b"A title\r\n_id,category_id,text\r\n", as_csv_row),
    "a.jsonl": ("table", b"", as_json_line),
}


class Feed:
    """One file, which lands in a new folder each night."""

    def __init__(self, tmp_path, rebuild, name):
        self.root, self.name, self.rebuild = tmp_path, name, rebuild
        self.rows, self.nights = [(number, "a") for number in range(COUNT)], 0

    def write(self):
        self.nights += 1
        _, head, as_row = FORMATS[self.name]
        (folder := self.root / "in" / str(self.nights)).mkdir(parents=True)
        (folder / self.name).write_bytes(head + b"".join(as_row(*row) for row in self.rows))
        (folder / "_SUCCESS").touch()

    def night(self, status="published", **orders):
        lines = [
            f'pipeline = "{FORMATS[self.name][0]}"',
            'newest_folder = "in/*"\noutput = "root"\nreuse = "chunks"\nshard_size = "16kB"',
            'split = "a=70,b=30"\ntarget = "category_id"\nmax_rejects = "50%"',
        ]
        outcome = self.rebuild(*lines, *NO_GATES, **orders)
        assert outcome.status == status, outcome.error
        return outcome

    def assert_equals_a_full_night(self):
        ours = current(self.root)
        assert not verification.verify(str(ours)).problems
        assert self.night(full=True).chunks_reused == 0
        full, compression = current(self.root), "ZLIB" * (self.name == "a.bson")
        assert raw_records(ours, compression) == raw_records(full, compression)
        for field in "fingerprint", "features", "statistics", "classes", "warnings":
            assert getattr(described(ours), field) == getattr(described(full), field)
        for name in "rejects.jsonl", "repairs.jsonl", "feature_statistics.json":
            assert (ours / name).read_bytes() == (full / name).read_bytes()
        assert described(ours).statistics["rejected"]


@pytest.mark.parametrize("name", FORMATS)
def test_only_the_chunks_near_a_change_are_converted(tmp_path, rebuild, name):
    feed, chance = Feed(tmp_path, rebuild, name), random.Random(name)
    feed.write()
    chunks = feed.night().chunks_converted
    assert chunks > 7
    del feed.rows[2]
    feed.write()
    assert 1 <= feed.night().chunks_converted <= 2
    feed.rows.insert(chance.randrange(COUNT // 2), (COUNT, "longer"))
    feed.rows.append((COUNT + 7, "new"))
    feed.write()
    outcome = feed.night(workers=1)
    assert 2 <= outcome.chunks_converted <= 4 <= outcome.chunks_reused
    feed.assert_equals_a_full_night()


def test_only_the_chunk_of_a_damaged_shard_is_converted(tmp_path, rebuild, monkeypatch):
    monkeypatch.setattr(spreading, "_LOCAL_JOB_BYTES", 0)
    feed = Feed(tmp_path, rebuild, "a.bson")
    feed.write()
    feed.night()
    content = bytearray((shard := next(current(tmp_path).glob("a-00001*"))).read_bytes())
    content[100] ^= 1
    shard.write_bytes(content)
    feed.rows[-1] = (COUNT - 1, "edited")
    feed.write()
    outcome = feed.night()
    assert outcome.chunks_converted == 2 and shard.name in " ".join(outcome.warnings)
    feed.assert_equals_a_full_night()


def test_a_night_resumes_by_the_content_of_its_input(tmp_path, rebuild, monkeypatch, capsys):
    feed, store, stored = Feed(tmp_path, rebuild, "a.csv"), results.store, []

    def fills_up(result, staging):
        stored.append(result.id.chunk)
        if len(stored) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        store(result, staging)

    monkeypatch.setattr(results, "store", fills_up)
    feed.write()
    feed.night("failed")
    os.utime(tmp_path / "in" / "1" / "a.csv")
    outcome = feed.night(workers=5)
    assert len(stored) == outcome.chunks_converted + 1 and "Resuming" in capsys.readouterr().err
    assert os.listdir(tmp_path / "root" / "versions") == [outcome.version]
    assert not list(tmp_path.rglob("*.stored"))
    feed.assert_equals_a_full_night()


def test_a_file_that_cannot_be_cut_is_named_and_reused_whole(tmp_path, rebuild):
    text = "x\n" + "".join(f"{random.Random(n).random()}\n" for n in range(500))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    recipe = 'pipeline = "table"\ninputs = "*.csv*"\noutput = "root"\nshard_size = "2kB"'
    [warning] = rebuild(recipe, 'reuse = "chunks"', workers=9).warnings
    assert "a.csv.gz can be reused only whole" in warning
    (tmp_path / "b.csv").write_text("x\n1\n")
    outcome = rebuild(recipe, 'reuse = "chunks"')
    assert (outcome.reused, outcome.records, outcome.warnings) == (1, 501, [])


TABLE = """
pipeline = "table"
inputs = "a.jsonl"
output = "root"
reuse = "chunks"
shard_size = 9000
"""


def write_lines(tmp_path, documents):
    lines = (json.dumps({"_id": n, "text": "x" * 200, **each}) for n, each in documents.items())
    (tmp_path / "a.jsonl").write_text("\n".join(lines))


def test_a_night_that_finds_the_types_afresh_reads_all_rows(tmp_path, rebuild):
    documents = {n: {"late": n} if n > 60 else {} for n in range(90)}
    write_lines(tmp_path, documents)
    rebuild(TABLE)
    rebuild(TABLE, 'where = "_id>=2"')
    assert cli.main(["rollback", str(tmp_path / "root")]) == 0
    del documents[5]
    write_lines(tmp_path, documents)
    version = rebuild(TABLE, 'where = "_id>=2"').version
    columns = described(tmp_path / "root" / "versions" / version).columns
    assert [column["name"] for column in columns] == ["_id", "late", "text"]


def test_a_warning_about_the_types_does_not_outlast_its_row(tmp_path, rebuild):
    documents = {n: {"x": n or "oops"} for n in range(90)}
    write_lines(tmp_path, documents)
    assert "oops" in rebuild(TABLE).warnings[0]
    del documents[0]
    write_lines(tmp_path, documents)
    outcome = rebuild(TABLE)
    assert outcome.chunks_reused and not outcome.warnings
