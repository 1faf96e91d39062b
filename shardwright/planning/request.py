"""What a read asks for. It is small however many files there are, so it can be in the graph."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Self

from shardwright.planning import picture_weights
from shardwright.planning.table_settings import PathSettings, ReadSettings, TextSettings
from shardwright.sources import inputs, registry
from shardwright.sources.listing import Listing
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions, Search
from shardwright.storage import Storage, folders


@dataclasses.dataclass
class Request:
    patterns: Sequence[str]
    """Absolute, since workers have another working directory."""
    options: ReadOptions
    collection: str | None = None
    limit: int | None = None
    exact_split: bool = False

    @classmethod
    def of(cls, settings: ReadSettings) -> Self:
        patterns = [folders.join(os.getcwd(), pattern) for pattern in settings.inputs]
        given = settings.of(TextSettings, PathSettings)
        given["image_root"] = settings.image_root and folders.absolute(settings.image_root)
        options = ReadOptions(settings.typed, settings.format, **given)
        return cls(patterns, options, settings.collection, settings.limit, settings.exact_split)

    def find(self, storage: Storage, output: str | None = None) -> Listing:
        """All the inputs, whatever the limit."""
        format = self.options.format
        search = Search(self.patterns, storage, self.options, self.collection, output)
        found = registry.SOURCES[format].find(search) if format else None
        return found or inputs.find(self.patterns, storage, format, self.collection, output)

    def list(self, storage: Storage, output: str | None = None) -> Listing:
        """The files to read, or under a limit their heads."""
        found, reader = self.find(storage, output), Reader(self.options, storage.open)
        files = reader.limit(found.files, self.limit) if self.limit else found.files
        if self.options.image_path:
            files = picture_weights.weighed(files, reader)
        return dataclasses.replace(found, files=files)
