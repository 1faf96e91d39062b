"""An output of the first release takes its next night, and both releases move its pointer."""

import shutil
import subprocess
import sys

import pytest

import shardwright
from pipelines.cli import main
from tests.compatibility.released import HERE, STORED

SCRIPT = """
import os, shardwright
from pipelines.cli import main
assert shardwright.__file__.startswith(os.getcwd())
assert not main(["verify", "../orders"]) and not main(["rollback", "../orders"])
"""


@pytest.fixture
def output(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "tables" / "wednesday.csv").write_text("id,price,kind\n8,3,ant\n")
    return tmp_path / "orders"


def ids(output):
    assert main(["verify", str(output)]) == 0
    return [row["id"] for row in shardwright.records(output)]


def test_back_to_each_old_version_and_forward_again(output, rebuild):
    recipe, old = (STORED / "orders.toml").read_text(), sorted((output / "versions").iterdir())
    before, classes = [ids(version) for version in old], shardwright.classes(output).values
    outcome = rebuild(recipe)
    assert (outcome.status, outcome.warnings) == ("published", [])
    assert shardwright.classes(output).values == [*classes, "ant"]
    for expected in reversed(before):
        assert main(["rollback", str(output)]) == 0
        assert ids(output) == expected

    # Such a manifest has no checksum, but it has a copy by now.
    manifest = old[0] / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"cat"', '"cut"'))
    assert "manifest.json is missing or damaged" in rebuild(recipe).warnings[0]
    assert '"cut"' not in manifest.read_text() and ids(output) == before[0]
    assert main(["rollback", str(output), "--release"]) == 0
    assert ids(output) == [*before[-1], 8]


def test_its_pointer_is_recovered_and_it_opens_ours(output, rebuild):
    command = ["git", "archive", "bff3489", "pipelines", "shardwright", "transforms"]
    archive = subprocess.run(command, cwd=HERE.parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the first release")
    (released := output.parent / "released").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=released, check=True)
    recipe, before = (STORED / "orders.toml").read_text(), ids(output)
    (output / "current.json").write_bytes(b"")
    assert "current.json is damaged" in rebuild(recipe).warnings[0]
    ran = subprocess.run([sys.executable, "-c", SCRIPT], cwd=released, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    outcome = rebuild(recipe)
    assert (outcome.status, outcome.warnings, ids(output)) == ("unchanged", [], before)
