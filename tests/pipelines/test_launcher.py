"""A user's pipeline under the launcher."""

import errno
import json
import subprocess
import sys
from unittest import mock

import apache_beam as beam
import pytest

from pipelines import launcher
from shardwright import ShardwrightError
from shardwright.core.errors import LockedError
from shardwright.storage import disk
from tests.helpers import product, rows, write_dump
from tests.pipelines.test_images import expected_rows
from tests.sources.test_bson import NESTED
from transforms import ExtractImages, MapRows, Read, WriteDataset

SCRIPT = """
import sys
import apache_beam as beam
import mine
from pipelines import launcher
from shardwright import ShardwrightError
from transforms import ExtractImages, FilterRows, MapRows, Read, WriteDataset

def plain(batch):
    assert "fail" not in sys.argv, "a plain step failed"
    print("a batch")
    return batch

if "spawn" in sys.argv:
    sys.platform = "darwin"
steps = FilterRows(lambda row: row["_id"] < 3) | ExtractImages() | MapRows(mine.noted)
try:
    transform = Read("dump.bson", typed=False) | steps | beam.Map(plain) | WriteDataset("out")
    print(launcher.run(transform, workers=int(sys.argv[1])).model_dump_json())
except ShardwrightError as error:
    sys.exit(str(error))
"""


def run_script(folder, *arguments):
    (folder / "build.py").write_text(SCRIPT)
    (folder / "mine.py").write_text("def noted(row):\n print(row['product_id'])\n return row")
    command = [sys.executable, "build.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("arguments", [["1"], ["2"], ["2", "spawn"]], ids=" ".join)
def test_real_workers_run_a_scripts_steps_and_show_what_they_print(tmp_path, dump, arguments):
    result = run_script(tmp_path, *arguments)
    assert json.loads(result.stdout)["records"] == 4, result.stderr
    assert sorted(result.stderr.replace("a batch\n", "").split()) == ["0", "1", "1", "2"]
    assert "a batch" in result.stderr
    assert rows(tmp_path / "out") == expected_rows(dump)[:4]


@pytest.mark.parametrize("workers", "12")
def test_an_error_in_a_plain_step_is_one_line(tmp_path, dump, workers):
    result = run_script(tmp_path, workers, "fail")
    [line] = (line for line in result.stderr.splitlines() if not line.isdecimal())
    assert line.startswith("the job failed: AssertionError: a plain step failed. ")
    assert not (tmp_path / "out").exists()


def test_a_wrong_guess_is_read_again(tmp_path, runner):
    documents = [product(0), product(1, backup=NESTED[1]["backup"] * 30), product(2)]
    dump, runner.workers = write_dump(tmp_path / "a.bson", documents), 2
    steps = beam.Map(lambda batch: batch) | ExtractImages() | MapRows(dict)
    dataset = launcher.run(Read(dump, typed=False) | steps | WriteDataset(tmp_path / "out"))
    assert (dataset.pipeline, dataset.options["exact_split"]) == ("custom", True)
    assert rows(tmp_path / "out") == expected_rows(dump)


def test_the_output_is_locked(tmp_path, dump):
    with disk.locked(str(tmp_path / "out")), pytest.raises(LockedError):
        launcher.run(Read(dump) | WriteDataset(tmp_path / "out"))


@pytest.mark.parametrize(
    ("error", "message"),
    [(OSError(errno.ENOSPC, "No space"), "the disk is full"), (KeyError("a"), "the job failed")],
)
def test_the_launchers_own_errors_are_one_line(tmp_path, dump, monkeypatch, error, message):
    monkeypatch.setattr(disk.LocalFolder, "move", mock.Mock(side_effect=error))
    with pytest.raises(ShardwrightError, match=message):
        launcher.run(Read(dump) | WriteDataset(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_an_output_that_cannot_be_made_is_one_line(dump):
    with pytest.raises(ShardwrightError, match="Not a directory"):
        launcher.run(Read(dump) | WriteDataset(dump / "out"))


def test_dicts_are_written_by_real_workers(tmp_path):
    numbers = beam.Create([{"n": n} for n in range(500)])
    dataset = launcher.run(numbers | WriteDataset(tmp_path / "out", shuffle=True), workers=2)
    assert sorted(row["n"] for row in rows(tmp_path / "out", "")) == list(range(500))
    assert (dataset.inputs, dataset.statistics["documents"]) == ([], 500)


def test_a_pipeline_that_writes_no_dataset_is_refused(dump):
    with pytest.raises(ShardwrightError, match="must have one WriteDataset"):
        launcher.run(Read(dump))
