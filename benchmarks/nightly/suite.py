"""The night with one new file must give the fingerprint of the full build that follows it."""

import shutil

from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.measure import SHARDWRIGHT, measure, print_table
from shardwright.dataset import versions
from shardwright.storage import Storage

_FILES = 50
_PRODUCTS_A_FILE = 10_000
_RECIPE = 'pipeline = "images"\ninputs = ["*.bson"]\noutput = "root"\nsplit = "train=95,val=5"\n'


def run(bench: Bench) -> None:
    (folder := bench.folder / "nightly").mkdir()
    (folder / "recipe.toml").write_text(_RECIPE)
    command = [SHARDWRIGHT, "rebuild", str(folder / "recipe.toml")]

    def add(number: int) -> None:
        inputs.dump(folder / f"{number:02d}.bson", bench.scaled(_PRODUCTS_A_FILE), seed=number)

    for number in range(_FILES):
        add(number)
    title = f"{_FILES} files, {inputs.Input(folder, 0).size}"
    rows = [measure("the first night", command)]
    add(_FILES)
    rows += [
        measure("one new file", command),
        measure("nothing new", command),
        measure("the same files again, with `--full`", [*command, "--full"]),
    ]
    _, reused, full = versions.read(Storage().folder(folder / "root")).versions
    if reused.fingerprint != full.fingerprint:
        raise SystemExit("reuse gave another dataset than the full build")
    print_table(title, rows, ours=rows[-1])
    shutil.rmtree(folder)
