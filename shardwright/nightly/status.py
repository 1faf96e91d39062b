"""What became of each run of ``rebuild``: a small file in ``ROOT/runs/``, for monitoring."""

import contextlib
import datetime
import json
from typing import Literal

import pydantic

from shardwright.dataset import versions
from shardwright.storage.folders import Folder

Status = Literal[
    "planned", "running", "published", "held", "unchanged", "gated", "failed", "locked", "crashed"
]


class Outcome(pydantic.BaseModel):
    """The content of a run's status file."""

    run: str
    started: datetime.datetime
    status: Status = "running"
    exit_code: int | None = None
    seconds: float | None = None
    error: str | None = None
    reason: str | None = None
    """Why the input files in ``converted`` had to be converted."""
    converted: list[str] = []
    """The input files that this run reads and converts."""
    reused: int = 0
    """How many input files have their shards reused from the last version."""
    checks: int = 0
    reused_checks: int = 0
    """If no shard could be reused: the checks of pictures, and those that the last version had."""
    version: str | None = None
    """The version that this run published."""
    current: str | None = None
    records: int | None = None
    fingerprint: str | None = None
    statistics: dict[str, int] = {}
    warnings: list[str] = []
    removed: list[str] = []
    """The versions that this run deleted."""


def write(root: Folder, outcome: Outcome) -> None:
    content = json.dumps(outcome.model_dump(), indent=1, default=str).encode()
    root.replace(f"{versions.RUNS}{outcome.run}.json", [content])


def mark_crashed(root: Folder, run: str) -> None:
    """Changes a dead run's status from "running" to "crashed"."""
    name = f"{versions.RUNS}{run}.json"
    root.delete([f"{name}.part"])
    with contextlib.suppress(FileNotFoundError, ValueError), root.open(name) as file:
        outcome = Outcome.model_validate(json.load(file))
        if outcome.status == "running":
            write(root, outcome.model_copy(update={"status": "crashed"}))
