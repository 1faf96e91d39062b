"""What ``status`` prints, for people and as JSON."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from shardwright.core.wording import columns, counted, printed
from shardwright.dataset.reject_counts import RejectCounts
from shardwright.nightly.health import Health, age_of, duration
from shardwright.nightly.status import Outcome

_GROUPS_SHOWN = 10


def as_json(health: Health) -> dict[str, Any]:
    runs = health.runs
    return {
        "output": health.output,
        "healthy": not health.problems,
        "problems": health.problems,
        "last_run": runs.last and _run_as_json(runs.last),
        "running": runs.running and _run_as_json(runs.running),
        "locked_out": runs.locked_out,
        "current": health.current and dataclasses.asdict(health.current),
        "gated_rejects": health.gated_rejects and dataclasses.asdict(health.gated_rejects),
    }


def as_text(health: Health) -> str:
    last, current = health.runs.last, health.current
    lines = [f"{health.output} is {'not healthy' if health.problems else 'healthy'}"]
    lines += columns(list(_facts(health)))
    lines += [f"Problem: {problem}" for problem in health.problems]
    lines += [f"Warning: {warning}" for warning in last.warnings] if last else []
    lines += _rejects("the gated run", health.gated_rejects)
    lines += _rejects("the current version", current.rejects if current else None)
    return printed(lines)


def _run_as_json(outcome: Outcome) -> dict[str, Any]:
    """Without ``converted``, which may name a million files."""
    data = outcome.model_dump(exclude={"converted"})
    return data | {"started": outcome.started.isoformat(), "age_seconds": age_of(outcome.started)}


def _facts(health: Health) -> Iterator[tuple[str, str]]:
    runs = health.runs
    if runs.running:
        yield "running", f"{runs.running.run}, for {duration(age_of(runs.running.started))}"
    if last := runs.last:
        yield "last run", f"{last.run}, {duration(age_of(last.started))} ago: {last.status}"
    if runs.locked_out:
        yield "locked out", f"{counted(runs.locked_out, 'later run')} found the output in use"
    if current := health.current:
        facts = [current.version, f"{duration(current.age_seconds)} old"]
        facts.append(counted(current.records, "record"))
        facts += [counted(current.rejects.total, "reject")] if current.rejects else []
        yield "current", ", ".join(facts + ["held by a rollback"] * current.held)


def _rejects(owner: str, counts: RejectCounts | None) -> Iterator[str]:
    if not (counts and counts.total):
        return
    shown = counts.groups[:_GROUPS_SHOWN]
    width = len(f"{shown[0].count:,}")
    yield from ("", f"{counted(counts.total, 'reject')} of {owner}")
    for file in dict.fromkeys(group.file for group in shown):
        yield f"  {file}"
        for group in (group for group in shown if group.file == file):
            example = group.example.removeprefix(file).removeprefix(": ").removeprefix("/")
            yield f"    {group.count:>{width},}  {group.reason if group.count > 1 else example}"
            if group.count > 1:
                yield f"    {'':>{width}}  such as {example}"
    if others := counts.total - sum(group.count for group in shown):
        yield f"  and {others:,} more; see --json"
