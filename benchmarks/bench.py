"""What the suites of one run share: inputs that are drawn once, and builds that are timed once."""

import dataclasses
import functools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import Input
from benchmarks.measure import SHARDWRIGHT, Measurement, bytes_at, measure, module
from shardwright.dataset import manifest
from shardwright.storage import Storage
from shardwright.tools import verification

# About 1 GB.
PRODUCTS = 100_000
ROWS = 5_000_000
ARRANGED = ("--split", "train=90,val=10", "--shuffle", "--dedupe")


class Bench:
    def __init__(self, folder: Path, scale: float) -> None:
        self.folder, self.scale, self.output = folder, scale, folder / "out"
        self._measured: dict[tuple[str, ...], Measurement] = {}

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @functools.cached_property
    def dump(self) -> Input:
        return inputs.dump(self.folder / "dump.bson", self.scaled(PRODUCTS))

    @functools.cached_property
    def table(self) -> Input:
        return inputs.table(self.folder / "table.csv", self.scaled(ROWS))

    def ours(self, name: str, given: Input, *flags: str) -> Measurement:
        job = ["table", "--target", "label"] if given.path.suffix == ".csv" else ["images"]
        command = [SHARDWRIGHT, *job, str(given.path), "-o", str(self.output), *flags]
        return self.build(name, command, given)

    def script(self, name: str, script: str, given: Input, *more: str) -> Measurement:
        """``script`` is a module below ``benchmarks`` that takes an input and an output folder."""
        return self.build(name, module(script, given.path, self.output, *more), given)

    def build(
        self,
        name: str,
        command: Sequence[str],
        given: Input,
        count: Callable[[Path], int] | None = None,
    ) -> Measurement:
        """Times a command, checks that it accounted for every record, and deletes its output.

        ``count`` gives the number of records in an output that is not made of TFRecord files.
        """
        if (key := tuple(command)) not in self._measured:
            measured = measure(name, command, given.records)
            if (written := (count or _count)(self.output)) != given.records:
                raise SystemExit(f"{name} wrote {written:,} records of {given.records:,}")
            self._measured[key] = dataclasses.replace(measured, output_bytes=bytes_at(self.output))
            shutil.rmtree(self.output)
        return dataclasses.replace(self._measured[key], name=name)


def _count(output: Path) -> int:
    verdict = verification.verify(str(output))
    if verdict.problems:
        raise SystemExit("\n".join(verdict.problems))
    if not (output / manifest.NAME).exists():
        return verdict.records
    statistics = manifest.read(Storage().folder(output)).statistics
    return verdict.records + statistics.get("duplicates", 0)
