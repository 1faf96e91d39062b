"""`Storage` over Beam's file systems, through which builds read and write in buckets."""

import contextlib
import functools
import io
import os
import time
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from apache_beam.io.aws.clients.s3 import boto3_client
from apache_beam.io.filesystem import BeamIOError, CompressionTypes
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.core.errors import ShardwrightError, StoreError, UsageError
from shardwright.storage import Storage, buckets
from shardwright.storage.folders import (
    FileInfo,
    Folder,
    IsWanted,
    OnBroken,
    ReadRange,
    in_stores,
    is_remote,
)

_S3_READ = 1024 * 1024
# A new client reads the credentials again, which a login tool may have replaced in their file.
_S3_CLIENT_SECONDS = 60
# One for each thread that may be reading, in a worker of Dataflow too.
_S3_CONNECTIONS = 128


class BeamStorage(Storage):
    def open(self, path: str) -> IO[bytes]:
        if not is_remote(path):
            return super().open(path)
        try:
            return _open(path)
        except Exception:  # Each client has its own error for an object that is not there.
            _require(path)
            raise

    def find(
        self, pattern: str, is_wanted: IsWanted, on_broken: OnBroken = None
    ) -> Iterator[FileInfo]:
        if not is_remote(pattern):
            return super().find(pattern, is_wanted, on_broken)
        folder = pattern.rstrip("/")
        names_object = "/" in folder.partition("://")[2] and not pattern.endswith("/")
        found = _listing(pattern) if names_object else []
        depth = folder.count("/") + 1
        for file in () if found else _listing(f"{folder}/**"):
            *parents, name = file.path.split("/", depth)
            if is_wanted(searched := "/".join(parents), name):
                found.append(file._replace(found_in=searched))
        return iter(sorted(found))

    def glob(self, pattern: str) -> list[str]:
        if not is_remote(pattern):
            return super().glob(pattern)
        return [file.path for file in _listing(pattern)]

    def revision(self, path: str) -> str:
        if not is_remote(path):
            return super().revision(path)
        with _explaining(path):
            _require(path)
            return str(FileSystems.checksum(path))

    def _in_bucket(self, location: str) -> Folder:
        return _RemoteFolder(location)


STORAGE = BeamStorage()


def connect(options: PipelineOptions, locations: Iterable[str]) -> None:
    """Gives Beam's file systems their options, and raises unless they can reach ``locations``.

    Left to Beam, a missing bucket reads as an empty one, and missing credentials are retried for
    minutes.
    """
    FileSystems.set_options(options)
    by_bucket = {tuple(location.split("/")[:3]): location for location in in_stores(locations)}
    for location in by_bucket.values():
        if not buckets.is_bucket(location):
            raise UsageError(f"{location}: give a path, or an s3:// or gs:// address.")
        buckets.client_library(location)
        with buckets.explaining(location):
            buckets.folder_at(location, _beams_client(location, options)).probe()


def _beams_client(location: str, options: PipelineOptions) -> Any:
    """With the endpoint and credentials that the workers will use."""
    if buckets.scheme_of(location) == "s3":
        return boto3_client.Client(options).client
    from apache_beam.io.gcp import gcsio

    if not buckets.has_google_credentials():
        _stay_anonymous()
    return gcsio.GcsIO(pipeline_options=options).client


def _s3_client(**arguments: Any) -> Any:
    """Threads share it. After a fork, two processes would share its connections, so they do not."""
    environment = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    period = time.monotonic() // _S3_CLIENT_SECONDS
    return _cached_s3_client((os.getpid(), environment, period), **arguments)


@functools.lru_cache(4)
def _cached_s3_client(key: object, **arguments: Any) -> Any:
    import boto3
    from botocore.config import Config
    from botocore.handlers import add_expect_header

    arguments.setdefault("config", Config(max_pool_connections=_S3_CONNECTIONS))
    client = boto3.session.Session().client(**arguments)
    # If the connection ends inside a "100 Continue", botocore spins for ever. So ask for none.
    client.meta.events.unregister("before-call.s3", add_expect_header)
    return client


# For each call to S3, Beam makes ``boto3.session.Session().client(...)``. That takes a tenth of a
# second, and a new connection.
if boto3_client.boto3:
    _session = types.SimpleNamespace(client=_s3_client)
    boto3_client.boto3 = types.SimpleNamespace(
        session=types.SimpleNamespace(Session=lambda: _session)
    )


def _stay_anonymous() -> None:
    """Beam would search for credentials for half a minute before it did the same."""
    from apache_beam.internal.gcp import auth

    auth._Credentials._credentials_init = True


def _open(path: str) -> IO[bytes]:
    stream: IO[bytes] = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
    if path.startswith("s3://") and isinstance(stream, io.BufferedReader):
        # Beam reads 16 MiB ahead, past the end of a range too. Its download is one open stream,
        # so smaller reads cost no more requests.
        return io.BufferedReader(stream.detach(), _S3_READ)
    return stream


def _require(path: str) -> None:
    if not FileSystems.exists(path):
        raise FileNotFoundError(f"{path} does not exist")


def _listing(pattern: str) -> list[FileInfo]:
    with _explaining(pattern):
        found = FileSystems.match([pattern])[0].metadata_list
    return [
        FileInfo(file.path, file.size_in_bytes, file.last_updated_in_seconds)
        for file in found
        if not file.path.endswith("/")
    ]


class _RemoteFolder(Folder):
    """A folder exists only as the prefix of its objects, and a move is a copy and a delete."""

    def __init__(self, location: str) -> None:
        if set(location) & set("*?["):
            raise ShardwrightError(
                f"{location}: Beam would read *, ? or [ as a glob. Leave it out."
            )
        self.location = location.rstrip("/")

    def list(self, subfolder: str = "") -> dict[str, int]:
        sizes = {}
        for file in _listing(self.path(subfolder) + "**"):
            name, slash, _ = file.path.removeprefix(self.path(subfolder)).partition("/")
            sizes[name + slash] = 0 if slash else file.size
        return sizes

    def open(self, name: str) -> IO[bytes]:
        with _explaining(self.path(name)):
            _require(self.path(name))
            return _open(self.path(name))

    def range_reader(self) -> ReadRange:
        """Not through `open`, which takes three requests and reads megabytes ahead."""
        system: Any = FileSystems.get_filesystem(self.location)
        is_s3 = buckets.scheme_of(self.location) == "s3"

        @functools.cache
        def reader(process: int) -> ReadRange:
            with buckets.explaining(self.location):
                beams = boto3_client.Client(system._options) if is_s3 else system._gcsIO()
            return buckets.folder_at(self.location, beams.client).range_reader()

        return lambda name, offset, length: reader(os.getpid())(name, offset, length)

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
            paths += [file.path for file in _listing(path + "**")] if path.endswith("/") else [path]
        if paths:
            with _explaining(self.location):
                FileSystems.delete(paths)


class _S3Upload(io.BufferedWriter):
    """Beam's upload with a fault mended, through private names of its uploader."""

    def __init__(self, raw: Any) -> None:
        super().__init__(raw)
        self._uploader = raw._uploader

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
