"""An input that may not be read. This needs Linux."""

import subprocess

import pytest

from tests.helpers import COMMAND, snapshot

pytestmark = pytest.mark.faults


@pytest.mark.parametrize("job", ["images", "table"])
@pytest.mark.parametrize("locked", ["dumps/deeper/b.bson", "dumps/deeper"])
def test_an_unreadable_input(tmp_path, dump, job, locked):
    (tmp_path / "dumps" / "deeper").mkdir(parents=True)
    for name in "a.bson", "deeper/b.bson":
        (tmp_path / "dumps" / name).write_bytes(dump.read_bytes())
    # In a user namespace of its own, even root may not read what the mode forbids.
    command = [
        "unshare",
        "--user",
        COMMAND,
        job,
        "dumps",
        "-o",
        "out",
        "--workers=2",
        "--overwrite",
    ]
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 120}
    subprocess.run(command, check=True, **options)
    before = snapshot(tmp_path / "out")
    (tmp_path / locked).chmod(0)
    result = subprocess.run(command, **options)
    (tmp_path / locked).chmod(0o700)
    [error] = result.stderr.splitlines()
    assert result.returncode == 1 and error.endswith(f"{locked}: Permission denied")
    assert snapshot(tmp_path / "out") == before
    subprocess.run(command, check=True, **options)
