"""The readers, the schema and the encoder, as plain functions."""

import csv
import datetime
import decimal
import gzip
import io
import json
import math

import bson
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shardwright import ShardwrightError
from shardwright.core import example, field_values
from shardwright.core.schema import Schema
from shardwright.sources import lines
from tests.sources.reading import as_lines, as_parquet

few = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


CLEAN = 'name,price,n\n"é, b",1234.5,1\nc,,2\nd,0.25,3\n'
ROWS = [
    {"n": 1, "name": "é, b".encode(), "price": 1234.5},
    {"n": 2, "name": b"c"},
    {"n": 3, "name": b"d", "price": 0.25},
]
SAVED = {
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last break": CLEAN.rstrip(),
    "tabs": "name\tprice\tn\né, b\t1234.5\t1\nc\t\t2\nd\t0.25\t3\n",
    "decimal commas": "name;price;n\né, b;1.234,5;1\nc;;2\nd;0,25;3\n",
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "blank rows": "\n" + CLEAN.replace("\nc", "\n\n,,\n  \nc") + ",,\n\n",
    "title": "Prices\nas of May, 2024\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "spaces": 'name , price, n\n "é, b" , 1234.5 , 1\nc , , 2\n d,0.25 ,\u00a03\n',
    "NA": CLEAN.replace(",,", ", #N/A ,"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "rows end in a delimiter": CLEAN.replace("\n", ",\n").replace("n,\n", "n\n"),
    "exponents and signs": CLEAN.replace("1234.5,1", "1.2345E+03,+1").replace("0.25", ".25"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, form):
    found = read(SAVED[form])
    assert (found.rows, found.rejects) == (ROWS, [])
    assert found.types == {"n": "int", "name": "text", "price": "float"}


def test_options_override_what_is_detected(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").rows == ROWS
    assert (
        read(CLEAN.replace(",,", ",?,").encode("cp1252"), encoding="cp1252", null="?").rows == ROWS
    )
    assert read("a:b\nNA:1\n", delimiter=":", null="").rows == [{"a": b"NA", "b": 1}]
    assert read("1,2\n", header_row=0).rows == [{"column_1": 1, "column_2": 2}]
    assert read("x,y\na,a\n1,2\n", header_row=2).rows == [{"a": 1, "a_2": 2}]
    assert read('a\tb\n"x" y\t1\n', quote="none").rows == [{"a": b'"x" y', "b": 1}]
    assert read("a;b\n1,250;x\n", decimal=",").rows[0]["a"] == 1.25
    assert read("a;b\n1,250;x\n", decimal=".").rows[0]["a"] == 1250


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a;b\n1,250;x\n", "'1,250', in column a.*--decimal"),
        ("t.csv", "1.5,x\n2.5,y\n", "row 1 holds numbers.*--header-row"),
        ("t.csv", CLEAN.encode("cp1252"), "row 2 is not UTF-8.*--encoding"),
        ("t.csv", CLEAN.encode("utf-16"), "row 1 is not UTF-8.*--encoding"),
        ("t.csv", 'a,b\n1,2\n3,"x\n4,y\n', "row 3: a quote is never closed"),
        ("t.csv", 'a,b\n1,"x\n2,"y"\n', "row 2: text follows the quote"),
        ("t.csv", b"PK\x03\x04", "workbook"),
        ("t.csv", gzip.compress(b"a\n1\n"), "must end in .gz"),
        ("t.csv.gz", gzip.compress(b"a\n1\n")[:-3], "cut short"),
        ("t.csv", ",".join(f"c{n}" for n in range(10_001)), "limit of 10,000"),
        ("t.json", '[{"a": 1}, {"a":', "row 2: the JSON is cut short"),
        ("t.json", '[{"a": 1}', "end of the array is missing"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.bson", bson.encode({"a": 1})[:-2], "offset 0: the file ends inside"),
        ("t.parquet", as_parquet(pa.table({"a": [1]}))[:-5], "cannot be read as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_cannot_be_read_for_sure_is_refused(read, name, content, message):
    with pytest.raises(ShardwrightError, match=message):
        read(content, name)


def test_a_row_past_the_limit_is_refused(read, small_blocks, monkeypatch):
    monkeypatch.setattr(lines, "MAX_ROW", 64)
    with pytest.raises(ShardwrightError, match="row 3 is past the limit"):
        read('a,b\n1,2\n3,"' + "x\n" * 99)


cells = st.text('x",\n\r;', max_size=5).map(lambda text: f"<{text}>")


@few
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=8), st.integers(1, 60), st.data())
def test_a_quoted_line_break_never_splits_a_row(read, small_blocks, rows, size, draw):
    text = io.StringIO()
    quoting = draw.draw(st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    csv.writer(text, quoting=quoting).writerows([("a", "b"), *rows])
    found = read(text.getvalue() + '5" nail,x', size=size, delimiter=",")
    expected = [*rows, ('5" nail', "x")]
    assert found.rows == [{"a": a.encode(), "b": b.encode()} for a, b in expected]
    assert found.positions == list(range(2, len(expected) + 2))


DOCUMENTS = [{"n": n, "x": n / 4, "s": f"s{n}", "b": n % 2 == 0} for n in range(12)]
AS_CSV = "n,x,s,b\n" + "".join("{n},{x},{s},{b}\n".format(**row) for row in DOCUMENTS)
FORMS = {
    "t.csv": AS_CSV.encode(),
    "t.jsonl": as_lines(DOCUMENTS).encode(),
    "array.json": json.dumps(DOCUMENTS).encode(),
    "indented.json": b"\xef\xbb\xbf" + json.dumps(DOCUMENTS, indent=2).encode(),
    "pretty.json": "\n".join(json.dumps(row, indent=1) for row in DOCUMENTS).encode(),
    "t.bson": b"".join(map(bson.encode, DOCUMENTS)),
    "t.parquet": as_parquet(pa.Table.from_pylist(DOCUMENTS), row_group_size=3),
    "no suffix": as_lines(DOCUMENTS).encode(),
}
FORMS |= {f"{name}.gz": gzip.compress(data) for name, data in FORMS.items()}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_however_it_is_cut(read, small_blocks, name):
    expected = [{**row, "s": row["s"].encode()} for row in DOCUMENTS]
    whole = read(FORMS[name], name, key="_id")
    assert whole.rows == expected
    assert whole.keys[:2] == ["b=1\nn=0\ns=s0\nx=0\n", "b=0\nn=1\ns=s1\nx=f1048576000\n"]
    cut = read(FORMS[name], name, size=len(FORMS[name]) // 3, key="_id")
    for fact in "rows", "types", "positions", "keys", "digest":
        assert getattr(cut, fact) == getattr(whole, fact)
    assert read(FORMS[name], name, size=50, limit=5).rows == expected[:5]


def test_a_large_gzip_stream_is_shared_among_chunks(read):
    random = np.random.default_rng(0)
    texts = [random.bytes(4000).hex() for _ in range(600)]
    found = read(gzip.compress("\n".join(["a", *texts]).encode(), 1), "t.csv.gz", size=1_000_000)
    assert [row["a"].decode() for row in found.rows] == texts
    assert found.chunks == 3


@pytest.mark.parametrize(
    ("last", "kind", "first"),
    [
        ("7", "int", 2**53 + 1),
        ("NA", "int", 2**53 + 1),
        ("0.5", "float", 2.0**53),
        *((text, "text", b"9007199254740993") for text in ("007", "-01.5", "0x1F", "x", "true")),
        *((text, "text", b"9007199254740993") for text in ("9" * 20, "12E345", "1-2", "1.2.3")),
    ],
)
@pytest.mark.parametrize("size", [16, 1000])
def test_the_last_row_decides_a_type_too(read, monkeypatch, size, last, kind, first):
    monkeypatch.setattr(lines, "BLOCK_SIZE", size)
    found = read(f"a,b\n{2**53 + 1},1\n-0,1\n0,1\n10,1\n{last},1\n", size=20)
    assert (found.types["a"], found.rows[0]["a"]) == (kind, first)


def test_files_are_matched_by_column_name(read):
    found = read({"a.csv": "x,y,z\n1,a,\n", "b.jsonl": '{"w": [], "y": 2, "x": 0.5}', "c.csv": ""})
    assert found.types == {"w": "text[]", "x": "float", "y": "text", "z": "text"}
    assert found.rows == [{"x": 1.0, "y": b"a"}, {"w": [], "x": 0.5, "y": b"2"}]
    assert "no row has a value in w, z" in found.warnings


def test_a_misfit_is_a_reject_that_names_row_and_column(read):
    found = read('a,b\n1,"x\ny"\n\nx,y\n1\n2.5,z\n3.0,007\n', feature=["n=a:int", "b"])
    assert found.rows == [{"n": 1, "b": b"x\ny"}, {"n": 3, "b": b"007"}]
    assert [(reject["row"], reject["reason"]) for reject in found.rejects] == [
        (4, "column a: 'x' is not an int64"),
        (5, "it has 1 cell, and the header has 2"),
        (6, "column a: '2.5' is not an int64"),
    ]


def test_a_bad_document_spares_its_neighbours(read):
    deep = '{"a":' * 150 + "1" + "}" * 150
    bad = ["{", "[1]", '{"n": {"$oid": 5}}', '{"n": 1e300}', deep, "[" * 100_000]
    found = read("\n".join(['{"n": 1}', *bad, '{"n": 2}']), "t.jsonl")
    assert found.rows == [{"n": 1}, {"n": 2}]
    assert [reject["row"] for reject in found.rejects] == [2, 3, 4, 5, 6, 7]
    assert "limit of 100 levels" in found.rejects[4]["reason"]
    assert read('{"n": 1, ' + deep[1:], "t.jsonl", drop="a").rows == [{"n": 1}]


NESTED = [
    {"_id": 1, "at": {"city": "a", "xy": [1, 2.5]}, "items": [{"n": 1}, {}], "pic": b"\xff"},
    {"_id": 2, "at": None, "items": [], "tag": "x"},
    {"_id": 3, "at": {"city": "b", "xy": [None, 4.0]}, "tag": ["y", "z"]},
]


def test_documents_become_dotted_names_and_lists(read):
    found = read(as_lines(NESTED), "t.json")
    assert found.types == {
        "_id": "int",
        "at.city": "text",
        "at.xy": "float[]",
        "items.n": "int[]",
        "tag": "text[]",
    }
    assert found.rows[1] == {"_id": 2, "tag": [b"x"]}
    assert repr(found.rows[2]["at.xy"]) == "[nan, 4.0]"
    assert "binary fields were left out: pic" in found.warnings
    assert "left out of the lists of items.n" in found.warnings


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ({"feature": ["pic", "y=at.xy.1"]}, {"pic": b"\xff", "y": 2.5}),
        ({"feature": "p=at", "drop": "at.xy"}, {"p.city": b"a"}),
        ({"feature": ["*", "id=_id:text"], "drop": ["at", "items"]}, {"id": b"1"}),
        ({"feature": "_id", "where": "tag=z"}, {"_id": 3}),
        ({"feature": "_id", "where": ["_id=2.0", "_id=3", "at.city="]}, {"_id": 2}),
    ],
)
def test_options_choose_columns_and_rows(read, options, row):
    assert read(as_lines(NESTED), "t.json", **options).rows[0] == row


def test_types_come_from_the_rows_that_are_kept(read):
    found = read("k,a,b\n007,x,0.5\n7,1,2\n", where="k=7")
    assert (found.rows, set(found.types.values())) == ([{"k": 7, "a": 1, "b": 2}], {"int"})


@pytest.mark.parametrize(
    "options", [{"feature": "x=nam"}, {"drop": "nam"}, {"where": "nam=1"}], ids=str
)
def test_an_option_that_names_no_column_lists_them(read, options):
    with pytest.raises(ShardwrightError, match=r"among n, name, price. Did you mean name\?"):
        read(CLEAN, **options)


def test_only_ids_that_float32_would_merge_are_warned_of(read):
    found = read("user,mass,small\n123456789.0,123456789.25,1.0\n123456790.0,0.5,2.0\n")
    assert "float32 merges neighbouring values of user (123456789). " in found.warnings


def test_under_a_given_schema_a_stray_value_is_a_reject(read):
    given = Schema(read(CLEAN).schema.columns)
    strays = [{"n": 1.0, "name": 5, "new": 1}, {"n": 1.5}, {"n": [1, 2]}, {"n": 2}]
    found = read(as_lines(strays), "t.json", given=given)
    assert found.rows == [{"n": 1, "name": b"5"}, {"n": 2}]
    assert [(reject["row"], reject["column"]) for reject in found.rejects] == [(2, "n"), (3, "n")]
    assert "column new is not in the schema" in found.warnings


def test_keys_do_not_depend_on_the_format_or_the_column_type(read):
    assert read("_id,a\n7.0,1\n007,1\n", key="_id", drop="_id").keys == ["7", "007"]
    assert read(f"_id,a\n{2**53 + 1},1\n0.5,1\n", key="_id").keys == [str(2**53 + 1), "0.5"]
    oid = bson.ObjectId("a" * 24)
    assert read(bson.encode({"_id": oid, "a": 1}), "t.bson", key="_id").keys == ["a" * 24]
    narrow = read("a,b\n16777217,x\n", key="_id").keys[0]
    for wider in "0.5,y\n", "word,y\n":
        assert read("a,b\n16777217,x\n" + wider, key="_id").keys[0] == narrow


def test_parquet_types_map_as_their_values_do_in_documents(read):
    moment = datetime.datetime(1969, 12, 31, 1, 2, 3, 4000)
    table = pa.table(
        {
            "time": pa.array([moment, None], pa.timestamp("ns", "UTC")),
            "day": [moment.date(), None],
            "price": [decimal.Decimal("1.50"), None],
            "class": pa.array(["a", None]).dictionary_encode(),
            "small": pa.array([1, None], pa.uint8()),
            "huge": pa.array([2**64 - 1, 1], pa.uint64()),
            "vector": pa.array([[1, 2], None], pa.list_(pa.float32())),
            "nested": [{"a": [{"b": 1}]}, None],
            "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
            "nothing": [None, None],
            "nan": [0.5, math.nan],
        }
    )
    assert read(as_parquet(table), "t.parquet").rows == [
        {
            "time": -82_676_996,
            "day": -86_400_000,
            "price": 1.5,
            "class": b"a",
            "small": 1,
            "huge": b"18446744073709551615",
            "vector": [1.0, 2.0],
            "nested.a.b": [1],
            "map.k": 1,
            "nan": 0.5,
        },
        {"huge": b"1"},
    ]


scalars = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(width=32, allow_nan=False),
    st.booleans(),
    st.text(max_size=3) | st.just("x" * 200),
]
columns = st.sampled_from([*scalars, st.one_of(scalars)]).flatmap(
    lambda item: (
        st.lists(st.none() | item, min_size=4, max_size=4)
        | st.lists(st.none() | st.lists(item, min_size=1, max_size=3), min_size=4, max_size=4)
    )
)


@few
@given(st.lists(columns, min_size=1, max_size=4))
def test_whole_columns_are_cast_as_single_values_are(read, values):
    documents = [{f"c{n}": v for n, v in enumerate(row)} for row in zip(*values, strict=True)]
    found = read(b"".join(map(bson.encode, documents)), "t.bson")
    kinds = {column.name: column.type for column in found.schema.columns}
    expected = [
        {name: field_values.to_feature(value, kinds[name]) for name, value in document.items()}
        for document in documents
    ]
    assert list(map(example.encode, found.rows)) == list(map(example.encode, expected))


def test_a_row_of_totals_is_kept_and_named(read):
    found = read("name,n\na,1\nb,2\nTotal,3\n\n")
    assert len(found.rows) == 3 and "row 4 starts with 'Total'" in found.warnings
    assert not read("name,n\nTotal Recall,1\n").warnings
