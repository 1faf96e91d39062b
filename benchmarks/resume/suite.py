"""The kill comes after 80% of the unbroken build's time. The result must have its fingerprint."""

import os
import shutil
import signal
import subprocess
import time

from benchmarks import inputs
from benchmarks.bench import PRODUCTS, ROWS, Bench
from benchmarks.measure import SHARDWRIGHT, Measurement, measure, print_table
from shardwright.dataset import manifest
from shardwright.storage import Storage

_SHARE = 0.8
# Against the inputs of the main suites, which hold only a few chunks for each worker.
_SCALE = 5


def run(bench: Bench) -> None:
    dump = inputs.dump(bench.folder / "resume.bson", bench.scaled(_SCALE * PRODUCTS))
    _compare(bench, f"Pictures, {dump.size}", "images", str(dump.path))
    _compare(bench, f"Pictures, {dump.size}, shuffled", "images", str(dump.path), "--shuffle")
    dump.path.unlink()
    table = inputs.table(bench.folder / "resume.csv", bench.scaled(_SCALE * ROWS))
    _compare(bench, f"A table, {table.size}", "table", str(table.path))
    table.path.unlink()


def _compare(bench: Bench, title: str, *arguments: str) -> None:
    command = [SHARDWRIGHT, *arguments, "-o", str(bench.output)]
    unbroken, started = measure("unbroken", command), time.monotonic()
    (output := Storage().folder(bench.output)).sync([*output.list(), ""])
    synced = Measurement("a sync of its files, as a night makes", time.monotonic() - started, 0, 0)
    expected = _take_fingerprint(bench)
    os.sync()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as killed:
        time.sleep(unbroken.seconds * _SHARE)
        os.killpg(killed.pid, signal.SIGKILL)
    resumed = measure(f"after a kill at {_SHARE:.0%}", command)
    if _take_fingerprint(bench) != expected:
        raise SystemExit("the resumed build gave another dataset")
    print_table(title, [unbroken, resumed, synced], ours=unbroken)


def _take_fingerprint(bench: Bench) -> str:
    fingerprint = manifest.read(Storage().folder(bench.output)).fingerprint
    shutil.rmtree(bench.output)
    return fingerprint
