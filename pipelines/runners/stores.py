"""Tries each bucket once before a job starts.

Left to Beam, a missing bucket reads as an empty one, and missing credentials are retried for
minutes.
"""

from collections.abc import Iterable
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.core.errors import UsageError
from shardwright.storage import buckets
from shardwright.storage.folders import is_remote


def connect(options: PipelineOptions, locations: Iterable[str]) -> None:
    """Gives Beam's file systems their options, and raises unless they can reach ``locations``."""
    FileSystems.set_options(options)
    by_bucket = {
        tuple(location.split("/")[:3]): location for location in locations if is_remote(location)
    }
    for location in by_bucket.values():
        if not buckets.is_bucket(location):
            raise UsageError(f"{location}: give a path, or an s3:// or gs:// address.")
        buckets.client_library(location)
        with buckets.explaining(location):
            buckets.folder_at(location, _beams_client(location, options)).probe()


def _beams_client(location: str, options: PipelineOptions) -> Any:
    """With the endpoint and credentials that the workers will use."""
    if buckets.scheme_of(location) == "s3":
        from apache_beam.io.aws.clients.s3 import boto3_client

        return boto3_client.Client(options).client
    from apache_beam.io.gcp import gcsio

    if not buckets.has_google_credentials():
        _stay_anonymous()
    return gcsio.GcsIO(pipeline_options=options).client


def _stay_anonymous() -> None:
    """Beam would search for credentials for half a minute before it did the same."""
    from apache_beam.internal.gcp import auth

    auth._Credentials._credentials_init = True
