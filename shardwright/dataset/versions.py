"""The versions in the output of ``rebuild``, and the one small file that says which is current."""

import datetime
import json
from typing import Self

import pydantic

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import manifest
from shardwright.storage import Storage
from shardwright.storage.folders import Folder

FORMAT_VERSION = 1
POINTER = "current.json"
VERSIONS = "versions/"
RUNS = "runs/"
# Sorts by time, and has no colon, which some file systems and Hadoop's paths refuse.
_NAME = "%Y%m%dT%H%M%SZ"
NAME_PATTERN = r"^\d{8}T\d{6}Z$"


class Version(pydantic.BaseModel):
    name: str = pydantic.Field(pattern=NAME_PATTERN)
    records: int
    fingerprint: str
    pinned: bool = False
    superseded: datetime.datetime | None = None
    """When this version stopped being either the current version or the newest."""


class Pointer(pydantic.BaseModel):
    """The content of ``current.json``: the published versions, and which of them is current."""

    format_version: int = FORMAT_VERSION
    current: str | None = pydantic.Field(default=None, pattern=NAME_PATTERN)
    held: bool = False
    """Whether a rollback keeps newer versions from becoming current."""
    versions: list[Version] = []
    """Oldest first."""

    @property
    def newest(self) -> str | None:
        return self.versions[-1].name if self.versions else None

    def find(self, name: str) -> Version:
        """The version with this name, or with this unique prefix of a name, such as a date."""
        start = name.removeprefix(VERSIONS).replace("-", "").replace(":", "").rstrip("/").upper()
        fitting = [version for version in self.versions if version.name.startswith(start)]
        if len(fitting) == 1 and start:
            return fitting[0]
        names = some([version.name for version in reversed(fitting or self.versions)], 10)
        cause = "names several versions" if fitting else "is no version"
        raise ShardwrightError(f"{name} {cause}. There are {names or 'none'}.")

    def with_version(self, new: Version, now: datetime.datetime) -> Self:
        """A copy with ``new`` added. It becomes current unless a rollback is in force."""
        if self.newest and self.newest >= new.name:
            raise ShardwrightError(f"{self.newest} was published meanwhile, so {new.name} was not.")
        grown = self.model_copy(update={"versions": [*self.versions, new]})
        return grown.moved(self.current if self.held else new.name, self.held, now)

    def moved(self, current: str | None, held: bool, now: datetime.datetime) -> Self:
        """A copy with ``current`` and ``held`` set, and each ``superseded`` time updated."""
        versions = []
        for version in self.versions:
            since = None if version.name in (current, self.newest) else version.superseded or now
            versions.append(version.model_copy(update={"superseded": since}))
        return self.model_copy(update={"current": current, "held": held, "versions": versions})

    def expired(self, keep: int, keep_days: float, now: datetime.datetime) -> list[Version]:
        """The versions to delete: unpinned, not the newest ``keep``, superseded long enough."""
        return [
            version
            for version in self.versions[:-keep]
            if not version.pinned
            and version.superseded
            and (now - version.superseded).total_seconds() >= keep_days * 86_400
        ]

    def next_name(self, now: datetime.datetime) -> str:
        """A new version's name: ``now``, or a second after the newest name if that is later."""
        name = now.strftime(_NAME)
        if self.newest and name <= self.newest:
            newest = datetime.datetime.strptime(self.newest, _NAME)
            return (newest + datetime.timedelta(seconds=1)).strftime(_NAME)
        return name


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def read(root: Folder) -> Pointer:
    """Reads ``current.json``. Gives an empty pointer if nothing has been published."""
    path = root.path(POINTER)
    try:
        with root.open(POINTER) as file:
            content = json.loads(file.read())
        if content["format_version"] > FORMAT_VERSION:
            raise ShardwrightError(f"{path} is from a later release. Upgrade Shardwright.")
        return Pointer.model_validate(content)
    except (FileNotFoundError, NotADirectoryError):
        return Pointer()
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ShardwrightError(f"{path} is damaged, or is not Shardwright's.") from None


def folder_of(root: Folder, name: str) -> Folder:
    return Storage().folder(root.path(VERSIONS + name))


def resolve(folder: Folder, version: str | None = None) -> Folder:
    """The folder of the current or the named version, or ``folder`` if it has no versions."""
    pointer = read(folder)
    name = pointer.find(version).name if version else pointer.current
    return folder_of(folder, name) if name else folder


def read_manifest(location: str, storage: Storage) -> manifest.Manifest:
    """The manifest of a dataset or, for the output of ``rebuild``, of its current version."""
    return manifest.read(resolve(storage.folder(location)))
