"""The few requests that we make of an object store, each retried with backoff.

A subclass makes them with the store's own client. Every ``path`` is a whole address.
"""

import contextlib
import functools
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, ClassVar, NamedTuple, ParamSpec, Protocol, TypeVar

from shardwright.core.errors import ChangedError, ConflictError, ShardwrightError, StoreError
from shardwright.storage import refusals
from shardwright.storage.folders import FileInfo
from shardwright.storage.refusals import Action, Refusal

# For how long a request is retried: if there is no answer, which outlasts a store's restart, and
# if the store says that it is busy or broken.
SECONDS_WITHOUT_ANSWER = 120.0
SECONDS_OF_ERRORS = 40.0
# Until a store has answered, and after it was given up on, its address may well be wrong.
SECONDS_IN_DOUBT = 6.0
FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# One for each thread that may be reading, in a worker of Dataflow too.
CONNECTIONS = 128

_thread = threading.local()
_in_jobs: set[object] = set()
_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


class Page(NamedTuple):
    files: list[FileInfo]
    """The path of a subfolder ends in a slash."""
    token: str | None
    """What to ask for next. Only its absence ends a listing: a page may be empty."""


class PartUpload(Protocol):
    """A large object on its way. It appears whole with `finish`, or not at all."""

    def send(self, part: bytes) -> None: ...

    def finish(self, last: bytes) -> None: ...

    def abort(self) -> None: ...


@contextlib.contextmanager
def in_a_job() -> Iterator[None]:
    """For a worker: the launcher has reached each store, so no address is in doubt meanwhile."""
    _in_jobs.add(token := object())
    try:
        yield
    finally:
        _in_jobs.discard(token)


def split(path: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


def retried(
    action: Action,
) -> Callable[[Callable[_Arguments, _Answer]], Callable[_Arguments, _Answer]]:
    """`ObjectStore.request` for a method whose first argument is a path."""

    def decorate(method: Callable[_Arguments, _Answer]) -> Callable[_Arguments, _Answer]:
        @functools.wraps(method)
        def retrying(*arguments: Any, **keywords: Any) -> Any:
            store, path = arguments[:2]
            return store.request(action, path, lambda: method(*arguments, **keywords))

        return retrying

    return decorate


class ObjectStore:
    """Threads share it. A request for an object that is not there raises `FileNotFoundError`."""

    largest_download: ClassVar[int] = 1 << 30
    """The most bytes to ask of `get` at once."""
    has_conditional_writes = True
    has_checksums = True
    """Whether the store guards an object, so that it is sound while its revision holds."""
    _is_up: bool | None = None
    """None until it has answered, and False once it has been given up on."""

    def request(self, action: Action, path: str, call: Callable[[], _Answer]) -> _Answer:
        """Makes a call that is safe to repeat. Whatever the client raises becomes one line."""
        first_failure, pause = None, FIRST_PAUSE
        while True:
            _thread.has_retried = first_failure is not None
            try:
                answer = call()
            except (ShardwrightError, FileNotFoundError):
                raise
            except Exception as error:  # The clients have no base class for their errors.
                refusal = self.refusal(error)
                if refusal.status and not refusal.is_transient:
                    self._is_up = True
                first_failure = first_failure or time.monotonic()
                if not refusal.is_transient or self._has_waited(refusal, first_failure):
                    raise error_for(refusal, action, path) from error
            else:
                self._is_up = True
                return answer
            time.sleep(pause * random.uniform(0.5, 1))  # So that workers do not return together.
            pause = min(2 * pause, _LONGEST_PAUSE)

    def has_just_retried(self) -> bool:
        """Whether this thread's last request was sent more than once."""
        return bool(_thread.has_retried)

    def _has_waited(self, refusal: Refusal, since: float) -> bool:
        seconds = SECONDS_OF_ERRORS if refusal.status else SECONDS_WITHOUT_ANSWER
        is_up = bool(refusal.status or _in_jobs) if self._is_up is None else self._is_up
        if time.monotonic() - since < (seconds if is_up else SECONDS_IN_DOUBT):
            return False
        self._is_up = False
        return True

    def list(self, prefix: str, is_deep: bool = False) -> Iterator[FileInfo]:
        """All whose paths start with ``prefix``, in any order. Unless deep, to the next slash."""
        token = None
        while True:
            page = self.page(prefix, is_deep, token)
            yield from page.files
            if not page.token:
                return
            if page.token == token:
                raise StoreError(f"{prefix}: the store sends the same page of a listing again.")
            token = page.token

    def refusal(self, error: Exception) -> Refusal:
        """What one of the client's errors says."""
        raise NotImplementedError

    def page(self, prefix: str, is_deep: bool, token: str | None, most: int = 1000) -> Page:
        raise NotImplementedError

    def stat(self, path: str) -> FileInfo:
        raise NotImplementedError

    def get(self, path: str, start: int, stop: int, revision: str = "") -> IO[bytes]:
        """The stored bytes of a range, or fewer if the object ends. The caller retries.

        Raises `ChangedError` unless the object still has ``revision``, if one is given.
        """
        raise NotImplementedError

    def get_head(self, path: str, length: int) -> tuple[FileInfo, IO[bytes] | None]:
        """`stat` and, if the same request can give them, the first bytes."""
        return self.stat(path), None

    def put(self, path: str, content: bytes) -> None:
        raise NotImplementedError

    def upload(self, path: str) -> PartUpload:
        raise NotImplementedError

    def abort_uploads(self, prefix: str) -> None:
        """Those that killed processes have left open, in a store that bills for them."""

    def copy(self, target: str, source: str) -> None:
        raise NotImplementedError

    def copy_if(self, target: str, source: str, revision: str | None) -> None:
        """`copy`, if the target has this revision or, with None, is not there.

        Otherwise it raises `ConflictError`, unless the store takes no conditions.
        """
        self.copy(target, source)

    def rename(self, target: str, source: str) -> bool:
        """False, with nothing done, if the store can only copy."""
        return False

    def delete(self, paths: Sequence[str]) -> None:
        """All in one bucket. One that is already gone is no error."""
        raise NotImplementedError

    def delete_folders(self, paths: Sequence[str]) -> None:
        """Empty ones, the deepest first: their markers, or in some stores the folders."""
        for path in paths:
            self.delete([path])

    def delete_if(self, path: str, revision: str) -> None:
        raise NotImplementedError


def error_for(refusal: Refusal, action: Action, path: str) -> Exception:
    if refusal.is_missing_object:
        return FileNotFoundError(f"{path} does not exist")
    if refusal.status == 412:
        return ChangedError.at(path) if action == "read" else ConflictError.at(path)
    return StoreError(f"{path}: {refusals.explained(refusal, action, path)}")
