"""A TFRecord file in a folder."""

import dataclasses
from collections.abc import Iterator

from shardwright.storage.folders import Folder
from shardwright.tfrecord import framing


@dataclasses.dataclass(frozen=True)
class RecordFile:
    folder: Folder
    name: str
    size: int

    @property
    def path(self) -> str:
        return self.folder.path(self.name)

    def records(self) -> Iterator[bytes]:
        with self.folder.open(self.name) as stream:
            yield from framing.Reader(stream, self.path)
