"""The part that ``rebuild`` plays inside a pipeline, around the publishing of a version."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shardwright.core.errors import GateError
from shardwright.core.ledger import Entry
from shardwright.dataset import manifest, versions
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.runs import Run
from shardwright.nightly.gates import Gates
from shardwright.nightly.locks import Claim
from shardwright.planning import file_changes, reuse_index
from shardwright.storage.folders import Folder


@dataclasses.dataclass(frozen=True)
class Release:
    """A `runs.Supervisor`. It travels to the worker that runs Commit."""

    root: str
    claim: str
    version: str
    gates: Gates
    force: bool
    stamps: Mapping[str, str]
    digests: Mapping[str, str]
    basis: dict[str, Any]
    carried: Mapping[int, list[int]]
    folder_at: Callable[[str], Folder]
    stamp: Callable[[str], str]

    def covers(self, file: int) -> bool:
        return file in self._carried_files

    @functools.cached_property
    def _carried_files(self) -> set[int]:
        return {index for own in self.carried.values() for index in own}

    def approve(
        self, run: Run, dataset: Manifest, entries: Sequence[Entry], staging: Folder
    ) -> dict[str, Iterable[bytes]]:
        file_changes.require_unchanged(self.stamps, self.stamp)
        current = versions.read(self.folder_at(self.root)).current
        old = manifest.read(self._folder(current)) if current else None
        failures = list(self.gates.failures(old, dataset))
        if failures and not self.force:
            raise refusal(failures, current)
        dataset.warnings += [f"published by force: {failure}" for failure in failures]
        for file in dataset.inputs:
            file.digest = self.digests[file.path]
        dataset.extras.append(reuse_index.NAME)
        return {
            reuse_index.NAME: reuse_index.lines(run, entries, self.basis, self.carried, staging)
        }

    def finish(self) -> None:
        if self.is_finished():
            return
        root, dataset = self.folder_at(self.root), manifest.read(self._folder(self.version))
        new = versions.Version(
            name=self.version, records=dataset.records, fingerprint=dataset.fingerprint
        )
        Claim(root, self.claim).point(versions.read(root).with_version(new, versions.now()))

    def is_finished(self) -> bool:
        listed = versions.read(self.folder_at(self.root)).versions
        return any(version.name == self.version for version in listed)

    def _folder(self, version: str) -> Folder:
        return self.folder_at(f"{self.root}/{versions.VERSIONS}{version}")


def refusal(failures: Sequence[str], current: str | None) -> GateError:
    stays = f"{current} stays current" if current else "Nothing was published"
    return GateError(f"{'; '.join(failures)}. {stays}. To publish anyway, pass --force.")
