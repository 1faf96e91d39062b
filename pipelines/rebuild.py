"""``shardwright rebuild``: the nightly job.

Beam takes longer to import than a night without changes takes to find that out, so this module
imports it only for a build or for a bucket.
"""

import importlib
import os
import sys
import time
from collections.abc import Sequence

from pipelines import cli, commands, terminal
from shardwright.core.errors import GateError, LockedError, ShardwrightError, UsageError
from shardwright.dataset import manifest, runs, versions
from shardwright.nightly import locks, recipes, retention, status
from shardwright.nightly.decisions import Decision, Orders, decide
from shardwright.nightly.new_version import NewVersion
from shardwright.nightly.status import Outcome
from shardwright.planning import file_changes, reuse
from shardwright.steps.pictures import stored_checks
from shardwright.storage import Storage, folders

__all__ = ["Orders", "Outcome", "run"]


def run(
    path: str | os.PathLike[str], orders: Orders | None = None, beam_flags: Sequence[str] = ()
) -> Outcome:
    """Rebuilds what a recipe describes. A wrong recipe raises; other failures are the outcome."""
    orders = orders or Orders()
    recipe = recipes.read(os.fspath(path))
    flags = [*recipe.beam_flags, *beam_flags]
    locations = [*recipe.settings.locations, *orders.inputs, recipe.nightly.newest_folder or ""]
    storage = commands.storage_for(locations, flags)
    root, started = storage.folder(folders.absolute(recipe.settings.output)), time.monotonic()
    outcome = Outcome(run=runs.new_id(), started=versions.now())
    if orders.plan:
        _note(outcome, decide(recipe, orders, root, storage))
        return outcome.model_copy(update={"status": "planned", "exit_code": 0})
    try:
        with locks.held(root, outcome.run) as lock:
            status.write(root, outcome)
            try:
                _work(recipe, orders, flags, storage, lock, outcome)
                outcome.exit_code = 0
            except BaseException as error:
                _note_failure(outcome, error)
                if not isinstance(error, ShardwrightError | OSError):
                    raise
            finally:
                outcome.current = versions.read(root).current
                outcome.seconds = round(time.monotonic() - started, 2)
                status.write(root, outcome)
    except LockedError as error:
        _note_failure(outcome, error)
        status.write(root, outcome)
    return outcome


def _work(
    recipe: recipes.Recipe,
    orders: Orders,
    flags: list[str],
    storage: Storage,
    lock: locks.Lock,
    outcome: Outcome,
) -> None:
    with terminal.listing():
        decision = decide(recipe, orders, lock.root, storage)
    file_changes.remember(lock.root, decision.revisions, decision.digests)
    _note(outcome, decision)
    if decision.plan:
        version = decision.pointer.next_name(versions.now())
        lock.delete_unless_listed(version)
        dataset = _build(recipe, decision, orders, flags, lock, version)
        outcome.status = "held" if decision.pointer.held else "published"
        outcome.version, outcome.warnings = version, outcome.warnings + dataset.warnings
        _note_dataset(outcome, dataset)
        if stored_checks.INDEX in dataset.extras:
            folder = storage.folder(lock.root.path(versions.VERSIONS + version))
            outcome.checks, outcome.reused_checks = stored_checks.counts(folder)
    else:
        outcome.status = "unchanged"
    outcome.removed = retention.clean_up(lock, recipe.nightly.keep, recipe.nightly.keep_days)


def _build(
    recipe: recipes.Recipe,
    decision: Decision,
    orders: Orders,
    flags: list[str],
    lock: locks.Lock,
    version: str,
) -> manifest.Manifest:
    with commands.importing():
        from pipelines import launcher, runners
        from transforms.storage import STORAGE

        command = importlib.import_module(f"pipelines.{recipe.nightly.pipeline}")

    # Too many rejects are a gate here, which --force can open.
    settings = decision.settings.model_copy(
        update={"output": lock.root.path(versions.VERSIONS + version), "max_rejects": "100%"}
    )
    runner = runners.pick(flags, settings.workers)
    if not runner.waits:
        raise UsageError("rebuild waits for its job, so it cannot be detached or a dry run.")
    supervisor = NewVersion(
        storage=STORAGE,
        reading=decision.reading,
        root=lock.root.location,
        holder=lock.run,
        version=version,
        gates=recipe.gates,
        force=orders.force,
        classes=decision.classes,
        basis=decision.basis,
        is_reusable=not reuse.obstacle(settings),
        outdated_version=decision.outdated_version,
        checked_in=None if orders.full else decision.checked_in,
    )
    dataset = launcher.launch(command.pipeline(settings, supervisor), runner, decision.chunks)
    assert dataset, "the runner waits"
    return dataset


def _note(outcome: Outcome, decision: Decision) -> None:
    outcome.current, outcome.warnings = decision.pointer.current, list(decision.warnings)
    if decision.plan:
        converted = decision.plan.converted(decision.files)
        outcome.reason = decision.plan.reason
        outcome.converted = [decision.files[index].path for index in converted]
    elif decision.last:
        _note_dataset(outcome, decision.last.manifest)
    outcome.reused = len(decision.files) - len(outcome.converted)


def _note_dataset(outcome: Outcome, dataset: manifest.Manifest) -> None:
    outcome.records, outcome.fingerprint = dataset.records, dataset.fingerprint
    outcome.statistics = dataset.statistics


def _note_failure(outcome: Outcome, error: BaseException) -> None:
    statuses: dict[type, status.Status] = {GateError: "gated", LockedError: "locked"}
    outcome.status = statuses.get(type(error), "failed")
    outcome.exit_code = getattr(error, "exit_code", 1)
    outcome.error = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error)


if __name__ == "__main__":
    sys.exit(cli.main(["rebuild", *sys.argv[1:]]))
