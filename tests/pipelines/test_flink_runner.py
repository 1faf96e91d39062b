"""What the launcher makes of Flink's answers, and of their absence. It needs no Java."""

import itertools
import socket
import sys
import threading
import traceback

import apache_beam as beam
import pytest

from pipelines import terminal
from pipelines.runners import flink as flink_runner
from pipelines.runners import flink_api, job_progress, polling
from pipelines.runners.flink import FlinkRunner
from shardwright.core import progress
from shardwright.core.errors import (
    Failure,
    LostJobError,
    ShardwrightError,
    StoreError,
    WrongGuessError,
)
from shardwright.dataset import staged_progress
from shardwright.dataset.runs import Owner, Run
from tests.pipelines import flink_stand_in
from transforms import flow
from transforms.storage import STORAGE

CANCEL = ("PATCH", "/jobs/a1?mode=cancel")


@pytest.fixture
def flink(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(polling, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(flink_api, "SECONDS_BETWEEN_LOOKS", 0.001)
    with flink_stand_in.running() as running:
        yield running


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(polling, "SECONDS_OF_PATIENCE", 0.02)
    monkeypatch.setattr(flink_api, "_SECONDS_TO_CANCEL", 0.02)
    monkeypatch.setattr(flink_runner, "_SECONDS_TO_APPEAR", 0.02)


def submit(flink, *flags, reported=lambda: None):
    runner = FlinkRunner([*flink.flags, *flags])
    _ = (pipeline := runner.pipeline()) | beam.Impulse()
    runner.run(pipeline, [], reported)


def interrupt(monkeypatch, owner, method, times=1):
    """Has Ctrl-C come in the first calls of a method."""
    real, calls = getattr(owner, method), itertools.count()

    def interrupted(*arguments):
        if next(calls) < times:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(owner, method, interrupted)


def on_cluster(folder):
    return Run(STORAGE, str(folder), Owner.this_process(is_local=False))


def trace_of(error, tmp_path):
    """As Flink tells of a worker that raises ``error``, and cannot write to the staging folder."""
    (tmp_path / "file").touch()
    with (
        pytest.raises(type(error)) as raised,
        flow.FlowFn(flow.Destination(on_cluster(tmp_path / "file"))).reporting(),
    ):
        raise error
    python = "".join(traceback.format_exception(raised.value))
    return (
        "org.apache.flink.runtime.JobException: Recovery is suppressed\n\tat a.B.c(B.java:1)\n"
        f"Caused by: java.lang.RuntimeException: Error received from SDK harness: {python}\n"
        "During handling of the above exception, another exception occurred:\n\n"
        "RuntimeError: the same [while running 'Read']\n\n\tat a.B.c(B.java:1)\n\t... 3 more\n"
    )


def test_failed_polls_are_repeated(flink, capsys):
    flink.states = ["RUNNING", 503, None, 404, "SUSPENDED", "RUNNING", "FINISHED"]
    submit(flink)
    assert flink.states == ["FINISHED"] and CANCEL not in flink.requests
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Submitted to Flink: http://") and "/a1/" in line


@pytest.mark.parametrize("answer", [503, 404, None, {"unexpected": 1}])
def test_a_job_without_news_is_lost(flink, impatient, answer):
    flink.states = ["RUNNING", answer]
    with pytest.raises(LostJobError, match=r"no news of the Flink job at http://.*/a1/"):
        submit(flink)


def test_a_long_outage_is_told_once(flink, monkeypatch, capsys):
    monkeypatch.setattr(polling, "_SECONDS_OF_SILENCE", 0)
    flink.states = [503, 503, "FINISHED"]
    submit(flink)
    assert capsys.readouterr().err.count("(HTTP 503 Service Unavailable). Trying for 10 min") == 1


@pytest.mark.parametrize("call", ["Run", "GetState"])
def test_a_job_that_arrived_is_followed_without_its_job_server(flink, call):
    flink.lost_at = call
    submit(flink)
    assert flink.states == ["FINISHED"]


@pytest.mark.parametrize(
    ("lost_at", "error", "is_lost"),
    [
        ("Prepare", None, False),
        (None, "java.lang.IllegalArgumentException: no such coder", False),
        ("Run", None, True),
        ("GetState", None, True),
        (None, "java.util.concurrent.TimeoutException", True),
    ],
)
def test_a_job_that_is_not_listed_is_lost_if_it_may_yet_arrive(
    flink, impatient, lost_at, error, is_lost
):
    flink.arrives, flink.lost_at, flink.submission_error = False, lost_at, error
    with pytest.raises(ShardwrightError) as raised:
        submit(flink)
    assert isinstance(raised.value, LostJobError) == is_lost
    assert (error or "job server") in str(raised.value)


@pytest.mark.parametrize("during", ["announce", "wait"])
def test_ctrl_c_waits_for_the_end_of_the_job(flink, monkeypatch, during):
    flink.after_cancel = [503, "CANCELLING", "CANCELED"]
    answer = flink.answer
    flink.answer = lambda *request: (
        {} if request == CANCEL and CANCEL in flink.requests else answer(*request)
    )
    interrupt(monkeypatch, FlinkRunner, during)
    with pytest.raises(KeyboardInterrupt) as raised:
        submit(flink)
    assert raised.value.__cause__ is None and flink.states == ["CANCELED"]


@pytest.mark.parametrize("doubt", ["still cancelling", "no answer", "not listed", "Ctrl-C again"])
def test_ctrl_c_tells_of_a_job_that_may_go_on(flink, impatient, monkeypatch, doubt):
    flink.after_cancel = [None if doubt == "no answer" else "CANCELLING"]
    flink.arrives = doubt != "not listed"
    interrupt(monkeypatch, FlinkRunner, "announce")
    if doubt == "Ctrl-C again":
        interrupt(monkeypatch, flink_api.Job, "cancel")
    with pytest.raises(KeyboardInterrupt) as raised:
        submit(flink)
    assert isinstance(raised.value.__cause__, LostJobError)


def test_ctrl_c_before_the_submission_leaves_no_doubt(flink, monkeypatch):
    interrupt(monkeypatch, beam.Pipeline, "run")
    with pytest.raises(KeyboardInterrupt) as raised:
        submit(flink)
    assert raised.value.__cause__ is None


def test_a_job_that_another_has_cancelled_can_be_resumed(flink):
    flink.states = ["CANCELED"]
    with pytest.raises(StoreError, match="cancelled in Flink"):
        submit(flink)


def test_bad_input_ends_the_job_even_if_the_store_is_out_of_reach(flink, tmp_path):
    flink.states, flink.trace = ["RESTARTING"], trace_of(WrongGuessError('a: "é".'), tmp_path)
    with pytest.raises(WrongGuessError, match=r'^a: "é"\.$'):
        submit(flink, reported=lambda: 1 / 0)
    assert flink.states == ["CANCELED"]


def test_bad_input_keeps_the_files_of_a_job_that_does_not_stop(flink, impatient):
    flink.states, flink.after_cancel, flink.trace = ["RESTARTING"], ["CANCELLING"], "Other"
    with pytest.raises(LostJobError, match=r"^bad row\. .*not known to have stopped"):
        submit(flink, reported=lambda: Failure.of(ShardwrightError("bad row.")))


def test_a_store_that_workers_cannot_reach_is_retried_and_then_one_line(flink, tmp_path, capsys):
    flink.states = ["RESTARTING", "RESTARTING", 503, "RUNNING", "FAILED"]
    flink.trace = trace_of(StoreError("s3://b: no answer."), tmp_path)
    with pytest.raises(StoreError, match=r"^s3://b: no answer\.$"):
        submit(flink, reported=lambda: 1 / 0)
    assert CANCEL not in flink.requests
    lines = capsys.readouterr().err.splitlines()
    assert lines[1:] == ["Flink runs the job again, after: s3://b: no answer."]


def test_a_failure_in_java_is_its_root_cause(flink):
    flink.states = ["FAILED"]
    flink.trace = "a.Outer: x\n\tat a.B.c(B.java:1)\nCaused by: a.Inner: y\n\t... 3 more\n"
    with pytest.raises(ShardwrightError, match=r"^the job failed: a\.Inner: y\. Set "):
        submit(flink)


def test_a_cluster_that_is_not_there_is_refused_at_the_first_try(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delattr(polling, "patiently")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        flags = [f"--flink_master=127.0.0.1:{unused.getsockname()[1]}", "--job_endpoint=unused"]
        with pytest.raises(StoreError, match=r"no Flink cluster answers at .*refused"):
            FlinkRunner(flags)


def test_a_job_server_that_does_not_start_is_one_line(flink, tmp_path):
    java = tmp_path / "java"
    java.write_text(f"#!{sys.executable} -S\nprint('Error: Invalid or corrupt jarfile')")
    java.chmod(0o755)
    flink.flags[1:] = [f"--job_server_java_launcher={java}", f"--flink_job_server_jar={java}"]
    with pytest.raises(ShardwrightError, match=r"did not start \(Error: Invalid or corrupt jar"):
        submit(flink)


DEFAULT, SLOTS = "parallelism.default", "taskmanager.numberOfTaskSlots"
IDLE = [{"slotsNumber": 2, "freeSlots": 2}]


@pytest.mark.parametrize(
    ("managers", "settings", "flags", "chosen", "source"),
    [
        ([], {DEFAULT: "12", SLOTS: "4"}, [], ("12", "4"), DEFAULT),
        ([], {DEFAULT: "1", SLOTS: "4"}, [], ("4", "4"), SLOTS),
        ([], {}, [], ("1", "1"), DEFAULT),
        ([], {SLOTS: "4"}, ["--parallelism=7"], ("7", "4"), None),
        (IDLE, {DEFAULT: "12", "execution.target": "yarn-session"}, [], ("12", "2"), DEFAULT),
        (IDLE * 3, {DEFAULT: "12"}, [], ("6", "2"), None),
    ],
)
def test_parallelism_comes_from_the_cluster(
    flink, capsys, managers, settings, flags, chosen, source
):
    flink.task_managers, flink.settings = managers, settings
    submit(flink, *flags)
    assert (flink.options["parallelism"], flink.options["sdk_worker_parallelism"]) == chosen
    said = f"parallelism {chosen[0]}, from its {source}. Set another with --parallelism."
    lines = capsys.readouterr().err.splitlines()[:-1]
    assert [line[-len(said) :] for line in lines] == [said] * bool(source)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(staged_progress, "_SHORTEST_PAUSE", 0)
    monkeypatch.setattr(staged_progress, "_LONGEST_PAUSE", 0)
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", 0)


def test_the_terminal_shows_what_workers_have_read(flink, eager, tmp_path, monkeypatch, capsys):
    run, shown, show = on_cluster(tmp_path), threading.Event(), terminal.Progress.show
    staged_progress.Notes(run.staging).add(500)  # From an earlier job of this run.
    monkeypatch.setattr(
        terminal.Progress, "show", lambda bar, done: (show(bar, done), done == 600 and shown.set())
    )

    def work(*_):
        with flow.FlowFn(flow.Destination(run)).reporting():
            progress.advance(100)
            progress.advance(200)
        progress.advance(1000)  # Not this job's.
        staged_progress.Notes(run.staging).add(300)
        assert shown.wait(60)

    monkeypatch.setattr(FlinkRunner, "wait", work)
    pipeline = (runner := FlinkRunner(flink.flags)).pipeline()
    _ = pipeline | beam.Impulse() | flow.flat_map(flow.Destination(run), print)
    runner.run(pipeline, [400, 600])
    assert capsys.readouterr().err.splitlines()[-1].startswith("60%: 600/1.00kB")
    assert len(run.staging.list("progress/")) == 3


def test_a_job_that_starts_again_counts_from_zero(eager, tmp_path, monkeypatch):
    staging, seen = on_cluster(tmp_path).staging, threading.Event()
    monkeypatch.setattr(terminal.Progress, "show", lambda _, done: done == 5 and seen.set())
    watch, notes = job_progress.JobProgress(staging, 1000), staged_progress.Notes(staging)
    with watch.shown():
        notes.add(700)
        watch.start_again("Again.")
        notes.add(5)
        assert seen.wait(60)


def test_a_worker_writes_no_note_before_one_is_due(tmp_path, monkeypatch):
    monkeypatch.setattr(staged_progress, "_SHORTEST_PAUSE", 30)
    staged_progress.Notes(on_cluster(tmp_path).staging).add(1)
    assert not list(tmp_path.iterdir())


def test_a_key_among_the_flags_gets_a_warning_that_does_not_show_it(flink, capsys):
    submit(flink, "--s3_access_key_id=name", "--s3_secret_access_key=hush")
    said = capsys.readouterr().err
    assert said.count("holds a secret") == 1 and "--s3_secret_access_key holds" in said
    assert "hush" not in said


def test_a_login_in_the_clusters_address_is_refused_and_not_shown():
    with pytest.raises(ShardwrightError, match="has a login") as raised:
        FlinkRunner(["--flink_master=name:hush@127.0.0.1:1"])
    assert "hush" not in str(raised.value)
