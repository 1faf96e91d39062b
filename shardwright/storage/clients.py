"""Makes the client of each store once in a process, and says what to install for it."""

import contextlib
import importlib.util
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from shardwright.core import addresses
from shardwright.core.errors import ShardwrightError, StoreError
from shardwright.core.wording import first_line
from shardwright.storage.object_store import ObjectStore

# The module that each scheme needs, its package, and the extra that installs it for builds.
_LIBRARIES = {
    "s3": ("boto3", "boto3", "aws"),
    "gs": ("google.cloud.storage", "google-cloud-storage", "gcp"),
}
# Where a client connects to, and as whom.
_VARIABLES = (
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION", "AWS_PROFILE"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("STORAGE_EMULATOR_HOST", "GOOGLE_APPLICATION_CREDENTIALS"),
)
_stores: dict[Hashable, ObjectStore] = {}
_making = threading.Lock()
_s3_defaults: dict[str, Any] = {}


def scheme_of(location: str) -> str:
    return location.partition("://")[0]


def is_supported(location: str) -> bool:
    """Whether this is an address in S3 or Cloud Storage."""
    return "://" in location and scheme_of(location) in _LIBRARIES


def require_library(location: str) -> None:
    if not is_supported(location):
        raise ShardwrightError(f"{location}: only paths, s3:// and gs:// addresses can be read.")
    module, package, extra = _LIBRARIES[scheme_of(location)]
    try:
        importlib.import_module(module)
    except ImportError:
        if not importlib.util.find_spec("apache_beam"):  # The extra would bring Beam with it.
            raise ShardwrightError(f"{location} needs a client: pip install {package}") from None
        raise ShardwrightError(
            f"{location} needs the {extra} extra. In Shardwright's folder: pip install '.[{extra}]'"
        ) from None


@contextlib.contextmanager
def using(s3_arguments: Mapping[str, Any]) -> Iterator[None]:
    """For a command: has `default_store` go by its flags."""
    _s3_defaults.update(s3_arguments)
    try:
        yield
    finally:
        _s3_defaults.clear()


def default_store(location: str) -> ObjectStore:
    return shared(location, (*_s3_defaults.items(),), lambda: new_store(location, {**_s3_defaults}))


def new_store(location: str, s3_arguments: Mapping[str, Any]) -> ObjectStore:
    require_library(location)
    if scheme_of(location) == "s3":
        from shardwright.storage.s3 import S3

        return S3(s3_arguments)
    from shardwright.storage import gcs

    return gcs.CloudStorage(gcs.default_client())


def shared(location: str, settings: Hashable, make: Callable[[], ObjectStore]) -> ObjectStore:
    """The store that ``make`` has given for the same scheme, settings and environment."""
    key = (scheme_of(location), settings, *map(os.environ.get, _VARIABLES))
    if not (store := _stores.get(key)):
        with _making:
            try:
                store = _stores[key] = _stores.get(key) or make()
            except ShardwrightError:
                raise
            except Exception as error:  # A profile that is not there, or a malformed endpoint.
                cause = addresses.without_login(first_line(str(error)))
                raise StoreError(f"{location}: the client cannot be set up: {cause}") from error
    return store


def forget() -> None:
    """After a fork, two processes would otherwise share a client's connections."""
    global _making
    _making = threading.Lock()
    _stores.clear()


os.register_at_fork(after_in_child=forget)
