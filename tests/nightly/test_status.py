"""What the person on call sees, and what a run leaves for them however it ends."""

import datetime
import errno
import json
import os
import shutil
import signal

import pytest

from pipelines import rebuild as job
from pipelines import runners
from shardwright.core.errors import UsageError
from shardwright.dataset import runs, versions
from shardwright.nightly import broken_recipes, health, locks, status
from shardwright.storage.disk import LocalFolder
from tests.helpers import InProcessRunner, listed, snapshot
from tests.nightly.test_rebuild import run

RECIPE = 'pipeline = "table"\ninputs = ["*.csv"]\noutput = "root"\n'


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    (folder / "recipe.toml").write_text(RECIPE)
    (folder / "a.csv").write_text("id,price\n" + "".join(f"{n},{n}.5\n" for n in range(50)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runners, "pick", lambda *_: InProcessRunner())
        assert job.run(folder / "recipe.toml").status == "published"
    return folder


@pytest.fixture
def root(published, tmp_path, monkeypatch, runner):
    """An output with one version, in the working directory."""
    shutil.copytree(published, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return LocalFolder(str(tmp_path / "root"))


def reported(capsys, *flags):
    code, said = run(capsys, "status", "root", "--json", *flags)
    found = json.loads(said)
    assert code == (0 if found["healthy"] else 1) == run(capsys, "status", "root", *flags)[0]
    return found


def last(root):
    return next(status.newest_first(root))


def fail_with(error):
    def fail(*_):
        raise error

    return fail


def test_a_gated_night_is_explained_everywhere(root, tmp_path, capsys):
    assert reported(capsys)["current"]["records"] == 50
    assert "Warning" not in run(capsys, "versions", "root")[1]
    (tmp_path / "b.csv").write_text("id,price\n50,1\n51,on request\n52,free\nx,2\n")
    outcome = job.run("recipe.toml")
    assert (outcome.status, outcome.records, outcome.statistics["rejected"]) == ("gated", 51, 3)
    assert "b.csv: row 3: column price: 'on request' is not" in outcome.error
    assert last(root) == outcome
    own = {path.name for path in tmp_path.glob(f"root/runs/{outcome.run}*")}
    assert own == {f"{outcome.run}.json", f"{outcome.run}.rejects.jsonl"}
    assert len(listed(root.path(status.rejects_name(outcome.run)))) == 3

    before = snapshot(tmp_path)
    found = reported(capsys)
    assert outcome.error in found["problems"][0]
    groups = [(g["file"], g["count"]) for g in found["gated_rejects"]["groups"]]
    assert groups == [(str(tmp_path / "b.csv"), 2), (str(tmp_path / "b.csv"), 1)]
    assert "2  column price: … is not a float32" in run(capsys, "status", "root")[1]
    for command in "versions", "inspect":
        code, said = run(capsys, command, "root")
        assert code == 0 and "was stopped by a gate" in said.splitlines()[-1]
        assert json.loads(run(capsys, command, "root", "--json")[1])["last_run_failure"]
    assert snapshot(tmp_path) == before

    assert job.run("recipe.toml", job.Orders(force=True)).status == "published"
    found = reported(capsys)
    assert found["healthy"] and not found["gated_rejects"]
    assert found["current"]["rejects"]["total"] == 3
    (tmp_path / "root/versions" / last(root).version / "rejects.jsonl").write_text("")
    assert "rejects.jsonl is missing or has changed" in reported(capsys)["problems"][0]


def test_a_full_disk_does_not_hide_the_gate(root, tmp_path, monkeypatch):
    (tmp_path / "b.csv").write_text("id,price\n50,1\n51,free\n")
    create, full = LocalFolder.create, OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr(
        LocalFolder,
        "create",
        lambda self, name: (fail_with(full) if name.startswith("runs/") else create)(self, name),
    )
    outcome = job.run("recipe.toml")
    assert outcome.exit_code == 3 and "'free'" in outcome.error
    assert "could not be kept: No space left" in outcome.error
    assert "outcome could not be stored: No space left" in outcome.warnings[-1]


def test_the_limits_on_age(root, capsys, monkeypatch):
    later = versions.now() + datetime.timedelta(hours=40)
    monkeypatch.setattr(versions, "now", lambda: later)
    assert reported(capsys, "--max-age", "2d", "--max-run-age", "2d")["healthy"]
    assert "40.0 hours old" in reported(capsys, "--max-age", "36h")["problems"][0]
    assert "40.0 hours ago" in reported(capsys, "--max-run-age", "36h")["problems"][0]
    assert run(capsys, "status", "root", "--max-age", "36")[0] == 2


def test_a_live_run_a_locked_one_and_a_dead_one(root, capsys, monkeypatch):
    first, name = last(root), runs.new_id()
    # As from another container, whose process ids mean nothing here.
    monkeypatch.setattr(locks, "SECONDS_TO_EXPIRE", 0)
    with locks.held(root, name) as lock:
        with health.shown_alive(lock):
            status.write(root, status.Outcome(run=name, started=versions.now()))
            assert job.run("recipe.toml").status == last(root).status == "locked"
            found = reported(capsys)
            assert (found["running"]["run"], found["last_run"]["run"]) == (name, first.run)
            assert found["healthy"] and found["locked_out"] == 1
        found = reported(capsys)
    assert (found["last_run"]["run"], found["last_run"]["status"]) == (name, "crashed")
    assert "died" in found["problems"][0] and "died" in run(capsys, "versions", "root")[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("current.json", None, "current.json is missing"),
        ("current.json", "", "current.json is damaged"),
        ("current.json", '{"format_version": 1, "current": "99999999T999999Z"}', "is damaged"),
        ("versions/*/manifest.json", None, "manifest.json is missing"),
        ("versions/*/manifest.json", "[", "manifest.json is damaged"),
        ("versions/*/train-*", "", "is missing or has changed"),
        ("versions/*/rejects.jsonl", '{"file": "a', "rejects.jsonl is missing or has changed"),
        ("runs/*", "{", "the last run is not known"),
    ],
)
def test_damage_is_a_problem(root, tmp_path, capsys, name, content, message):
    [path] = tmp_path.glob(f"root/{name}")
    path.unlink() if content is None else path.write_text(content)
    assert message in reported(capsys)["problems"][0]


@pytest.mark.parametrize(
    "text",
    [
        RECIPE + "shufle = true",
        "split = train\n" + RECIPE + '[gates\noutput = "other"',
        RECIPE.replace('"root"', '"root'),
        RECIPE.replace('output = "root"', "ouptut = root # nightly"),
    ],
)
def test_a_typo_raises_and_leaves_an_outcome(root, tmp_path, text):
    (tmp_path / "recipe.toml").write_text(text)
    before = snapshot(tmp_path)
    with pytest.raises(UsageError):
        job.run("recipe.toml", job.Orders(plan=True))
    assert snapshot(tmp_path) == before
    with pytest.raises(UsageError) as raised:
        job.run("recipe.toml")
    assert (last(root).exit_code, last(root).error) == (2, str(raised.value))


def test_a_typo_on_the_first_night(tmp_path, capsys):
    (tmp_path / "recipe.toml").write_text(RECIPE, encoding="utf-16")
    assert run(capsys, "rebuild", tmp_path / "recipe.toml")[0] == 2
    for command in "status", "versions", "inspect":
        code, said = run(capsys, command, tmp_path / "root")
        assert code == 1 and "is not TOML in UTF-8" in said


@pytest.mark.parametrize("beam", ['beam = ["--key=sesame"]', '[beam]\nkey = {value = "sesame"}'])
def test_a_mistyped_flag_of_beam_is_not_quoted(root, tmp_path, beam):
    (tmp_path / "recipe.toml").write_text(RECIPE + beam)
    with pytest.raises(UsageError):
        job.run("recipe.toml")
    assert "beam" in last(root).error and "sesame" not in last(root).error


def test_a_bucket_is_not_reached_without_its_flags(tmp_path):
    recipe, start = tmp_path / "recipe.toml", 'keep = \noutput = "s3://b/root"\n[beam]\n'
    recipe.write_text(start + 's3_region_name = "north"')
    assert broken_recipes.output_of(str(recipe)) == ("s3://b/root", ["--s3_region_name=north"])
    recipe.write_text(start + "s3_region_name = north")
    assert broken_recipes.output_of(str(recipe)) is None


@pytest.mark.parametrize("place", [(job, "decide"), (locks, "_others"), (job.recipes, "read")])
@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (KeyboardInterrupt(signal.SIGTERM), 143, "interrupted"),
        (KeyError("x"), 1, "the job failed: KeyError: 'x'"),
    ],
)
def test_what_is_raised_leaves_an_outcome(root, monkeypatch, place, error, code, message):
    monkeypatch.setattr(*place, fail_with(error))
    with pytest.raises(type(error)):
        job.run("recipe.toml")
    assert (last(root).status, last(root).exit_code) == ("failed", code)
    assert last(root).error.startswith(message)


def test_a_damaged_pointer_does_not_hide_the_first_error(root, monkeypatch):
    def fail(*_):
        root.write(versions.POINTER, b"")
        raise PermissionError(errno.EACCES, "Permission denied", "a.csv")

    monkeypatch.setattr(job, "decide", fail)
    assert job.run("recipe.toml").error == last(root).error == "a.csv: Permission denied"


def test_an_error_of_the_lock_leaves_an_outcome_but_not_in_a_plain_dataset(root, tmp_path):
    root.write("manifest.json", b"")
    assert "holds a plain dataset" in job.run("recipe.toml").error
    assert last(root).status == "failed"
    [version] = tmp_path.glob("root/versions/*")
    before = os.listdir(version)
    (tmp_path / "recipe.toml").write_text(RECIPE.replace("root", str(version)))
    assert "holds a plain dataset" in job.run("recipe.toml").error
    assert os.listdir(version) == before


@pytest.mark.faults
def test_in_a_bucket(s3, tmp_path, rebuild, capsys):
    root = f"{s3.url}/root"
    lines = 'pipeline = "table"', f'newest_folder = "{s3.url}/days/*"', f'output = "{root}"'
    for name, content in ("1/a.csv", b"id\n1\n2\n"), ("1/_SUCCESS", b"."), ("2/db/a.csv", b"id\n"):
        s3.put(f"days/{name}", content)
    assert f"{s3.url}/days/2 is newer" in rebuild(*lines).warnings[0]
    assert run(capsys, "status", root)[0] == 0
    s3.put("days/1/a.csv", b"id\n1\n2\nx\n")
    assert rebuild(*lines).records == 2
    code, said = run(capsys, "status", root)
    assert code == 1 and "1 reject of the gated run" in said
    with pytest.raises(UsageError):
        rebuild(*lines, "keep = ")
    assert "is not TOML" in run(capsys, "status", root)[1]
