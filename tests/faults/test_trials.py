"""Seeded faults in builds and nights of every source.

A trial's id and ``FAULT_SEED`` decide its faults. ``FAULTS=N`` runs only the trials of the first
N faults. Every fifty have trials of each form.
"""

import contextlib
import itertools
import json
import os
import random
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from shardwright.loading.datasets import open_dataset
from tests.faults import faults, launchers, places
from tests.faults.inputs import SOURCES
from tests.faults.jobs import SCENARIOS, TODAY, Job
from tests.servers import Mongo, serving

pytestmark = pytest.mark.faults

SEED = os.environ.get("FAULT_SEED", "0")
COUNT = int(os.environ.get("FAULTS", "1000"))
MOST_ATTEMPTS = 20

BUILDS = ("plain", "shuffle", "overwrite", "temp_dir")
NIGHTS = ("night", "chunks", "first_night", "night")
BUCKETS = ("bucket", "bucket_night")
STOPS = ("kill_launcher", "ctrl_c", "full_disk", "kill_all")
DEATHS = ("kill_worker", "kill_engine")
DAMAGES = tuple(faults.DAMAGES)
SOURCES_OF = {
    "chunks": ("bson", "csv", "jsonl"),
    "bucket": ("bson", "csv", "parquet"),
    "bucket_night": ("jsonl", "bson"),
}


class Trial(NamedTuple):
    number: int
    source: str
    scenario: str
    faults: tuple[str, ...]

    def __str__(self):
        return "-".join([f"{self.number:04d}", self.source, self.scenario, *self.faults])


# How many trials of each form are in a round of fifty faults, their scenarios, and their faults.
ROUND = [
    (8, BUILDS, [STOPS]),
    (5, NIGHTS, [STOPS]),
    (4, BUILDS + NIGHTS, [DEATHS]),
    (6, BUILDS + NIGHTS, [STOPS, STOPS + DEATHS]),
    (6, BUILDS + NIGHTS, [STOPS, DAMAGES]),
    (7, ("night", "night", "chunks"), [(*DAMAGES * 3, "lost_version")]),
    (1, BUCKETS, [("drop",)]),
    (1, BUCKETS, [("drop", "drop", "kill_launcher", "ctrl_c", "kill_worker")]),
]


def trials(count):
    """The same for every seed. Choices are dealt as from a pack of cards, so each comes in turn."""
    chance, packs, numbers = random.Random(0), {}, itertools.count()

    def deal(choices, *purpose):
        pack = packs.setdefault((choices, purpose), [])
        pack += [] if pack else chance.sample(choices, len(choices))
        return pack.pop()

    while True:
        forms = [form for form, (times, *_) in enumerate(ROUND) for _ in range(times)]
        for form in chance.sample(forms, len(forms)):
            if count <= 0:
                return
            _, scenarios, choices = ROUND[form]
            scenario = deal(scenarios, form)
            source = deal(SOURCES_OF.get(scenario, tuple(SOURCES)))
            names = tuple(deal(each, form) for each in choices)
            count -= len(names)
            if source == "mongodb" and len(names) > 1 and scenario in BUILDS:
                scenario = "first_night"  # Only a night stores its work on a live collection.
            yield Trial(next(numbers), source, scenario, names)


@pytest.fixture(scope="module")
def job_of(request, tmp_path_factory):
    """Gives a trial's job, with the output as it is before the run. Each is prepared only once."""
    jobs = {}

    def prepare(source, scenario):
        folder, mongo = tmp_path_factory.mktemp(f"{source}-{scenario}"), None
        if source == "mongodb":
            client, port = request.getfixturevalue("mongod")
            mongo = Mongo(client[folder.name], port)
        if not SCENARIOS[scenario].in_bucket:
            return Job(server, places.Disk(folder), source, scenario, mongo)
        port = request.getfixturevalue("s3_server").port
        for name, value in launchers.S3_LOGIN.items():
            patch.setenv(name, value)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        dropper = stack.enter_context(serving(places.Dropper(port)))
        return Job(server, places.Bucket(folder, dropper), source, scenario)

    def get(trial):
        if (key := (trial.source, trial.scenario)) not in jobs:
            jobs[key] = prepare(*key)
        jobs[key].reset()
        return jobs[key]

    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        server = launchers.Launchers(tmp_path_factory.mktemp("logs"))
        stack.callback(server.close)
        yield get


class NoVictimError(Exception):
    """A run that resumes has so little left to do that it starts no engine, or no worker."""


class Course:
    """Takes a job through a trial's faults, and then to its end."""

    def __init__(self, job, chance):
        self._job, self._chance = job, chance
        self.notes = []
        self._workers, self._found, self._was_stopped = 2, job.old, False

    def follow(self, names):
        for index, name in enumerate(names):
            if name in faults.FAULTS:
                self.strike(name, must_leave_work=index + 1 < len(names))
            elif index:
                self.damage_staged(name)
            else:
                self.damage_nightly(name)
        self.finish()

    def _record(self, name, value):
        """For `tests.faults.tally`."""
        self.notes.append((name, value))

    def strike(self, name, must_leave_work):
        """Draws moments until the fault strikes. The runs that it misses are checked too."""
        job, operations = self._job, self._job.operations
        job.place.save("unstruck")
        for _ in range(MOST_ATTEMPTS):
            fault = faults.FAULTS[name](job, self._chance)
            moments = [n for n, each in enumerate(operations) if each.startswith(fault.during)]
            if not moments:
                raise NoVictimError
            moment = moments[int(self._chance.random() * len(moments))]
            with fault.around():
                run = job.run(workers=self._workers, moment=moment, strike=fault.strike)
            print(f"  {name} at operation {moment}: {run.operations[moment : moment + 1]}")
            fault.judge(run)
            assert run.code in (fault.exit_codes if fault.has_struck else [0]), run.stderr
            found = self._check_whole_or_absent(run)
            if fault.has_struck and (not must_leave_work or self._has_left_work(found)):
                self._note_resuming(run)
                self._found, self._was_stopped = found, run.code != 0
                self._record("fault", name)
                self._record("left", "new" if found == job.new else "old" if found else "absent")
                self._workers = self._chance.choice([2, 3] if must_leave_work else [1, 2, 3])
                return
            # A run that resumes has fewer operations than the reference.
            operations = operations if run.code else run.operations
            job.place.restore("unstruck")
        pytest.fail(f"{name} did not strike in {MOST_ATTEMPTS} runs")

    def _check_whole_or_absent(self, run):
        job, found = self._job, self._job.content()
        if run.code == 0:
            assert found == job.new and not job.staged()
        elif job.scenario.is_nightly:
            assert found in (job.old, job.new)
        else:
            assert found in (job.old, job.new, None)
        return found

    def _has_left_work(self, found):
        sizes = (path.stat().st_size for path in self._staged() if path.is_file())
        return found != self._job.new and any(sizes)

    def _staged(self):
        return [Path(self._job.place.output, name) for name in self._job.staged()]

    def _note_resuming(self, run):
        if self._was_stopped:
            lines = run.stderr.splitlines()
            self._record("resumed", any(line.startswith("Resuming") for line in lines))

    def damage_staged(self, how):
        print(f"  {how}: {faults.damage(self._staged(), how, self._chance, with_links=False)}")
        self._record("fault", f"{how} while staged")

    def damage_nightly(self, how):
        """Half of the time, a night without changes comes before the one with new input."""
        job, root = self._job, Path(self._job.place.output)
        if how == "lost_version":
            path = Path(open_dataset(root).folder.location)
            shutil.rmtree(path)
        else:
            path = faults.damage(sorted(root.rglob("*")), how, self._chance, with_links=True)
        print(f"  {how}: {path}")
        self._record("fault", f"{how} in a nightly output")
        if self._chance.random() < 0.5:
            return
        was_whole = job.is_whole()
        job.show(TODAY - 1)
        warnings = json.loads(job.succeed().stdout)["warnings"]
        job.show(TODAY)
        # Such a night reads only a share of the shards and their indexes.
        is_shard = ".tfrecord" in path.name or path.name.startswith("index.")
        if job.is_whole() or not is_shard:
            assert job.content() == job.old
            assert was_whole or warnings, "it was healed without a word"

    def finish(self):
        job = self._job
        is_published = self._found == job.new and not job.scenario.is_nightly
        if is_published and job.scenario.in_bucket:  # There no run can replace a dataset.
            job.check_loads()
            return
        if self._was_stopped or not is_published:
            flags = ["--overwrite"] if is_published else []
            self._note_resuming(job.succeed(*flags, workers=self._workers))
        job.check_finished()


@pytest.mark.parametrize(
    "trial",
    [
        # The trials of a source go to one process, which keeps its references.
        pytest.param(trial, id=str(trial), marks=pytest.mark.xdist_group(trial.source))
        for trial in trials(COUNT)
    ],
)
def test_the_next_run_recovers(trial, job_of, request):
    chance = random.Random(f"{SEED} {trial}")
    for _ in range(MOST_ATTEMPTS):
        course = Course(job_of(trial), chance)
        with contextlib.suppress(NoVictimError):
            course.follow(trial.faults)
            request.node.user_properties += course.notes
            return
    pytest.fail(f"no run had a victim for {trial.faults[-1]}")
