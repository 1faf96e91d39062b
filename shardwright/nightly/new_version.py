"""What ``rebuild`` adds to a commit: the gates before it, and the move of the pointer after it."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from shardwright.core.errors import ShardwrightError
from shardwright.dataset import manifest, versions
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.results import ChunkResult
from shardwright.dataset.runs import Run
from shardwright.dataset.staged_plan import StagedPlan
from shardwright.dataset.statistics import drift, stored
from shardwright.dataset.statistics.summary import SplitSummary, Summary
from shardwright.nightly import refusals
from shardwright.nightly.gates import Gates
from shardwright.nightly.locks import Lock
from shardwright.planning import file_changes, reuse_index
from shardwright.sources.source import ReadOptions
from shardwright.steps.pictures import stored_checks
from shardwright.storage import Storage
from shardwright.storage.folders import Folder


@dataclasses.dataclass(frozen=True)
class NewVersion:
    """A `commit.Supervisor`. It travels to the worker that runs Commit."""

    storage: Storage
    reading: ReadOptions
    root: str
    holder: str
    """The id of the nightly run that holds the lock on ``root``."""
    version: str
    gates: Gates
    force: bool
    classes: manifest.Classes | None
    basis: dict[str, Any]
    is_reusable: bool
    outdated_version: str | None
    checked_in: str | None = None

    @property
    def keeps_checks(self) -> bool:
        return not self.is_reusable

    def outdated(self) -> Manifest | None:
        return manifest.read(self._folder(name)) if (name := self.outdated_version) else None

    def approve(
        self,
        dataset: Manifest,
        summary: Summary,
        plan: StagedPlan,
        found: Sequence[ChunkResult],
        run: Run,
    ) -> dict[str, Iterable[bytes]]:
        file_changes.Watcher(self.storage, self.reading).require_unchanged(plan.files())
        current = versions.read(self.storage.folder(self.root)).current
        old = manifest.read(self._folder(current)) if current else None
        failures = list(self.gates.failures(old, dataset))
        if current and old and self.gates.compares_values:
            failures += self._failures_of_values(current, old, dataset, summary)
        if failures and not self.force:
            root = self.storage.folder(self.root)
            raise refusals.of_dataset(failures, current, root, self.holder, dataset, found, run)
        dataset.warnings += [f"published by force: {failure}" for failure in failures]
        checks = stored_checks.files(run.staging)
        dataset.extras += [reuse_index.NAME, *checks]
        reusable = found if self.is_reusable else ()
        return {
            reuse_index.NAME: reuse_index.lines(self.basis, plan, reusable, run.staging)
        } | checks

    def _failures_of_values(
        self, current: str, old: Manifest, new: Manifest, summary: Summary
    ) -> Iterable[str]:
        try:
            before = drift.Side(old, stored.of_whole(self._folder(current), old))
        except ShardwrightError as error:  # As a failure, it lets --force replace that version.
            return [f"the values cannot be compared: {str(error).partition('. ')[0]}"]
        after = drift.Side(new, SplitSummary.total(summary.splits.values()))
        return self.gates.of_values(before, after)

    def finish(self) -> None:
        if self.is_finished():
            return
        root, dataset = self.storage.folder(self.root), manifest.read(self._folder(self.version))
        new = versions.Version(
            name=self.version, records=dataset.records, fingerprint=dataset.fingerprint
        )
        Lock(root, self.holder).replace_pointer(
            versions.read(root).with_version(new, versions.now())
        )

    def is_finished(self) -> bool:
        listed = versions.read(self.storage.folder(self.root)).versions
        return any(version.name == self.version for version in listed)

    def _folder(self, version: str) -> Folder:
        return self.storage.folder(f"{self.root}/{versions.VERSIONS}{version}")
