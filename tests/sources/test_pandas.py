"""pandas' index and types have one mapping, whichever way a frame takes."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.feather
import pytest

from shardwright import ShardwrightError
from shardwright.sources import memory
from shardwright.storage import Storage

DAY = 86_400_000


@pytest.fixture(params=["frame", "frame with objects", "parquet", "feather"])
def read_frame(request, read, tmp_path):
    def run(frame, **options):
        if "frame" in request.param:
            if "objects" in request.param:
                frame, options["drop"] = frame.assign(objects=[[1]] * len(frame)), "objects"
            path = memory.save(frame, Storage().folder(tmp_path / "saved"))
            with open(path, "rb") as file:
                return read(file.read(), path.rpartition("/")[2], **options)
        file = io.BytesIO()
        if request.param == "parquet":
            frame.to_parquet(file, row_group_size=2)
        else:
            pyarrow.feather.write_feather(frame, file, chunksize=2)
        return read(file.getvalue(), f"t.{request.param}", size=200, **options)

    return run


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(101, 107, 2, name="id"), {"id": [101, 103, 105]}),
        (pd.RangeIndex(3, name="id"), {"id": [0, 1, 2]}),
        (pd.Index(["a", "b", "c"], name="id"), {"id": [b"a", b"b", b"c"]}),
        (pd.date_range("1970-01-02", periods=3), {"index": [DAY, 2 * DAY, 3 * DAY]}),
        (pd.period_range("1970-01", periods=3, freq="M"), {"index": [0, 31 * DAY, 59 * DAY]}),
        (
            pd.MultiIndex.from_arrays([[1, 1, 2], [4, 5, 6]], names=["a", "b"]),
            {"a": [1, 1, 2], "b": [4, 5, 6]},
        ),
        (pd.Index([7, 8, 9], name="x"), {}),
        (pd.Index([5, 1, 3]), {}),
    ],
    ids=range(8),
)
def test_a_named_index_or_one_of_dates_is_a_column(read_frame, index, expected):
    found = read_frame(pd.DataFrame({"x": [7, 8, 9]}, index=index))
    columns = {name: [row[name] for row in found.rows] for name in found.types}
    assert (columns, found.warnings) == ({**expected, "x": [7, 8, 9]}, "")


def test_an_index_that_cannot_be_restored_is_named(read, tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "k": ["a", "b"]}, index=pd.RangeIndex(5, 7, name="id"))
    frame.to_parquet(tmp_path / "t", partition_cols=["k"])
    part = next((tmp_path / "t").rglob("*.parquet"))
    assert "the pandas index id was left out" in read(part.read_bytes(), "t.parquet").warnings
    clash = frame.set_axis(pd.Index([8, 3], name="x"))
    assert "another column has that name" in read(clash.to_parquet(), "t.parquet").warnings
    with pytest.raises(ShardwrightError, match="one and its index, are named x"):
        memory.save(clash, Storage().folder(tmp_path))


def test_each_type_has_one_mapping(read_frame):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["1970-02", None], freq="M"),
            "band": pd.arrays.IntervalArray.from_tuples([(0.5, 2), None]),
            "wait": pd.to_timedelta(["1 min 1.5 s", None]),
            "kind": pd.Categorical(["cat", None], ["dog", "cat"]),
            "grade": pd.Categorical([30, None]),
            "paris": pd.DatetimeIndex(["1970-01-02 01:00", None], tz="Europe/Paris"),
            "naive": pd.DatetimeIndex(["1969-12-31", None]).as_unit("s"),
            "count": pd.array([2**53 + 1, None], "Int64"),
        }
    )
    found = read_frame(frame)
    assert found.rows[0] == {
        "month": 31 * DAY,
        "band.left": 0.5,
        "band.right": 2,
        "wait": 61.5,
        "kind": b"cat",
        "grade": 30,
        "paris": DAY,
        "naive": -DAY,
        "count": 2**53 + 1,
    }
    assert (found.rows[1], found.types["month"], found.types["grade"]) == ({}, "date", "int")


@pytest.mark.parametrize("read_frame", ["frame", "frame with objects"], indirect=True)
def test_the_bands_of_cut_keep_both_bounds(read_frame):
    found = read_frame(pd.DataFrame({"band": pd.cut([7, 30], [0, 18, 65])}))
    assert found.rows == [{"band.left": 0, "band.right": 18}, {"band.left": 18, "band.right": 65}]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_period_is_its_start_also_without_pandas(read, tmp_path):
    frequencies = ["Y", "Y-MAR", "Q", "Q-NOV", "M", "2M", "W", "W-WED", "B", "D", "h", "min", "us"]
    moments = pd.DatetimeIndex(["1931-05-07 03:04:05", "1970-01-01", "2024-12-31"])
    frame = pd.DataFrame({each: moments.to_period(each) for each in frequencies})
    found = read(frame.to_parquet(), "t.parquet")
    for name in frequencies:
        starts = frame[name].dt.start_time.dt.as_unit("ms").astype("int64").tolist()
        assert [row[name] for row in found.rows] == starts, name
    script = (
        "import pyarrow.parquet as pq; from shardwright.sources.pandas_columns import *;"
        "[batch] = pq.ParquetFile('t.parquet').iter_batches();"
        "print(PandasColumns(batch.schema, int, print)(batch, 1)['Q-NOV'][2])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == "2024-12-01 00:00:00"


@pytest.mark.parametrize("read_frame", ["frame"], indirect=True)
def test_sparse_columns_and_an_index_that_is_also_a_column(read_frame):
    frame = pd.DataFrame({"k": [0.5, None], "s": pd.arrays.SparseArray([0, 3])})
    assert read_frame(frame.set_index("k", drop=False)).rows == [{"k": 0.5, "s": 0}, {"s": 3}]


def test_numpys_dates_and_durations_in_dicts(read, tmp_path):
    days = np.array(["1970-01-02"], "datetime64[ns]")
    row = {"day": days[0], "days": days, "wait": np.timedelta64(1_500_000_000, "ns"), "no": pd.NA}
    with open(memory.save([row], Storage().folder(tmp_path)), "rb") as file:
        assert read(file.read(), "t.jsonl").rows == [{"day": DAY, "days": [DAY], "wait": 1.5}]
    with pytest.raises(ShardwrightError, match="row 2 of the input, column b: "):
        memory.save([{}, {"a": 1, "b": {1, 2}}], Storage().folder(tmp_path))
