"""The `Storage` of builds. It goes by the options that Beam has given its own file systems."""

from collections.abc import Iterable
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, S3Options
from apache_beam.options.value_provider import RuntimeValueProvider

from shardwright.core.errors import UsageError
from shardwright.storage import Storage, clients, s3_options
from shardwright.storage.folders import in_stores
from shardwright.storage.object_store import ObjectStore
from transforms.file_systems import FileSystemStore


class BeamStorage(Storage):
    """It holds nothing itself, so no credentials are serialized with a DoFn that has it."""

    def store(self, location: str) -> ObjectStore:
        options = _current_options()
        return clients.shared(location, _Settings.of(options), lambda: _store(location, options))


STORAGE = BeamStorage()


def connect(options: PipelineOptions, locations: Iterable[str]) -> None:
    """Has `STORAGE` go by these options, and raises unless it can reach ``locations``."""
    FileSystems.set_options(options)
    STORAGE.probe(in_stores(locations))


def _current_options() -> Any:
    """A launcher sets them with `connect`, and a runner does on its workers."""
    return FileSystems._pipeline_options or RuntimeValueProvider.runtime_options


class _Settings:
    """The options that decide a client. Beam takes milliseconds to list them, so that is cached."""

    _last: tuple[Any, str] = (None, "")

    @classmethod
    def of(cls, options: Any) -> str:
        if (last := cls._last)[0] is not options:
            values = _as_options(options).get_all_options(drop_default=True)
            own = sorted(item for item in values.items() if item[0].startswith(_CLIENT_OPTIONS))
            last = cls._last = options, repr(own)
        return last[1]


_CLIENT_OPTIONS = (
    "s3_",
    "aws_",
    "gcs_",
    "gcp_",
    "impersonate_",
    "project",
    "hdfs_",
    "azure_",
    "blob_",
)


def _as_options(options: Any) -> PipelineOptions:
    return options if isinstance(options, PipelineOptions) else PipelineOptions([], **options or {})


def _store(location: str, given: Any) -> ObjectStore:
    if not clients.is_supported(location):
        try:
            return FileSystemStore(FileSystems.get_filesystem(location))
        except ValueError:
            raise UsageError(
                f"{location}: give a path, an s3:// or gs:// address, or one that an installed "
                "file system of Beam's takes."
            ) from None
    clients.require_library(location)
    if clients.scheme_of(location) == "s3":
        return clients.new_store(location, _s3_arguments(_as_options(given)))
    return _cloud_storage(_as_options(given))


def _s3_arguments(options: PipelineOptions) -> dict[str, Any]:
    arguments = s3_options.client_arguments(options.get_all_options())
    try:  # Beam 2.78 has --aws_* flags too, and can fetch their values from a secret manager.
        from apache_beam.io.aws.clients import client_options
    except ImportError:
        return arguments
    return {**arguments, **client_options.get_client_kwargs(options, S3Options)}


def _cloud_storage(options: PipelineOptions) -> ObjectStore:
    from apache_beam.internal.gcp import auth
    from apache_beam.io.gcp import gcsio

    from shardwright.storage import gcs

    if not gcs.has_credentials():  # Beam would search for half a minute before it went without.
        auth._Credentials._credentials_init = True
    return gcs.CloudStorage(gcsio.create_storage_client(options, gcs.has_credentials()))
