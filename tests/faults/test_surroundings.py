"""A full disk, an unreadable input, and a store that drops connections. These need Linux."""

import contextlib
import json
import random
import socket
import struct
import subprocess

import pytest

from shardwright.tools import verification
from tests.helpers import COMMAND, cli, snapshot
from tests.servers import Meter, serving

pytestmark = pytest.mark.faults

# Fills a small disk that only these processes see, then enlarges it and builds again.
FULL_DISK = """
mount -t tmpfs -o size=$SIZE none disk
"$@" 2> error; echo $?; find disk -mindepth 1 | wc -l
mount -o remount,size=200m disk
"$@" --json
"""


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    cli("sample", folder / "a.bson", "--products", 3000, check=True)
    built = json.loads(cli("images", folder / "a.bson", "-o", folder / "out", "--json").stdout)
    return folder / "a.bson", built["fingerprint"]


@pytest.mark.parametrize(
    ("size", "flags"),
    [
        ("4k", ["-o", "disk/out"]),
        ("10m", ["-o", "disk/out"]),
        ("10m", ["-o", "disk/out", "--shuffle"]),
        ("45m", ["-o", "disk/out", "--shuffle", "--dedupe"]),
        ("10m", ["-o", "out", "--shuffle", "--temp-dir", "disk"]),
    ],
)
def test_a_full_disk(tmp_path, sample, size, flags):
    (tmp_path / "disk").mkdir()
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-c", FULL_DISK.replace("$SIZE", size)]
    command = [*shell, "-", COMMAND, "images", sample[0], "--workers=2", *flags]
    said = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120)
    code, left, built = said.split("\n", 2)
    assert (code, left, json.loads(built)["fingerprint"]) == ("1", "0", sample[1])
    [error] = (tmp_path / "error").read_text().splitlines()
    assert error.startswith("shardwright: error: the disk is full")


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


class Dropper(Meter):
    """Stands in front of a server, and now and then resets a connection in mid-stream."""

    def __init__(self, port, chance, seed):
        super().__init__(port)
        self.chance, self.random, self.dropped = chance, random.Random(seed), 0

    def pump(self, source, target, counts):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if self.random.random() < self.chance:
                    self.dropped += 1
                    target.sendall(data[: len(data) // 2])
                    for end in source, target:
                        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                        end.shutdown(socket.SHUT_RDWR)
                    return
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("chance", [0.003, 0.02])
def test_a_store_that_drops_connections(s3, sample, monkeypatch, chance, seed, record_property):
    s3.put("a.bson", sample[0].read_bytes())
    command = "images", f"{s3.url}/a.bson", "-o", f"{s3.url}/out", "--workers=2", "--shard-size=4MB"
    with serving(Dropper(s3.meter.port, chance, seed)) as dropper, monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{dropper.server_address[1]}")
        result = cli(*command)
    record_property("exit", f"{result.returncode} after {dropper.dropped} drops")
    assert dropper.dropped and "Traceback" not in result.stderr
    if "out/manifest.json" not in s3.names():
        assert result.returncode == 1 and cli(*command).returncode == 0
    verdict = verification.verify(f"{s3.url}/out")
    assert (verdict.problems, verdict.fingerprint) == ([], sample[1])
