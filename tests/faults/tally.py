"""A plugin for ``pytest -p``. It adds up the trials of all processes, and judges the whole run."""

import collections

import pytest

# A fault before the first chunk is stored, or in the commit, may leave nothing to resume.
LEAST_RESUMED = 0.2
# Of fewer stopped runs, the share says too little.
FEWEST_STOPPED = 20

_counts = collections.defaultdict(collections.Counter)


def pytest_runtest_logreport(report):
    if report.when == "call":
        for name, value in report.user_properties:
            _counts[name][value] += 1


def _resumes_too_rarely():
    stopped = _counts["resumed"].total()
    return stopped >= FEWEST_STOPPED and _counts["resumed"][True] < stopped * LEAST_RESUMED


def pytest_sessionfinish(session):
    if _resumes_too_rarely() and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    if not (struck := _counts["fault"]):
        return
    resumed, say = _counts["resumed"], terminalreporter.write_line
    terminalreporter.section(f"{struck.total():,} faults struck in trials that passed")
    for name, count in sorted(struck.items()):
        say(f"{count:5,} {name}")
    left = ", ".join(f"{state} {count:,}" for state, count in sorted(_counts["left"].items()))
    say(f"The output after a fault in a run: {left}.")
    say(f"Of {resumed.total():,} runs after a stopped one, {resumed[True]:,} resumed.")
    if _resumes_too_rarely():
        say(f"FAILED: at least {LEAST_RESUMED:.0%} must resume.", red=True)
