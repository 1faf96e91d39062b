"""A command on one source, what its output holds before it, and what it gives without a fault."""

import contextlib
import hashlib
import json
import re
from typing import NamedTuple

import shardwright
from shardwright import ShardwrightError
from shardwright.dataset import manifest
from shardwright.loading.datasets import open_dataset
from shardwright.tools import verification
from tests.faults import inputs

TODAY = 2
FEWEST_CHUNKS = 6
# With two versions kept, the third night also removes one.
RETENTION = {"keep": 2, "keep_days": 0}


class Scenario(NamedTuple):
    is_nightly: bool = False
    earlier_days: tuple[int, ...] = ()
    """The days whose input has been built into the output before."""
    options: tuple[tuple[str, object], ...] = ()
    files: int | None = None
    """In place of the source's number."""
    in_bucket: bool = False


_SPLIT = ("split", "train=80,val=20")
_SHUFFLE = _SPLIT, ("shuffle", True), ("dedupe", True)
SCENARIOS = {
    "plain": Scenario(options=(_SPLIT,)),
    "shuffle": Scenario(options=_SHUFFLE),
    "temp_dir": Scenario(options=(*_SHUFFLE, ("temp_dir", "temp"))),
    "overwrite": Scenario(earlier_days=(1,), options=(("overwrite", True),)),
    "first_night": Scenario(is_nightly=True),
    "night": Scenario(is_nightly=True, earlier_days=(0, 1), options=(_SPLIT,)),
    "chunks": Scenario(True, (0, 1), (("reuse", "chunks"), ("shard_size", "20kB")), files=1),
    "bucket": Scenario(in_bucket=True),
    "bucket_night": Scenario(True, (1,), in_bucket=True),
}


class Content(NamedTuple):
    """What a dataset must have in common with one that was built without a fault."""

    fingerprint: str
    order: str
    """A hash of the records as they follow each other, which the fingerprint ignores."""
    classes: dict
    counts: dict
    rejects: list[str]


class Job:
    def __init__(self, launchers, place, source, scenario, mongo=None):
        self.place, self.scenario = place, SCENARIOS[scenario]
        self._launchers, self._source, self._mongo = launchers, inputs.SOURCES[source], mongo
        self.shell, self._day, self.old = launchers.shell, None, None
        files = self.scenario.files or self._source.files
        for day in (*self.scenario.earlier_days, TODAY) if not mongo else ():
            self._source.write_day(place.folder / f"day-{day}", day, files)
        for day in self.scenario.earlier_days:
            self.show(day)
            self.succeed()
            self.old = self.content()
        place.save("before")
        self.show(TODAY)
        self.operations = self.succeed().operations
        self.new = self.content()
        self._check_reference()

    def _check_reference(self):
        assert self.new and self.new != self.old
        assert self.new.rejects or self._source.suffix == ".arrow"
        chunks = open_dataset(self.place.output).manifest.units
        assert sum(bool(chunk.statistics.get("documents")) for chunk in chunks) >= FEWEST_CHUNKS
        assert any(each.startswith("worker") for each in self.operations), "no worker is watched"
        if self.scenario.is_nightly and self.old and not self.scenario.in_bucket:
            self.succeed("--full")
            assert self.content() == self.new

    def reset(self):
        self.show(TODAY)
        self.place.restore("before")

    def show(self, day):
        """Makes a day's products the input."""
        if day != self._day and self._mongo:
            self._mongo.db.products.delete_many({})
            self._mongo.db.products.insert_many(inputs.documents(inputs.products(day)))
        elif day != self._day:
            self.place.show(self.place.folder / f"day-{day}")
        self._day = day

    def run(self, *flags, workers=2, moment=None, strike=None):
        """Runs the command, and checks what holds however it ends."""
        arguments = [*self._command(workers), *flags, "--json"]
        run = self._launchers.run(
            arguments, self.place.folder, self.place.environment, moment, strike
        )
        print(f"shardwright {' '.join(arguments)}\n  exit {run.code}: {run.stderr}")
        assert "Traceback" not in run.stderr, run.stderr
        assert not run.left
        return run

    def succeed(self, *flags, workers=2):
        run = self.run(*flags, workers=workers)
        assert run.code == 0, run.stderr
        return run

    def _command(self, workers):
        source, place = self._source, self.place
        files = f"{place.input}/*{source.suffix}" if source.suffix else place.input
        given = self._mongo.url() if self._mongo else files
        options = {"output": place.output, "workers": workers, "shard_size": source.shard_size}
        options |= dict(source.options + self.scenario.options)
        if not self.scenario.is_nightly:
            flags = (
                f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
                for name, value in options.items()
            )
            return [source.pipeline, given, *flags, "--max-rejects=20%"]
        options |= {"pipeline": source.pipeline, "inputs": [given], **RETENTION}
        lines = [f"{name} = {json.dumps(value)}" for name, value in options.items()]
        recipe = "\n".join([*lines, "[gates]", 'max_rejects = "20%"'])
        (place.folder / "recipe.toml").write_text(recipe)
        return ["rebuild", "recipe.toml"]

    def content(self):
        """What the output opens as, which `verify` must find whole. None if it is absent."""
        try:
            dataset = open_dataset(self.place.output)
        except ShardwrightError as error:
            assert "holds no dataset" in str(error)
            return None
        verdict, found = verification.verify(self.place.output), dataset.manifest
        assert not verdict.problems
        order, rejects = hashlib.sha256(), []
        for split in sorted(found.splits):
            for part in dataset.share(split):
                order.update(b"".join(dataset.read(part)))
        with contextlib.suppress(FileNotFoundError), dataset.folder.open(manifest.REJECTS) as file:
            rejects = file.read().decode().splitlines()
        classes = dataset.classes.model_dump()
        return Content(verdict.fingerprint, order.hexdigest(), classes, found.statistics, rejects)

    def is_whole(self):
        try:
            return not verification.verify(self.place.output).problems
        except ShardwrightError:
            return False

    def staged(self):
        """What runs have left in ``.shardwright``. A nightly output keeps some files there."""
        kept = r"\.shardwright/[^/]*" if self.scenario.is_nightly else ""
        names = (name for name in self.place.names() if ".shardwright/" in name)
        return [name for name in names if not re.fullmatch(kept, name)]

    def check_finished(self):
        """The output is the reference, with nothing beside it, and loads for training."""
        assert self.content() == self.new
        assert not self.staged()
        assert not list(self.place.folder.glob("temp/shardwright*"))
        dataset, names = open_dataset(self.place.output), self.place.names()
        if self.scenario.is_nightly:
            versions = {name.split("/")[1] for name in names if re.match("versions/.", name)}
            assert len(versions) <= RETENTION["keep"]
        else:
            assert set(names) == dataset.manifest.files | {manifest.NAME}
        self.check_loads()

    def check_loads(self):
        dataset = open_dataset(self.place.output)
        size = (8, 8) if dataset.manifest.picture else None
        batches = shardwright.load(
            self.place.output, "train", supervised=True, size=size, batch_size=4
        )
        _, labels = next(iter(batches))
        assert len(labels["boxes"] if dataset.manifest.boxes else labels) == 4
