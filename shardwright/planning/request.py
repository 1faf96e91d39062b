"""What a read asks for. It is small however many files there are, so it can be in the graph."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Self

from shardwright.core import fields
from shardwright.core.errors import UsageError
from shardwright.planning import picture_weights
from shardwright.planning.table_settings import PathSettings, ReadSettings, TextSettings
from shardwright.sources import inputs, named_splits, registry
from shardwright.sources.detection import annotations
from shardwright.sources.listing import Listing
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions, Search, Source
from shardwright.steps.selecting.selector import Selector
from shardwright.storage import Storage, folders

# Tables and dumps make one split, whatever they are named. TFRecords have rules of their own.
_NOT_DIVIDED = (None, "bson", "tfrecord")


@dataclasses.dataclass
class Request:
    patterns: Sequence[str]
    """Absolute, since workers have another working directory."""
    options: ReadOptions
    collection: str | None = None
    limit: int | None = None
    exact_split: bool = False
    query: str | None = None

    @classmethod
    def of(cls, settings: ReadSettings) -> Self:
        patterns = [folders.join(os.getcwd(), pattern) for pattern in settings.inputs]
        given = settings.of(TextSettings, PathSettings)
        given["image_root"] = settings.image_root and folders.absolute(settings.image_root)
        options = ReadOptions(settings.typed, settings.format, **given)
        request = cls(
            patterns,
            options,
            settings.collection,
            settings.limit,
            settings.exact_split,
            settings.query,
        )
        if not request._source_of_addresses() and settings.query:
            raise UsageError("--query is for a mongodb:// address. For a table, see --where.")
        return request

    def format_at_address(self, storage: Storage) -> str | None:
        """The name of the source that reads the inputs, if they are not files."""
        source = self._source_of_addresses()
        return source.format_of(self._search(storage)) if source else None

    def find(
        self, storage: Storage, output: str | None = None, limit: int | None = None
    ) -> Listing:
        """All the inputs or, with a ``limit``, at least those that hold so many rows."""
        format = self.options.format
        source = self._source_of_addresses() or registry.SOURCES.get(format or "")
        found = source.find(self._search(storage, output, limit)) if source else None
        if found:
            return found
        found = inputs.find(self.patterns, storage, format, self.collection, output)
        of_pictures = self.options.image_path or not (self.options.typed or format in _NOT_DIVIDED)
        return named_splits.divided(found) if of_pictures and not found.splits else found

    def list(self, storage: Storage, output: str | None = None) -> Listing:
        """The files to read, or under a limit their heads."""
        found, reader = self.find(storage, output, self.limit), Reader(self.options, storage.open)
        files = reader.limit(found.files, self.limit) if self.limit else found.files
        root = self.options.image_root
        if root and not (folders.is_remote(root) or os.path.isdir(root)):
            raise UsageError(f"--image-root {root} is not a folder.")
        if self.options.image_path:
            files = picture_weights.weighed(files, reader)
        return dataclasses.replace(found, files=files)

    def _search(
        self, storage: Storage, output: str | None = None, limit: int | None = None
    ) -> Search:
        options, collection = self.options, self.collection
        return Search(self.patterns, storage, options, collection, output, self.query, limit)

    def _source_of_addresses(self) -> type[Source] | None:
        """None for files. Raises unless all inputs, and the format, agree on it."""
        source, *others = {_by_scheme(pattern) for pattern in self.patterns}
        if others:
            raise UsageError("a build reads files or a database, and not both. Name only one kind.")
        named = registry.SOURCES.get(self.options.format or "")
        if named and named.schemes != (source.schemes if source else ()):
            kind = f"a {named.schemes[0]} address" if named.schemes else "files"
            raise UsageError(f"--format {named.name} is for {kind}. Leave it out.")
        return source


def selector(settings: ReadSettings) -> Selector:
    """The steps that a read takes before it casts or decodes anything."""
    exclude, join = (
        [folders.join(os.getcwd(), path) for path in paths]
        for paths in (settings.exclude, settings.join)
    )
    source = registry.SOURCES.get(settings.format or "")
    named = map(fields.parse_feature, settings.feature)
    return Selector(
        where=settings.where,
        exclude=exclude,
        join=next(iter(join), None),
        on=settings.on,
        exclude_on=settings.exclude_on,
        unmatched=settings.unmatched,
        join_prefix=settings.join_prefix,
        sample=settings.sample,
        split_key=settings.split_key,
        stated={each.path: each.kind for each in named if each.kind},
        has_schema=bool(settings.schema_from),
        alias=annotations.SOURCE_ID
        if source and issubclass(source, annotations.AnnotationSource)
        else None,
    )


def _by_scheme(pattern: str) -> type[Source] | None:
    sources = registry.SOURCES.values()
    return next((source for source in sources if pattern.startswith(source.schemes)), None)
