"""Shows what the number of files costs: in time, in memory, and in the wait for progress."""

import shutil

from benchmarks import class_folders
from benchmarks.bench import Bench
from benchmarks.measure import Measurement, print_table

_FILES = 1_300_000


def _first_progress(row: Measurement) -> str:
    """Quotes the line, so that a warning cannot pass for progress."""
    if row.first_line is None:
        return "none"
    seconds, line = row.first_line
    return f"{seconds:.1f} s: `{line}`"


def run(bench: Bench) -> None:
    given = class_folders.tiny(bench.folder / "tiny", bench.scaled(_FILES))
    rows = [bench.ours("Shardwright", given), bench.ours("`--shuffle`", given, "--shuffle")]
    title = f"{given.records:,} tiny pictures in class folders, {given.size}"
    print_table(title, rows, more={"first progress": _first_progress})
    shutil.rmtree(given.path)
