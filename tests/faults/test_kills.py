"""A hundred seeded SIGKILLs. ``FAULT_SEED`` gives another hundred."""

import contextlib
import dataclasses
import json
import os
import random
import shutil
import subprocess
import time

import psutil
import pytest

from shardwright import ShardwrightError
from shardwright.loading.datasets import open_dataset
from shardwright.tools import verification
from tests.helpers import COMMAND, cli
from tests.nightly.damage import kept_beside_versions
from tests.pipelines.test_local import all_end, kill_all

pytestmark = pytest.mark.faults

KILLS_A_SCENARIO = 25
RECIPE = 'pipeline = "images"\ninputs = ["*.bson"]\noutput = "out"\nworkers = 2\nkeep = 1\n'
BUILD = "images", "a.bson", "b.bson", "-o", "out", "--workers=2", "--shard-size=2MB"
# The command, and the one that makes what is there before it.
SCENARIOS = {
    "images": (BUILD, None),
    "shuffle": ((*BUILD, "--shuffle", "--dedupe", "--split=a=80,b=20"), None),
    "overwrite": ((*BUILD, "--overwrite"), ("images", "a.bson", "-o", "out")),
    "rebuild": (("rebuild", "recipe.toml"), ("rebuild", "recipe.toml", "--input=a.bson")),
}


@dataclasses.dataclass
class Scenario:
    name: str
    folder: object
    command: tuple
    old: str | None = None
    new: str | None = None
    seconds: float = 0
    """From the start of the workers to the end of an undisturbed run."""

    def reset(self):
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        if self.old:
            shutil.copytree(self.folder / "before", self.folder / "out")

    def build(self, command):
        result = cli(*command, "--json", cwd=self.folder)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["fingerprint"]

    @contextlib.contextmanager
    def started(self):
        """The launcher, the engine and the workers, as soon as there are any."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with psutil.Popen([COMMAND, *self.command], cwd=self.folder, **quiet) as launcher:
            while len(family := [launcher, *launcher.children(recursive=True)]) < 4:
                assert launcher.poll() is None, launcher.stderr.read()
                time.sleep(0.01)
            try:
                yield family
            finally:
                kill_all(family)

    def found(self):
        """The fingerprint of what the output opens as, checked record by record, or None."""
        try:
            open_dataset(self.folder / "out")
        except ShardwrightError as error:
            assert "holds no dataset" in str(error)
            return None
        verdict = verification.verify(str(self.folder / "out"))
        assert not verdict.problems
        return verdict.fingerprint


@pytest.fixture(scope="module", params=SCENARIOS)
def scenario(request, tmp_path_factory):
    (command, before), folder = SCENARIOS[request.param], tmp_path_factory.mktemp("kills")
    scenario = Scenario(request.param, folder, command)
    (folder / "recipe.toml").write_text(RECIPE + "keep_days = 0\n")
    for seed, (name, products) in enumerate({"a.bson": 2000, "b.bson": 1800}.items()):
        cli("sample", folder / name, "--products", products, "--seed", seed, check=True)
    if before:
        scenario.old = scenario.build(before)
        shutil.copytree(folder / "out", folder / "before")
    with scenario.started() as family:
        started = time.monotonic()
        assert family[0].wait(120) == 0
    scenario.seconds, scenario.new = time.monotonic() - started, scenario.found()
    return scenario


@pytest.mark.parametrize("number", range(KILLS_A_SCENARIO))
def test_a_kill_leaves_the_output_whole_or_absent(scenario, number, record_property):
    chance = random.Random(f"{os.environ.get('FAULT_SEED', 0)} {scenario.name} {number}")
    victim, moment = chance.choice([0, 0, 0, 1, 2, 3]), chance.random() ** 0.7 * scenario.seconds
    while True:
        scenario.reset()
        with scenario.started() as family:
            time.sleep(moment)
            with contextlib.suppress(psutil.NoSuchProcess):
                family[victim].kill()
            code = family[0].wait(30)
            assert all_end(family)
            assert "Traceback" not in family[0].stderr.read()
        found = scenario.found()
        if code:
            break
        assert found == scenario.new
        moment *= 0.9  # The run was over first, so this one does not count.

    states = {scenario.old: "old", None: "absent", scenario.new: "new"}
    assert found in states and (found or scenario.name != "rebuild")
    record_property("left", states[found])
    again = ["--overwrite"] if found and scenario.name != "rebuild" else []
    assert scenario.build([*scenario.command, *again]) == scenario.found() == scenario.new
    leftovers = {path.name for path in scenario.folder.glob("out/**/.shardwright/*")}
    assert leftovers <= kept_beside_versions(scenario.folder / "out")
