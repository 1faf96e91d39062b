"""``shardwright rebuild``: the nightly job.

Beam takes longer to import than a night without changes takes to find that out, so this module
imports it only for a build or for a bucket.
"""

import dataclasses
import functools
import importlib
import os
import sys
import time
from collections.abc import Sequence

from pipelines import cli, commands
from shardwright.core.errors import GateError, LockedError, ShardwrightError, UsageError
from shardwright.dataset import manifest, runs, versions
from shardwright.dataset.runs import Run
from shardwright.nightly import locks, recipes, retention, status
from shardwright.nightly.decisions import Night, Orders, survey
from shardwright.nightly.releases import Release
from shardwright.nightly.status import Outcome
from shardwright.planning import file_changes, reuse_index
from shardwright.storage import Storage, folders
from shardwright.storage.folders import Folder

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
        _note(outcome, survey(recipe, orders, root, storage))
        return outcome.model_copy(update={"status": "planned", "exit_code": 0})
    try:
        with locks.claimed(root, outcome.run) as claim:
            status.write(root, outcome)
            try:
                _work(recipe, orders, flags, storage, claim, outcome)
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
    claim: locks.Claim,
    outcome: Outcome,
) -> None:
    night = survey(recipe, orders, claim.root, storage)
    file_changes.remember(claim.root, night.stamps, night.digests)
    _note(outcome, night)
    if night.plan:
        version = night.pointer.next_name(versions.now())
        claim.mark(version)
        dataset = _build(recipe, night, orders, flags, claim, version)
        outcome.status = "held" if night.pointer.held else "published"
        outcome.version, outcome.warnings = version, outcome.warnings + dataset.warnings
        _note_dataset(outcome, dataset)
    else:
        outcome.status = "unchanged"
    outcome.removed = retention.clean_up(claim, recipe.nightly.keep, recipe.nightly.keep_days)


def _build(
    recipe: recipes.Recipe,
    night: Night,
    orders: Orders,
    flags: list[str],
    claim: locks.Claim,
    version: str,
) -> manifest.Manifest:
    with commands.importing():
        from pipelines import builds, runners
        from transforms.storage import STORAGE

    plan, root = night.plan, claim.root.location
    assert plan
    # Too many rejects are a gate here, which --force can open.
    settings = night.settings.model_copy(
        update={"output": claim.root.path(versions.VERSIONS + version), "max_rejects": "100%"}
    )
    runner = runners.pick(flags, settings.workers, settings.locations)
    if not runner.waits:
        raise UsageError("rebuild waits for its job, so it cannot be detached or a dry run.")
    job = importlib.import_module(f"pipelines.{recipe.nightly.pipeline}").job(settings)
    if {file.path for file in job.inputs} - night.stamps.keys():
        raise ShardwrightError("the inputs changed while they were being listed. Run again.")

    def supervise(run: Run, staging: Folder) -> Run:
        entries, carried = (
            reuse_index.carry(plan, *night.base, run, staging) if night.base else ([], {})
        )
        release = Release(
            root=root,
            claim=claim.run,
            version=version,
            gates=recipe.gates,
            force=orders.force,
            stamps=night.stamps,
            digests=night.digests,
            basis=night.basis,
            carried=carried,
            folder_at=STORAGE.folder,
            stamp=STORAGE.stamp,
        )
        classes = run.classes or night.classes
        return dataclasses.replace(run, classes=classes, carried=entries, supervisor=release)

    job = dataclasses.replace(job, plan=functools.partial(plan.units, job.plan), prepare=supervise)
    dataset = builds.build(job, runner)
    assert dataset, "the runner waits"
    return dataset


def _note(outcome: Outcome, night: Night) -> None:
    outcome.current, outcome.warnings = night.pointer.current, list(night.warnings)
    if night.plan:
        converted = night.plan.converted(night.files)
        outcome.reason = night.plan.reason
        outcome.converted = [night.files[index].path for index in converted]
    elif night.base:
        _note_dataset(outcome, night.base.manifest)
    outcome.reused = len(night.files) - len(outcome.converted)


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
