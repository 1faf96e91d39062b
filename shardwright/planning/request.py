"""What a read asks for. It is small however many files there are, so it can be in the graph."""

import dataclasses
from collections.abc import Sequence

from shardwright.sources import inputs
from shardwright.sources.inputs import Listing
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions
from shardwright.storage import Storage


@dataclasses.dataclass
class Request:
    patterns: Sequence[str]
    """Absolute, since workers have another working directory."""
    options: ReadOptions
    collection: str | None = None
    limit: int | None = None
    exact_split: bool = False

    def list(self, storage: Storage, output: str | None = None) -> Listing:
        """The files to read, or under a limit their heads."""
        found = inputs.find(self.patterns, storage, self.options.format, self.collection, output)
        if not self.limit:
            return found
        heads = Reader(self.options, storage.open).limit(found.files, self.limit)
        return dataclasses.replace(found, files=heads)
