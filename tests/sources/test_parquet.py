"""Parquet as older engines and warehouses write it."""

import datetime
import decimal
import io
import re
import struct

import bson
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from shardwright import ShardwrightError
from shardwright.sources import arrow_rows, parquet
from shardwright.sources.rows import MAX_ROW
from tests.helpers import DATA, needs_data
from tests.sources.reading import as_parquet


@pytest.fixture
def read_table(read):
    def run(columns, written=None, **options):
        return read(as_parquet(pa.table(columns), **written or {}), "t.parquet", **options)

    return run


def test_bytes_are_text_if_all_of_them_are(read_table, read):
    columns = {
        "city": ["Zürich".encode(), b"a\tb"],
        "at": [{"tags": [b"x"]}, {"tags": [b"y", None]}],
        "hash": [b"text", b"\x00\x01"],
        "latin": [b"text", b"\xfc"],
    }
    found = read_table(columns, {"row_group_size": 1})
    assert found.types == {"at.tags": "text[]", "city": "text"}
    assert found.rows[0] == {"at.tags": [b"x"], "city": "Zürich".encode()}
    assert "left out: hash, latin" in found.warnings
    assert len(read_table(columns, where="city=Zürich").rows) == 1
    assert read(bson.encode({"a": 1, "b": b"text"}), "t.bson").types == {"a": "int"}


def test_such_text_takes_a_type_and_markers_of_gaps(read_table):
    found = read_table({"n": [b"12", b"NA"]}, feature="n:int", null="NA")
    assert (found.rows, found.rejects) == ([{"n": 12}, {}], [])


def test_views_that_share_a_buffer_are_not_one_long_row(read, monkeypatch):
    monkeypatch.setattr(arrow_rows, "MAX_ROW", 1000)
    texts = pa.array([f"{n:0100}" for n in range(30)], pa.string_view())
    table = pa.table({"a": texts, "b": pa.ListArray.from_arrays(range(31), texts)})
    pyarrow.feather.write_feather(table, file := io.BytesIO())
    assert [row["b"] for row in read(file.getvalue(), "t.arrow").rows] == [
        [text.encode()] for text in texts.to_pylist()
    ]


def test_a_file_of_binary_columns_alone_keeps_them(read_table):
    assert read_table({"a": [b"\x00"]}).rows == [{"a": b"\x00"}]


def test_maps(read_table):
    counts = pa.map_(pa.int32(), pa.int64())
    found = read_table(
        {
            "counts": pa.array([[(11, 500), (22, 600)], None, [(11, 700)]], counts),
            "by": pa.array([[("a", [(1, 2)])], [], [("b", None)]], pa.map_(pa.string(), counts)),
        }
    )
    assert found.rows == [
        {"counts.key": [11, 22], "counts.value": [500, 600], "by.a.key": [1], "by.a.value": [2]},
        {},
        {"counts.key": [11], "counts.value": [700]},
    ]
    twice = pa.array([[("k", 1)], [("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8()))
    assert "has a key twice" in read_table({"m": twice}).rejects[0]["reason"]


def test_repeated_names_get_a_number(read):
    inner = pa.StructArray.from_arrays([pa.array([4]), pa.array([5])], ["x", "x"])
    table = pa.table([[1], ["b"], [3], inner], names=["a", "a", "a_2", "s"])
    expected = {"a": 1, "a_3": b"b", "a_2": 3, "s.x": 4, "s.x_2": 5}
    assert read(as_parquet(table), "t.parquet").rows == [expected]
    with pytest.raises(ShardwrightError, match=r"t\.parquet: .* both s\.x"):
        read(as_parquet(pa.table({"s.x": [1], "s": [{"x": 2}]})), "t.parquet")


@pytest.mark.parametrize("is_int96", [False, True])
def test_the_first_and_the_last_date(read_table, is_int96):
    dates = [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31, 23, 59, 59, 999_999)]
    zoned = pa.array(dates, pa.timestamp("us")).view(pa.timestamp("us", "Asia/Tokyo"))
    columns = {"t": dates, "in": pa.StructArray.from_arrays([zoned], ["t"]), "all": [dates] * 2}
    found = read_table(columns, {"use_deprecated_int96_timestamps": is_int96})
    ends = [-62_135_596_800_000, 253_402_300_799_999]
    assert found.rows == [{"t": end, "in.t": end, "all": ends} for end in ends]
    assert not found.warnings


def from_older_pyarrow(*moments):
    """It rounded the day toward 1970, and so wrote a negative time of day before then."""
    marks = [datetime.datetime(2000, 1, 1 + n) for n in range(len(moments))]
    options = {"compression": "none", "use_dictionary": False, "flavor": "spark"}
    content = as_parquet(pa.table({"t": marks}), **options)
    for mark, moment in zip(marks, moments, strict=True):
        since = moment - datetime.datetime(1970, 1, 1)
        days = int(since / datetime.timedelta(days=1))
        time = (since - datetime.timedelta(days)) // datetime.timedelta(microseconds=1) * 1000
        stored = struct.pack("<qi", 0, mark.toordinal() + 1_721_425)
        content = content.replace(stored, struct.pack("<qi", time, days + 2_440_588))
    return re.sub(rb"arrow version \d\d", b"arrow version 22", content)


def test_times_before_1970_from_an_older_pyarrow(read):
    early, late = datetime.datetime(1969, 12, 31, 23), datetime.datetime(2300, 1, 1)
    assert read(from_older_pyarrow(early), "t.parquet").rows == [{"t": -3_600_000}]
    assert read(from_older_pyarrow(late), "t.parquet").rows == [{"t": 10_413_792_000_000}]
    for moments in [early, late], [datetime.datetime(1, 1, 1, 12)]:
        with pytest.raises(ShardwrightError, match="its pyarrow wrote wrongly"):
            read(from_older_pyarrow(*moments), "t.parquet")


def test_a_date_past_the_year_9999_is_kept_and_warned_of(read_table):
    found = read_table({"s": pa.array([{"t": 2**60}], pa.struct({"t": pa.timestamp("ms")}))})
    assert found.rows == [{"s.t": 2**60}] and "outside the years 1 to 9999 in s.t" in found.warnings


def test_whole_decimals_are_exact(read_table, read):
    def decimals(*numbers, scale=0):
        return pa.array(map(decimal.Decimal, numbers), pa.decimal128(38, scale))

    found = read_table(
        {
            "id": decimals(2**53 + 1, 2),
            "in": pa.StructArray.from_arrays([decimals(1, 2)], ["id"]),
            "long": decimals(10**30, 2),
            "oracle": decimals(1_000_000_001, 2, scale=10),
            "price": decimals(5, 2, scale=2),
        }
    )
    assert list(found.types.values()) == ["int", "int", "text", "int", "float"]
    assert list(found.rows[0].values()) == [2**53 + 1, 1, b"1" + b"0" * 30, 1_000_000_001, 5]
    dump = bson.encode({"id": bson.Decimal128("1000000001")})
    assert read(dump, "t.bson").types == {"id": "int"}


def test_what_polars_writes(read):
    views = {
        "s": pa.array(["a", None], pa.string_view()),
        "b": pa.array([b"x", None], "binary_view"),
    }
    pyarrow.feather.write_feather(pa.table({"n": [1, 2], **views}), file := io.BytesIO())
    assert read(file.getvalue(), "t.arrow", where="n=1").rows == [{"b": b"x", "n": 1, "s": b"a"}]


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow"])
def test_a_row_past_the_limit_is_refused(read, name):
    halves = ["x"] * 5 + ["x" * (MAX_ROW // 2 + 1), "x"]
    table, file = pa.table({"a": halves, "b": halves}), io.BytesIO()
    write = pq.write_table if "parquet" in name else pyarrow.feather.write_feather
    write(table, file, compression="zstd")
    with pytest.raises(ShardwrightError, match=f"{name}: row 6 is past the limit of 64 MiB"):
        read(file.getvalue(), name)


def test_a_row_group_that_must_hold_such_a_row_is_not_unpacked(read_table, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_ROW", 1000)
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    with pytest.raises(ShardwrightError, match="row 1 or one after it is past the limit"):
        read_table({"a": [[0] * 300, []]})


def test_a_long_value_in_a_dictionary_makes_batches_small(read_table, monkeypatch):
    sizes, original = [], arrow_rows.ArrowRows.__init__

    def note(self, arrays, positions, *rest):
        sizes.append(len(positions))
        original(self, arrays, positions, *rest)

    monkeypatch.setattr(arrow_rows.ArrowRows, "__init__", note)
    monkeypatch.setattr(arrow_rows, "_MOST_BYTES", 200_000)
    assert len(read_table({"n": range(40), "a": [["x" * 20_000]] * 40}).rows) == 40
    assert max(sizes) == 11


def leaves(value, type, path):
    """Each value that pyarrow reads, with the feature that it belongs in."""
    if value is None:
        return
    if pa.types.is_map(type):
        for key, item in value:
            is_name = isinstance(key, str)
            yield from () if is_name else leaves(key, type.key_type, f"{path}.key")
            yield from leaves(item, type.item_type, f"{path}.{key if is_name else 'value'}")
    elif pa.types.is_struct(type):
        for field in type:
            yield from leaves(value[field.name], field.type, f"{path}.{field.name}")
    elif pa.types.is_list(type):
        for item in value:
            yield from leaves(item, type.value_type, path)
    elif value == value:
        yield path, value


def with_milliseconds(array):
    if pa.types.is_struct(array.type):
        children = [with_milliseconds(child) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, [field.name for field in array.type])
    if pa.types.is_timestamp(array.type):
        return array.cast(pa.timestamp("ms"), safe=False).view(pa.int64())
    return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("parquet/*.parquet")), ids=lambda path: path.stem)
def test_each_public_file_gives_pyarrows_values(read, path):
    try:
        table = pq.ParquetFile(path, coerce_int96_timestamp_unit="ms").read()
    except pa.ArrowInvalid:
        with pytest.raises(ShardwrightError, match="cannot be read as Parquet"):
            read(path.read_bytes(), path.name)
        return
    found = read(path.read_bytes(), path.name)
    expected = [{} for _ in range(table.num_rows)]
    for name, column in zip(table.column_names, table.columns, strict=True):
        array = with_milliseconds(column.combine_chunks())
        for row, value in zip(expected, array.to_pylist(), strict=True):
            for feature, leaf in leaves(value, array.type, name):
                if feature not in found.types:
                    assert isinstance(leaf, bytes) and feature in found.warnings
                elif isinstance(leaf, float | decimal.Decimal):
                    row.setdefault(feature, []).append(np.float32(leaf))
                else:
                    row.setdefault(feature, []).append(leaf.encode() if type(leaf) is str else leaf)
    for ours, theirs in zip(found.rows, expected, strict=True):
        lists = {name: v if isinstance(v, list) else [v] for name, v in ours.items()}
        rounded = {
            name: [np.float32(v) if type(v) is float else v for v in values if v == v]
            for name, values in lists.items()
        }
        assert {name: values for name, values in rounded.items() if values} == theirs
