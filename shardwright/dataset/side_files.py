"""Lists that are too long for the manifest. Each is a JSON Lines file, read only when used."""

import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import pydantic

from shardwright.core import checksums
from shardwright.core.errors import ShardwrightError
from shardwright.dataset.stored_work import ChecksummedFile
from shardwright.storage.folders import Folder

# Files are opened and deleted by these names, so none may lead out of the dataset's folder.
FileName = Annotated[str, pydantic.Field(pattern=r"^\w[\w.-]*$")]
MaybeHiddenName = Annotated[str, pydantic.Field(pattern=r"^\.?\w[\w.-]*$")]
Hash = Annotated[str, pydantic.Field(pattern=r"^[0-9a-f]{32}$")]


class SideFile(pydantic.BaseModel):
    name: FileName
    lines: int
    checksum: Hash


def write(folder: Folder, name: str, items: Iterable[pydantic.BaseModel]) -> SideFile:
    lines = 0
    with ChecksummedFile(folder, name) as file:
        for item in items:
            file.write(json.dumps(item.model_dump()).encode() + b"\n")
            lines += 1
    return SideFile(name=name, lines=lines, checksum=file.described().checksum)


def read(folder: Folder, described: SideFile) -> list[bytes]:
    """The file's lines. Raises unless it is the file that the manifest describes."""
    return checked_content(folder, described.name, described.checksum).splitlines()


def checked_content(folder: Folder, name: str, checksum: str) -> bytes:
    """Any small file of which the manifest has the checksum."""
    try:
        with folder.open(name) as file:
            content = file.read()
    except FileNotFoundError:
        raise ShardwrightError(f"{folder.path(name)} is missing") from None
    if checksums.Checksum(content).hexdigest() != checksum:
        raise ShardwrightError(f"{folder.path(name)} does not match the manifest's checksum")
    return content


class SideFileItems(Sequence[Any]):
    """Stands in for a list. It knows its length without reading the file."""

    def __init__(self, folder: Folder, file: SideFile, model: type[pydantic.BaseModel]) -> None:
        self._folder, self._file, self._model = folder, file, model

    @functools.cached_property
    def _items(self) -> list[Any]:
        lines = read(self._folder, self._file)
        return [self._model.model_validate(json.loads(line)) for line in lines]

    def __len__(self) -> int:
        return self._file.lines

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._items == list(other)
