import datetime
import pickle
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.steps.mapping.user_code import UserFunction
from tests.user_steps.tables import encoded
from transforms import FlatMapRows, MapBatches

TABLE = "_id,age\n1,\n2,2.5\n3,3\n4,4\n5,5\n"


@pytest.fixture
def mapped(save, select):
    return lambda transform: select(save("t.csv", TABLE), [transform.step])


def test_a_function_gives_a_dict_a_list_or_none(save, mapped):
    code = """
def halve(n):
    return 1 / (n - 4)

def clean(row):
    halve(row["_id"])
    row["age"] = row["age"] or 0
    return {1: row, 2: [row, row | {"age": 9}], 3: None, 5: True}[row["_id"]]
"""
    found = mapped(FlatMapRows(save("steps.py", code) + ":clean"))
    assert list(map(repr, found.column("age"))) == ["0.0", "2.5", "9.0"]
    assert (found.keys, found.counts["filtered: --map"]) == (["1", "2", "2"], 1)
    assert found.rejects == [
        "steps.py, line 3: ZeroDivisionError: division by zero, in: return 1 / (n - 4)",
        "--map gave a bool, and not a dict, a list of dicts or None",
    ]


def test_a_generator_may_fill_one_dict_again(mapped):
    def twice(row):
        for number in range(row["_id"] % 3):
            row["copy"] = number
            yield row

    found = mapped(FlatMapRows(twice))
    assert (found.column("copy"), found.keys) == ([0, 0, 1, 0, 0, 1], list("122455"))
    assert found.counts["filtered: FlatMapRows"] == 1


@pytest.mark.parametrize("format", ["parquet", "bson"])
def test_every_type_comes_back_from_a_batch(save, select, format):
    row = {"i": 1, "f": 0.5, "b": True, "d": datetime.datetime(2024, 1, 2), "t": "é", "l": ["a"]}
    path = save(f"t.{format}", encoded([row, dict.fromkeys(row), row | {"l": []}], format))
    seen = []
    same = MapBatches(lambda batch: seen.append(batch) or batch)
    assert select(path, [same.step]).rows == select(path).rows
    assert seen[0].drop_columns("_row").to_pylist() == select(path).rows


def test_a_batch_may_lose_gain_and_reorder_rows(mapped):
    found = mapped(MapBatches(lambda batch: batch.take([4, 1, 4, 0])))
    assert (found.column("_id"), found.keys) == ([1, 2, 5, 5], list("1255"))
    assert found.counts["filtered: MapBatches"] == 2
    found = mapped(MapBatches(lambda batch: batch.to_pandas().query("age > 3").assign(new="x")))
    assert found.rows == [{"_id": n, "age": n, "new": "x"} for n in (4, 5)]
    found = mapped(MapBatches(lambda batch: {"twice": pc.multiply(batch["_id"], 2)}))
    assert (found.column("twice"), found.keys) == ([2, 4, 6, 8, 10], list("12345"))


def test_whole_numbers_with_a_gap_come_back_from_pandas(save, select):
    through_pandas = MapBatches(lambda batch: batch.to_pandas()).step
    found = select(save("t.csv", f"n,x\n{2**53 + 1},a\n,b\n"), [through_pandas])
    assert found.rows == [{"n": 2**53 + 1, "x": "a"}, {"n": None, "x": "b"}]


def test_only_the_rows_on_which_a_batch_fails_are_rejects(mapped):
    def invert(batch):
        large = pc.if_else(pc.equal(batch["_id"], 5), 1e300, 1.0)
        return {"q": pc.divide(12, pc.subtract(batch["_id"], 2)), "large": large}

    found = mapped(MapBatches(invert))
    assert (found.column("q"), found.keys) == ([-12, 12, 6], list("134"))
    assert "test_map.py, line" in found.rejects[0] and "divide by zero" in found.rejects[0]
    assert found.rejects[1] == "large: 1e+300 is not a float32"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda batch: batch["Age"], "fails on any batch: test_map.py, line .*KeyError"),
        (lambda batch: batch.select(["age"])[1:], "must keep the column _row"),
        (lambda batch: None, "gave a NoneType"),
        (lambda batch: batch.append_column("age", pa.nulls(len(batch))), "two columns named age"),
    ],
)
def test_a_function_that_is_wrong_for_any_batch(mapped, function, message):
    with pytest.raises(ShardwrightError, match=message):
        mapped(MapBatches(function))


@pytest.mark.parametrize("given", ["jobs/shop/transforms.py:f", "jobs.shop.steps:f"])
def test_the_code_travels_and_its_hash_covers_what_it_imports(save, tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    digests = set()
    for rate in 2, 3:
        save("jobs/shop/transforms.py", "def f(n):\n    import rates\n    return n * rates.RATE")
        save("jobs/shop/steps.py", "from .rates import RATE\ndef f(n):\n    return n * RATE")
        save("jobs/shop/rates.py", f"RATE = {rate}")
        code = UserFunction.of(given)
        shutil.rmtree("jobs")
        assert pickle.loads(pickle.dumps(code)).function(10) == 10 * rate
        digests.add(code.digest)
    assert len(digests) == 2


def test_an_installed_module_is_named_and_not_sent():
    code = UserFunction.of("json:loads")
    assert (code.modules, code.function("[1]")) == ({}, [1])


@pytest.mark.parametrize(
    ("code", "given", "message"),
    [
        ("", "other.py:f", "No such file"),
        ("", "no.such:f", "there is no module no.such"),
        ("def f(:", "steps.py:f", r"SyntaxError.*steps.py, line 1"),
        ("\nimport nonesuch", "steps.py:f", "cannot be imported: steps.py, line 2: ModuleNotFound"),
        ("def clean(row): ...", "steps.py:claen", "Did you mean clean"),
        ("#" * 1_000_001, "steps.py:f", "limit of 1 MB"),
    ],
    ids=range(6),
)
def test_code_that_cannot_run_starts_no_job(save, tmp_path, monkeypatch, code, given, message):
    monkeypatch.chdir(tmp_path)
    save("steps.py", code)
    with pytest.raises(UsageError, match=message):
        FlatMapRows(given)
