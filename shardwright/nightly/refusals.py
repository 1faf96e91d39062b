"""What a night says, and keeps, when a gate stops it."""

from collections.abc import Sequence

from shardwright.core.errors import GateError
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.results import ChunkResult
from shardwright.dataset.runs import Run
from shardwright.storage.folders import Folder


def refusal(failures: Sequence[str], current: str | None) -> GateError:
    stays = f"{current} stays current" if current else "Nothing was published"
    return GateError(f"{'; '.join(failures)}. {stays}. To publish anyway, pass --force.")


def of_dataset(
    failures: Sequence[str],
    current: str | None,
    root: Folder,
    holder: str,
    dataset: Manifest,
    found: Sequence[ChunkResult],
    run: Run,
) -> GateError:
    """For a dataset that has been built. ``holder`` is the id of the nightly run."""
    return refusal(failures, current)
