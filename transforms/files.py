"""Files on any of Beam's file systems, in the shapes that the plain modules take."""

import contextlib
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from apache_beam.io.filesystem import BeamIOError, CompressionTypes
from apache_beam.io.filesystems import FileSystems

from shardwright.core.errors import ShardwrightError, StoreError
from shardwright.planning import file_changes
from shardwright.sources import inputs
from shardwright.sources.inputs import InputFile
from shardwright.storage.folders import LocalFolder, WritableFolder, is_remote

_S3_READ = 1024 * 1024


def open_raw(path: str) -> IO[bytes]:
    """The stored bytes, whatever the name says of compression."""
    stream: IO[bytes] = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
    if path.startswith("s3://") and isinstance(stream, io.BufferedReader):
        # Beam reads 16 MiB ahead, past the end of a range too. Its download is one open stream,
        # so smaller reads cost no more requests.
        return io.BufferedReader(stream.detach(), _S3_READ)
    return stream


def match(patterns: Iterable[str], suffixes: tuple[str, ...]) -> list[InputFile]:
    """The files that ``patterns`` name, in order. In a folder, those with one of ``suffixes``."""
    return inputs.match(patterns, suffixes, _match_anywhere)


def stamp(path: str) -> str:
    """Text that changes when the file's content does."""
    if not is_remote(path):
        return file_changes.on_disk(path)
    with _explaining(path):
        if not FileSystems.exists(path):
            raise FileNotFoundError(f"{path} does not exist")
        return str(FileSystems.checksum(path))


def _match_anywhere(pattern: str, suffixes: tuple[str, ...]) -> Iterator[InputFile]:
    return (_match_remote if is_remote(pattern) else inputs.match_local)(pattern, suffixes)


def _match_remote(pattern: str, suffixes: tuple[str, ...]) -> Iterator[InputFile]:
    folder = pattern.rstrip("/")
    names_object = "/" in folder.partition("://")[2] and not pattern.endswith("/")
    found = listing(pattern) if names_object else []
    depth = folder.count("/") + 1
    found = found or [
        file
        for file in listing(f"{folder}/**")
        if inputs.is_wanted(file.path.split("/", depth)[-1], suffixes)
    ]
    for file in sorted(found, key=lambda file: file.path):
        yield InputFile(file.path, file.size_in_bytes, file.last_updated_in_seconds)


def listing(pattern: str) -> list[Any]:
    with _explaining(pattern):
        found = FileSystems.match([pattern])[0].metadata_list
    return [file for file in found if not file.path.endswith("/")]


def folder_at(location: str) -> WritableFolder:
    return _RemoteFolder(location) if is_remote(location) else LocalFolder(location)


class _RemoteFolder(WritableFolder):
    """A folder exists only as the prefix of its objects, and a move is a copy and a delete."""

    def __init__(self, location: str) -> None:
        if set(location) & set("*?["):
            raise ShardwrightError(
                f"{location}: Beam would read *, ? or [ as a glob. Leave it out."
            )
        self.location = location.rstrip("/")

    def list(self, subfolder: str = "") -> dict[str, int]:
        sizes = {}
        for file in listing(self.path(subfolder) + "**"):
            name, slash, _ = file.path.removeprefix(self.path(subfolder)).partition("/")
            sizes[name + slash] = 0 if slash else file.size_in_bytes
        return sizes

    def open(self, name: str) -> IO[bytes]:
        with _explaining(self.path(name)):
            if not FileSystems.exists(self.path(name)):
                raise FileNotFoundError(f"{self.path(name)} does not exist")
            return open_raw(self.path(name))

    def create(self, name: str) -> IO[bytes]:
        raw = CompressionTypes.UNCOMPRESSED
        stream: IO[bytes] = FileSystems.create(self.path(name), compression_type=raw)
        if self.location.startswith("s3://") and isinstance(stream, io.BufferedWriter):
            return _S3Upload(stream.detach())
        return stream

    def copy_in(self, sources: Mapping[str, str]) -> None:
        if sources:
            with _explaining(self.location):
                FileSystems.copy([*sources.values()], [*map(self.path, sources)])

    def move(self, targets: Mapping[str, str]) -> None:
        if targets:
            with _explaining(self.location):
                FileSystems.rename([*map(self.path, targets)], [*map(self.path, targets.values())])

    def delete(self, names: Iterable[str]) -> None:
        paths = []
        for path in map(self.path, names):
            paths += [file.path for file in listing(path + "**")] if path.endswith("/") else [path]
        if paths:
            with _explaining(self.location):
                FileSystems.delete(paths)


class _S3Upload(io.BufferedWriter):
    """Beam's upload with two faults mended, through private names of its uploader."""

    def __init__(self, raw: Any) -> None:
        from botocore.handlers import add_expect_header

        super().__init__(raw)
        self._uploader = raw._uploader
        # If the connection ends inside a "100 Continue", botocore spins for ever. So ask for none.
        self._uploader._client.client.meta.events.unregister("before-call.s3", add_expect_header)

    def close(self) -> None:
        # Beam would complete the upload of an empty file with no parts, which S3 refuses.
        if not self.closed and self.tell() == 0:
            self._uploader._write_to_s3(b"")
        super().close()


@contextlib.contextmanager
def _explaining(location: str) -> Iterator[None]:
    try:
        yield
    except BeamIOError as error:
        cause: BaseException = error
        while details := getattr(cause, "exception_details", None):
            cause = next(iter(details.values()))
        raise StoreError(f"{location}: {cause}") from error
