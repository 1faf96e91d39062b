"""A worker that dies or stalls, with real processes."""

import json

import pytest

from pipelines.dead_workers import DeadWorkerError, Deaths
from shardwright import ShardwrightError
from shardwright.core.activity import Place
from tests.helpers import cli, rows
from tests.pipelines.test_images import expected_rows

STEPS = """
import os, pathlib, re, signal, time

def once(name):
    return not pathlib.Path(name).exists() and not pathlib.Path(name).touch()

def unlucky(row):
    if row["product_id"] == 35 and once("worker"):
        while not list(pathlib.Path("out").rglob("chunk-0.stored")):
            time.sleep(0.01)
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)
    return row

def kills_the_engine(row):
    if row["product_id"] == 35 and once("engine"):
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    return row

def crashes(row):
    if row["product_id"] == 17:
        os.kill(os.getpid(), signal.SIGSEGV)
    return row

def stalls(batch):
    if 1234 in batch["n"].to_pylist():
        re.match("(a+)+$", "a" * 99 + "b")
    return batch

def slow(row):
    time.sleep(0.025)
    return row
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "steps.py").write_text(STEPS)
    return lambda *arguments: cli(*arguments, "-o", "out", "--json", cwd=tmp_path)


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("unlucky", ["A worker was killed by SIGKILL at ", "Resuming: 50% of the input"]),
        ("kills_the_engine", ["The process that runs the pipeline was killed by SIGKILL. "]),
    ],
)
def test_the_build_goes_on(tmp_path, dump, run, step, said):
    result = run("images", dump, "--workers=2", "--fresh", f"--map=steps.py:{step}")
    assert all(line in result.stderr for line in said), result.stderr
    assert rows(tmp_path / "out") == expected_rows(dump)
    assert not (tmp_path / "out" / ".shardwright").exists()


def test_a_record_that_always_kills_is_named_and_can_be_left_out(tmp_path, dump, run):
    command = "images", dump, "--workers=1", "--map=steps.py:crashes"
    result = run(*command)
    assert result.returncode == 1 and not (tmp_path / "out").exists()
    error = result.stderr.splitlines()[-1]
    assert error.startswith(f"shardwright: error: {dump}: offset ")
    assert (
        " (_id 17): a worker was killed by SIGSEGV on this record, in each of 3 attempts" in error
    )
    (tmp_path / "bad.txt").write_text("17\n")
    assert json.loads(run(*command, "--exclude=bad.txt").stdout)["records"] == 58


def test_a_record_that_always_stalls_is_named(tmp_path, run):
    (tmp_path / "a.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(1000, 1400)))
    result = run(
        "table",
        "a.csv",
        "--id=n",
        "--workers=2",
        "--map-batches=steps.py:stalls",
        "--stall-timeout=1",
    )
    assert result.returncode == 1
    assert "a.csv: row 236 (n 1234): a worker stalled for 1 s on this record" in result.stderr


def test_a_slow_function_that_gets_on_is_no_stall(dump, run):
    result = run("images", dump, "--map=steps.py:slow", "--stall-timeout=1")
    assert (result.returncode, result.stderr) == (0, "")


def test_deaths_at_random_places_end_a_build_only_if_it_gets_no_further():
    deaths = Deaths()

    def die(number, stored):
        deaths.add(DeadWorkerError("a worker died", Place("a", "row", number, number)), stored)

    for number in range(20):
        die(number, stored=1 + number // 7)
    die(20, stored=3)
    with pytest.raises(ShardwrightError, match=r"8 attempts got no further.* at a: row 21\."):
        die(21, stored=3)
