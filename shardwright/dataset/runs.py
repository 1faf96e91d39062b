"""One attempt at a build, as the launcher planned it."""

import dataclasses
import datetime
import os
import secrets
from collections.abc import Iterable, Sequence
from typing import Protocol

from shardwright.core import checksums
from shardwright.core.chunk import Unit
from shardwright.core.ledger import Entry
from shardwright.dataset import manifest
from shardwright.planning.settings import BuildSettings
from shardwright.sources.inputs import InputFile
from shardwright.storage.folders import Folder

# The step of the entries in `Run.carried`.
CARRIED = "Carried"


def new_id() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


class Supervisor(Protocol):
    """Has a say in whether and how a run is published. It is how ``rebuild`` reaches Commit."""

    @property
    def root(self) -> str:
        """The folder that outlasts the run's own output."""

    def covers(self, file: int) -> bool:
        """Whether ``Run.carried`` accounts for one of ``Run.files``, which is then not read."""

    def approve(
        self, run: "Run", dataset: manifest.Manifest, entries: Sequence[Entry], staging: Folder
    ) -> dict[str, Iterable[bytes]]:
        """Raises to keep the dataset from being published. Gives more files to publish."""

    def finish(self) -> None:
        """Follows the publishing. It may be repeated."""

    def is_finished(self) -> bool: ...


@dataclasses.dataclass(frozen=True)
class Run:
    pipeline: str
    settings: BuildSettings
    output: str
    """``settings.output``, as a worker can find it."""
    files: Sequence[InputFile]
    units: Sequence[Unit]
    classes: manifest.Classes | None = None
    """Classes whose indexes are already given."""
    carried: Sequence[Entry] = ()
    """The entries of units that an earlier run converted, whose files are staged already."""
    supervisor: Supervisor | None = None
    id: str = dataclasses.field(default_factory=new_id)

    @property
    def staging(self) -> str:
        """The subfolder of the output that holds this run's files until they are published."""
        return f"{manifest.STAGING}{self.id}/"

    @property
    def temporary(self) -> str | None:
        """Our folder in ``--temp-dir``. Builds of one output share it, and clear it up."""
        if not self.settings.temp_dir:
            return None
        owner = self.supervisor.root if self.supervisor else self.output
        name = checksums.Checksum(os.fsencode(owner)).hexdigest()
        return f"{self.settings.temp_dir}/shardwright-{name[:12]}"

    @property
    def scratch(self) -> str:
        """A folder for files that only this run needs. It is deleted when the run ends."""
        if self.temporary:
            return f"{self.temporary}/{self.id}"
        return f"{self.output}/{self.staging}scratch"
