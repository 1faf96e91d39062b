"""Plans an export for each input model, and refuses exports that would write the same file."""

import contextlib
import dataclasses
import os
import re
import uuid
from collections.abc import Sequence

import xxhash

from shardwright.core.chunk import InputFile
from shardwright.core.errors import UsageError
from shardwright.storage import folders
from shardwright.weights import sources
from shardwright.weights.formats import FORMATS
from shardwright.weights.settings import Dtype, FormatName, WeightsSettings
from shardwright.weights.sources import FolderAt

SUFFIXES = (".h5", ".hdf5", ".keras", ".weights.json")


@dataclasses.dataclass(frozen=True)
class Export:
    """One model to export."""

    source: str
    size: int
    """The bytes to read, with those of its shards."""
    destination: str
    format: FormatName
    dtype: Dtype
    run: str
    architecture: str | None = None

    @property
    def main(self) -> str:
        """The name of the file that is published last."""
        return self.named(FORMATS[self.format].main)

    @property
    def staging(self) -> str:
        """A subfolder of the destination. It is the same in every run, so the next can clear it."""
        return f".shardwright-{xxhash.xxh64_hexdigest(os.fsencode(self.main))}/"

    def named(self, pattern: str) -> str:
        """A file name: ``pattern`` with the model's name in place of ``{}``."""
        return pattern.format(stem(self.source))


def plan(
    inputs: Sequence[InputFile], settings: WeightsSettings, folder_at: FolderAt
) -> list[Export]:
    """One export for each input, except for shards whose index is an input too."""
    architecture = settings.architecture and folders.absolute(settings.architecture)
    if architecture:
        sources.read_architecture(architecture, folder_at)  # A bad one is refused before any work.
    shards = {file.path: _shards_of(file.path, folder_at) for file in inputs}
    in_an_index = {path for sizes in shards.values() for path in sizes}
    run, exports = uuid.uuid4().hex, []
    for file in inputs:
        if shards[file.path] or file.path not in in_an_index:
            parent = folders.absolute(settings.output or file.path.rpartition("/")[0] or "/")
            subfolder = FORMATS[settings.format].subfolder.format(stem(file.path))
            destination = f"{parent.rstrip('/')}/{subfolder}" if subfolder else parent
            size = file.size + sum(shards[file.path].values())
            options = settings.format, settings.dtype, run, architecture
            exports.append(Export(file.path, size, destination, *options))
    _refuse_clashes(exports)
    return exports


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return re.sub(r"(?<=.)(\.weights\.(h5|json)|\.[^.]*)$", "", name, count=1, flags=re.IGNORECASE)


def _shards_of(path: str, folder_at: FolderAt) -> dict[str, int]:
    """The shards that a JSON index lists, as sizes by path. Its export reports a bad index."""
    if path.lower().endswith(".json"):
        with contextlib.suppress(OSError):
            folder, name = sources.place(path, folder_at)
            names, sizes = sources.shards_listed(folder, name), folder.list()
            return {folder.path(shard): sizes.get(shard, 0) for shard in names}
    return {}


def _place(path: str) -> str:
    """A path normalized to detect clashes. Case is folded, since macOS disks ignore it."""
    return path if folders.is_remote(path) else os.path.realpath(path).casefold()


def _refuse_clashes(exports: Sequence[Export]) -> None:
    inputs = {_place(path) for job in exports for path in (job.source, job.architecture) if path}
    writers: dict[str, Export] = {}
    for export in exports:
        folder = export.destination.rstrip("/")
        output = f"{folder}/{export.main}"
        for path in *(f"{folder}/{name}" for name in FORMATS[export.format].optional), output:
            if _place(path) in inputs:
                raise UsageError(f"{path} is an input and would be replaced. Name another -o.")
        if (other := writers.setdefault(_place(output), export)) is not export:
            raise UsageError(
                f"{other.source} and {export.source} would both write {output}. "
                "Rename one, or export them to different folders."
            )
