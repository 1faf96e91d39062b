"""A table inside one JSON object, and the limits."""

import json
import shlex

import bson
import pandas as pd
import pyarrow as pa
import pytest

from shardwright import ShardwrightError
from shardwright.sources import json_layouts, lines
from tests.sources.reading import as_lines, as_parquet

FRAME = pd.DataFrame({"size": [0.5, 1.5, 2.5], "label": ["a", "b", "a"]})
RECORDS = FRAME.to_dict("records")
ROWS = [{**row, "label": row["label"].encode()} for row in RECORDS]
FORMS = {
    **{orient: FRAME.to_json(orient=orient) for orient in ("columns", "index", "split")},
    "table": FRAME.to_json(orient="table", index=False, indent=1),
    "lists": json.dumps(FRAME.to_dict("list")),
    "wrapped": json.dumps({"version": 1, "tags": [{"a": 1}], "data": RECORDS}, indent=1),
    "named columns": json.dumps({"columns": ["size", "label"], "data": RECORDS}),
    "deeper": json.dumps({"hits": {"total": 3, "my rows": RECORDS}}),
    "wrapped columns": json.dumps({"ok": True, "table": FRAME.to_dict()}),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_warning_gives_the_flags_that_read_the_table(read, form):
    warning = next(w for w in read(FORMS[form], "t.json").warnings.split("\n") if "one record" in w)
    words = shlex.split(warning.partition("pass ")[2].rstrip("."))
    options = {k[2:].replace("-", "_"): v for k, v in zip(words[::2], words[1::2], strict=True)}
    found = read(FORMS[form], "t.json", **options)
    assert (found.rows, found.warnings) == (ROWS, "")


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_an_index_that_is_more_than_a_count_is_kept(read, orient):
    found = read(FRAME.set_axis([7, 8, 11]).to_json(orient=orient), "t.json", json_orient=orient)
    assert [row["index"] for row in found.rows] == [7, 8, 11]


def test_documents_that_hold_arrays_are_no_cause_for_a_warning(read, small_blocks):
    pages = as_lines([{"data": RECORDS}] * 2)
    assert not read(pages, "t.jsonl", size=50).warnings
    assert not read('{"a": 1, "b": [1, 2]}', "t.json").warnings
    assert read(pages, "t.jsonl", json_rows="data").rows == ROWS * 2


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (pd.DataFrame([[1, 2], [3, 4]]).to_json(), "--json-orient columns (or index)"),
        (pd.Series([1, 2]).to_json(orient="split"), "--json-rows or --json-orient"),
        ('{"name": "x", "a": [1, 2], "b": [3, 4]}', "--json-rows or --json-orient"),
        ('{"rows": [{"a": 1}, null]}', "--json-rows rows"),
    ],
    ids=range(4),
)
def test_other_tables_in_an_object_are_warned_of_under_a_limit_too(read, content, advice):
    assert f"pass {advice}." in read(content, "t.json", limit=1).warnings


def test_a_number_may_straddle_two_reads(read, monkeypatch):
    monkeypatch.setattr(lines, "parts", lambda stream: iter(lambda: stream.read(1), b""))
    for spaces in range(8):
        content = '{"t":' + " " * spaces + '12.5e-3,"data":[{"a":1}]}'
        assert read(content, "t.json", json_rows="data").rows == [{"a": 1}]


def test_flags_that_do_not_fit_the_file_are_refused(read):
    with pytest.raises(
        ShardwrightError, match=r"no array of rows at rows\. The object has version"
    ):
        read(FORMS["wrapped"], "t.json", json_rows="rows")
    with pytest.raises(ShardwrightError, match="not laid out as --json-orient columns"):
        read('{"a": [1, 2], "b": [1]}', "t.json", json_orient="columns")


def test_the_limit_on_a_row_holds_in_an_array_and_not_for_the_array(
    read, small_blocks, monkeypatch
):
    for module in lines, json_layouts:
        monkeypatch.setattr(module, "MAX_ROW", 64)
    assert len(read(json.dumps({"data": RECORDS * 9}), "t.json", json_rows="data").rows) == 27
    with pytest.raises(ShardwrightError, match=r"row 2 is past the limit"):
        read(json.dumps([{"a": "x"}, {"a": "x" * 99}]), "t.json")


SOUND = [{"a": n, "v": n} for n in range(3)]
BAD = {
    "deep": '{"a": "x", "v": ' + "[" * 150 + "1" + "]" * 150 + ', "new": 1}',
    "deep in a field of its own": '{"a": 0.5, "d": ' + '{"k":' * 150 + "1" + "}" * 151,
    "too deep to parse": '{"a": "]", "v": ' + "[" * 5000 + "]" * 5000 + "}",
    "wide": json.dumps({"a": [1], "v": [{f"k{n}": 1} for n in range(10_001)]}),
    "past float32": '{"a": "x", "v": 1e300}',
    "too many digits": '{"a": ' + "9" * 5000 + "}",
    "half a character": '{"a": 0.5, "v": "\\ud800"}',
}


@pytest.mark.parametrize("form", ["{}\n{}\n", "[{},\n{}]"], ids=["lines", "array"])
@pytest.mark.parametrize("bad", BAD)
def test_a_rejected_row_has_no_effect_on_types(read, form, bad):
    sound = (",\n" if "[" in form else "\n").join(map(json.dumps, SOUND))
    found = read(form.format(sound, BAD[bad]), "t.json")
    assert (found.rows, found.types) == (SOUND, {"a": "int", "v": "int"})
    assert [reject["row"] for reject in found.rejects] == [4]


def test_nor_has_one_in_another_format(read):
    found = read("a,v\n1,1\nx,0.5\n", feature=["*", "a:int"])
    assert (found.types, len(found.rejects)) == ({"a": "int", "v": "int"}, 1)
    deep = json.loads(BAD["deep in a field of its own"])
    found = read(b"".join(map(bson.encode, [*SOUND, deep])), "t.bson")
    assert (found.types, len(found.rejects)) == ({"a": "int", "v": "int"}, 1)
    found = read(as_parquet(pa.table({"a": [1, 1e300], "b": [b"x", b"\xff"]})), "t.parquet")
    assert (found.rows, len(found.rejects)) == ([{"a": 1, "b": b"x"}], 1)


def test_a_huge_number_among_words_is_text(read, small_blocks):
    found = read("a,b\n1e60,0.5\n" + "1,1\n" * 9 + "word,1\n")
    assert (found.types, found.rejects) == ({"a": "text", "b": "float"}, [])
