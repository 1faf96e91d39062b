"""Each night that reuses chunks must give the version of the full build that follows it."""

import random
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

import bson

from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.measure import SHARDWRIGHT, Measurement, measure, print_table
from shardwright.dataset import manifest, versions
from shardwright.storage import Storage

_PRODUCTS = 500_000
_EDITS, _DELETIONS = 24, 12
# So that there are rejects, whose offsets move.
_PRODUCTS_A_REJECT = 2000
_RECIPE = """
pipeline = "images"
inputs = ["products.bson"]
output = "root"
split = "train=95,val=5"
reuse = "chunks"
"""


def run(bench: Bench) -> None:
    (folder := bench.folder / "chunks").mkdir()
    (folder / "recipe.toml").write_text(_RECIPE)
    dump, root, count = folder / "products.bson", folder / "root", bench.scaled(_PRODUCTS)
    inputs.dump(dump, count)
    _rewrite(dump, broken=range(0, count, _PRODUCTS_A_REJECT))
    title, chance, added = f"One dump of {inputs.Input(dump, 0).size}", random.Random(0), {}

    def night(name: str, *flags: str) -> Measurement:
        before = _disk(root)
        measured = measure(name, [SHARDWRIGHT, "rebuild", str(folder / "recipe.toml"), *flags])
        added[name] = _disk(root) - before
        return measured

    rows = [first := night("the first night")]
    chosen = chance.sample(range(count), _EDITS + _DELETIONS)
    _rewrite(dump, edited=chosen[:_EDITS], deleted=chosen[_EDITS:])
    with dump.open("ab") as file:
        file.write(inputs.dump(folder / "new.bson", count // 100 + 1, seed=1).path.read_bytes())
    rows.append(night(f"1% appended, {_EDITS} edited and {_DELETIONS} deleted"))
    rows.append(night("the same dump, with `--full`", "--full"))
    reused, full = versions.read(Storage().folder(root)).versions[-2:]
    if _facts(root, reused.name) != _facts(root, full.name):
        raise SystemExit("reuse gave another version than the full build")
    _rewrite(dump, edited=range(0, count, 100))
    rows.append(night("every hundredth product edited"))
    share = {"disk added": lambda row: f"{added[row.name] / added[first.name]:.0%}"}
    print_table(title, rows, ours=first, more=share)
    shutil.rmtree(folder)


def _rewrite(
    dump: Path,
    edited: Collection[int] = (),
    deleted: Collection[int] = (),
    broken: Collection[int] = (),
) -> None:
    """As a new ``mongodump`` would. Products are named by their numbers in the file."""
    with dump.open("rb") as old, (new := dump.with_suffix(".part")).open("wb") as file:
        for number, product in enumerate(bson.decode_file_iter(old)):
            if number in edited:
                product |= {"category_id": product["category_id"] + 1, "note": "moved"}
            if number in broken:
                product["imgs"][0]["picture"] = b"no picture"
            if number not in deleted:
                file.write(bson.encode(product))
    new.replace(dump)


def _disk(root: Path) -> int:
    """A file with several links counts once."""
    files = (path.stat() for path in root.rglob("*") if path.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values())


def _facts(root: Path, version: str) -> list[Any]:
    folder = root / versions.VERSIONS / version
    dataset = manifest.read(Storage().folder(folder))
    files = ((folder / name).read_bytes() for name in (manifest.REJECTS, manifest.STATISTICS))
    return [dataset.fingerprint, dataset.classes, dataset.statistics, dataset.features, *files]
