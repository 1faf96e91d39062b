"""Builds inside this process, with a clock around all the work on statistics.

They cannot be switched off, and two runs on a shared host differ by more than they cost.
"""

import contextlib
import shutil
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from benchmarks import inputs
from benchmarks.bench import ROWS, Bench
from benchmarks.inputs import Input
from shardwright.dataset import results
from shardwright.dataset.statistics.collector import Collector
from shardwright.dataset.statistics.summary import Summary
from transforms import ExtractImages, Read, WriteDataset

_CLOCKED = [
    (Collector, "add"),
    (Collector, "close"),
    (Summary, "add"),
    (Summary, "to_bytes"),
    (results, "summary"),
]
_SPLIT = "train=80,val=10,test=10"


def run(bench: Bench) -> None:
    mixed = inputs.mixed_table(bench.folder / "mixed.csv", bench.scaled(ROWS))
    builds: dict[str, tuple[Input, dict[str, Any]]] = {
        "Ten floats and a label": (bench.table, {"target": "label"}),
        "Texts and numbers, in three splits": (mixed, {"target": "label", "split": _SPLIT}),
        "The same with `--dedupe`": (mixed, {"target": "label", "split": _SPLIT, "dedupe": True}),
        "Pictures": (bench.dump, {}),
    }
    print("\n| | CPU without statistics | statistics add |\n|---|--:|--:|")
    for name, (given, options) in builds.items():
        rest, statistics = _seconds(given, str(bench.output), options)
        print(f"| {name} | {rest:.1f} s | {statistics / rest:.1%} |", flush=True)
        shutil.rmtree(bench.output)


def _seconds(given: Input, output: str, options: dict[str, Any]) -> tuple[float, float]:
    """The CPU time of all else, and that of statistics."""
    spent: list[float] = []

    def clocked(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.thread_time()
            result = function(*arguments)
            spent.append(time.thread_time() - started)
            return result

        return call

    with contextlib.ExitStack() as patches:
        for owner, name in _CLOCKED:
            patches.enter_context(mock.patch.object(owner, name, clocked(getattr(owner, name))))
        started = time.process_time()
        with beam.Pipeline("FnApiRunner", PipelineOptions([])) as pipeline:
            is_table = given.path.suffix == ".csv"
            rows = pipeline | Read(str(given.path), typed=is_table)
            rows = rows if is_table else rows | ExtractImages()
            _ = rows | WriteDataset(output, **options)
        return time.process_time() - started - sum(spent), sum(spent)
