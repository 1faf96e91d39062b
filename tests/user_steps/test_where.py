import datetime
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.core import conditions
from shardwright.core.errors import UsageError
from shardwright.planning.step_settings import RowSettings
from shardwright.sources import lines
from tests.user_steps.tables import FORMATS, encoded

DAYS = [datetime.datetime(2023, 12, 31, 23), datetime.datetime(2024, 1, 1), None]
ROWS = [
    {"n": 1, "price": 9.0, "name": "ant", "day": DAYS[0], "ok": True, "big": 2**53},
    {"n": 2, "price": 10.0, "name": "Bee", "day": DAYS[1], "ok": False, "big": 2**53 + 1},
    {"n": 3, "price": None, "name": None, "day": None, "ok": None, "big": None},
    {"n": 4, "price": 100.5, "name": "cat", "day": datetime.datetime(2024, 10, 2), "ok": True},
]


@pytest.mark.parametrize("format", FORMATS)
def test_values_compare_by_their_type_in_every_format(save, select, format):
    path = save(f"t.{format}", encoded(ROWS, format))
    for where, expected in [
        ("price>=10", [2, 4]),
        ("price > 10", [4]),
        ("price<10", [1]),
        ("price<=1e1", [1, 2]),
        ("price!=10", [1, 4]),
        ("price!=", [1, 2, 4]),
        ("price=", [3]),
        ("name>=b", [4]),
        ("name!=cat", [1, 2]),
        ("day<2024-01-01", [1]),
        ("day>=2024/1/1", [2, 4]),
        ("day>2024-01-01T00:30+01:00", [2, 4]),
        ("day!=2024/1/1", [1, 4]),
        ("ok>false", [1, 4]),
        (f"big>{2**53}", [2]),
        (["price>5", "price<50"], [1, 2]),
        (["n=1", "n=2", "n!=2"], [1]),
        (["n!=1", "n!=2"], [3, 4]),
    ]:
        found = select(path, where=where)
        assert (found.column("n"), found.rejects) == (expected, []), where
        assert found.counts["filtered"] == found.counts["filtered: --where"] == 4 - len(expected)


def test_what_a_row_gives_does_not_depend_on_its_neighbours(save, select, monkeypatch):
    path = save("t.csv", "n,v\n1,9\n2,unknown\n3,010\n4,1e2\n5,10.0\n6,-3\n")
    whole = select(path, where="v>=10")
    monkeypatch.setattr(lines, "BLOCK_SIZE", 4)
    for found in whole, select(path, where="v>=10", size=5):
        assert found.column("n") == [3, 4, 5]
        assert [reason[:40] for reason in found.rejects] == [
            "--where v>=10: 'unknown' is no number. F"
        ]
    assert not select(path, where=["v>=10", "n!=2"]).rejects
    assert not select(path, where="v>=10", null="unknown").rejects
    assert select(path, where="v>=9", feature=["n", "v:text"]).column("n") == [1, 2]
    assert select(path, where="v>a").column("n") == [2]


def test_digits_that_are_stored_as_text_compare_as_text_with_a_warning(save, select):
    path = save("t.jsonl", encoded([{"v": "9"}, {"v": "10"}, {"v": "09"}], "jsonl"))
    assert (found := select(path, where="v>=10")).column("v") == ["9", "10"]
    assert "letter by letter" in found.warnings
    assert select(path, where="v>=10", feature="v:int").column("v") == [10]


def test_dates_in_other_spellings(save, select):
    days = ["2024/1/5", "2024.02.01", "2023-12-31 23:00:00-05:00", "2023-06-01 12:00:00 UTC"]
    path = save("t.csv", "\n".join(["day", *days, "05/01/2024"]))
    found = select(path, where="day>=2024-01-01")
    assert found.column("day") == days[:3]
    assert "'05/01/2024' is no date that starts with its year" in found.rejects[0]


def test_lists_nested_fields_and_float32(save, select):
    rows = [{"n": 1, "a": {"v": [1, 7]}}, {"n": 2, "a": {"v": [2]}}, {"n": 3, "a": {"v": []}}]
    assert select(save("t.jsonl", encoded(rows, "jsonl")), where="a.v>5").column("n") == [1]
    pq.write_table(pa.table({"v": pa.array([0.1, 0.2], pa.float32())}), file := io.BytesIO())
    assert len(select(save("t.parquet", file.getvalue()), where="v<=0.1").rows) == 1
    assert len(select(save("t.parquet", file.getvalue()), where="v!=0.1").rows) == 1
    assert select(save("t.csv", "v\n1.1\n1.10"), where="v!=1.1", feature="v:text").column("v") == [
        "1.10"
    ]


def test_filtered_rows_decide_no_type_and_the_limit_comes_first(save, select):
    path = save("t.csv", "n,v\n1,1\n2,oops\n3,3\n4,4\n")
    assert select(path, where="n!=2", limit=3).column("v") == [1, 3]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_options_that_fit_no_row(save, select, format):
    path = save(f"t.{format}", encoded(ROWS, format))
    with pytest.raises(UsageError, match=r"among big, day, n, name, ok, price. Did you mean price"):
        select(path, where="Price>1")
    with pytest.raises(UsageError, match="price holds numbers or dates, and 'ten' is neither"):
        select(path, where="price>ten")


def test_the_syntax():
    for text, parts in [
        ("note=a<b", ("note", "=", ("a<b",))),
        ("age>50=yes", ("age>50", "=", ("yes",))),
        ("a b <= -1", ("a b", "<=", ("-1",))),
        ("url!=x?y=1", ("url", "!=", ("x?y=1",))),
    ]:
        assert conditions.parse(text) == parts
    for text in "price", "price==1", "price<>1", ">1", "price>", "d<2024-13-01", "d<01/02/2024":
        with pytest.raises(UsageError, match="--where"):
            RowSettings(where=text)
