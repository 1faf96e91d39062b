"""The connection to a server: requests that survive its loss, and errors without secrets.

This is the one module that imports the driver, which takes a while. So it is imported on demand.
"""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pymongo
from bson import MaxKey, json_util
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument
from pymongo import errors, uri_parser

from shardwright.core.addresses import VARIABLE, Address
from shardwright.core.chunk import KeyRange
from shardwright.core.errors import ShardwrightError, StoreError, UsageError
from shardwright.sources.mongodb import keys

# Seconds between attempts that bring nothing. Together they outlast a restart or an election.
PAUSES = (0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
# The address may say otherwise. A connection is too short-lived to gain from streamed monitoring.
_DEFAULTS = {
    "appname": "shardwright",
    "serverselectiontimeoutms": 10_000,
    "servermonitoringmode": "poll",
}
# The server's codes for a lost cursor, a shutdown, an election, or a shard out of reach.
_PASSING = {6, 7, 43, 89, 91, 133, 134, 136, 189, 237, 262, 9001, 10107, 11600, 11602, 13435, 13436}
_UNAUTHORIZED, _WRONG_LOGIN = 13, 18
_ID_INDEX = {"_id": 1}

_Answer = TypeVar("_Answer")


class Server:
    """Use `connected`. Collections are named ``database.collection``."""

    def __init__(self, client: "pymongo.MongoClient[dict[str, Any]]") -> None:
        self._client = client

    def greet(self) -> None:
        """Fails soon if nothing is at the address, which is more likely a typo than a restart."""
        try:
            self._client.admin.command("ping")
        except errors.PyMongoError as error:
            if isinstance(error, errors.ServerSelectionTimeoutError) or not _may_pass(error):
                raise

    def collections(self, database: str) -> dict[str, str]:
        """The type of each that the user may read, by its name in the database."""
        listing = self._client[database].list_collections
        found = _retried(lambda: list(listing(nameOnly=True, authorizedCollections=True)))
        return {each["name"]: each["type"] for each in found}

    def identity(self, collection: str) -> str:
        """It changes when the collection is dropped or replaced, if the user may know that."""
        database, _, name = collection.partition(".")
        listing = self._client[database].list_collections
        try:
            found = _retried(lambda: list(listing(filter={"name": name})))
        except errors.OperationFailure as error:
            if error.code != _UNAUTHORIZED:
                raise
            return str(name in self.collections(database))
        return "".join(each["info"].get("uuid", b"?").hex() for each in found)

    def totals(self, collection: str) -> tuple[int, int]:
        """Its bytes and documents. Both are 0 if the server does not tell."""
        stages = [
            {"$collStats": {"storageStats": {}}},
            {"$project": {"size": "$storageStats.size", "count": "$storageStats.count"}},
        ]
        try:
            found = _retried(lambda: list(self._collection(collection).aggregate(stages)))
        except errors.OperationFailure:
            return 0, 0
        size, count = (int(sum(shard.get(n, 0) for shard in found)) for n in ("size", "count"))
        return size, count

    def find(self, collection: str, query: dict[str, Any]) -> list[bytes]:
        """For a few documents."""
        batches = _retried(lambda: list(self._collection(collection).find_raw_batches(query)))
        return [document for batch in batches for document in keys.documents(batch)]

    def scan(self, scope: KeyRange, batch_size: int, only_keys: bool = False) -> Iterator[bytes]:
        """Each document once, in the order of ``_id``. A retry goes on after the last one."""
        find = functools.partial(
            self._collection(scope.collection).find_raw_batches,
            projection=_ID_INDEX if only_keys else None,
            batch_size=batch_size,
        )
        last, pauses = b"", iter(PAUSES)
        while True:
            try:
                for document in _after(last and keys.of(last), scope, find):
                    yield document
                    last, pauses = document, iter(PAUSES)
                return
            except errors.PyMongoError as error:
                _pause(error, pauses)

    def _collection(self, name: str) -> Any:
        database, _, own = name.partition(".")
        return self._client[database][own]


def _after(seen: bytes, scope: KeyRange, find: Callable[..., Any]) -> Iterator[bytes]:
    """The documents of a range after a key or, if that is empty, all of them.

    ``$min`` and ``$max`` bound the index, across types. ``$gte`` would match only one type.
    """
    if seen == keys.GREATEST:
        return
    query, start = json_util.loads(scope.query or "{}"), seen or bytes.fromhex(scope.start)
    bounds = {"$min": start, "$max": bytes.fromhex(scope.stop)}
    request = {"$query": query, "$hint": _ID_INDEX, "$orderby": _ID_INDEX}
    request |= {name: RawBSONDocument(key) for name, key in bounds.items() if key}
    last = b""
    with find(request) as cursor:
        for document in itertools.chain.from_iterable(map(keys.documents, cursor)):
            # The lower bound is inclusive, but its document may be gone by now.
            if last or keys.of(document) != seen:
                yield document
            last = document
    # Given only a lower bound, the server stops before the greatest of all values.
    if start and not scope.stop and not (last and keys.of(last) == keys.GREATEST):
        for batch in find({"$and": [query, {"_id": MaxKey()}]}):
            yield from keys.documents(batch)


def _may_pass(error: errors.PyMongoError) -> bool:
    return isinstance(error, errors.ConnectionFailure) or getattr(error, "code", 0) in _PASSING


def _pause(error: errors.PyMongoError, pauses: Iterator[float]) -> None:
    """Waits for the next attempt, or raises if there is to be none."""
    if not _may_pass(error) or (seconds := next(pauses, None)) is None:
        raise error
    time.sleep(seconds)


def _retried(request: Callable[[], _Answer]) -> _Answer:
    pauses = iter(PAUSES)
    while True:
        try:
            return request()
        except errors.PyMongoError as error:
            _pause(error, pauses)


@contextlib.contextmanager
def connected(location: str) -> Iterator[Server]:
    """Turns the driver's errors into ours, and drops their tracebacks, which may quote a secret."""
    address = Address.parse(location).revealed()
    try:
        # The client would only warn of a wrong option, and go on without it.
        given = uri_parser.split_options("&".join(address.options)) if address.options else {}
        defaults: dict[str, Any] = {k: v for k, v in _DEFAULTS.items() if k not in given}
        client: pymongo.MongoClient[dict[str, Any]] = pymongo.MongoClient(address.text, **defaults)
    except (errors.PyMongoError, ValueError, TypeError, OSError) as error:
        cause = address.scrubbed(str(error)).rstrip(".")
        advice = f"Give it in the address, or in {VARIABLE}" if "password is" in cause else None
        raise UsageError(f"{address.server}: {cause}. {advice or 'Check the address'}.") from None
    try:
        with client:
            yield Server(client)
    except (errors.PyMongoError, BSONError) as error:
        raise _explained(error, address) from None


def _explained(error: Exception, address: Address) -> ShardwrightError:
    details = error.details if isinstance(error, errors.OperationFailure) else None
    # What follows these words is the driver's own state.
    said = str((details or {}).get("errmsg", error)).partition(" (configured timeouts")[0]
    cause = address.scrubbed(said.partition(", Timeout: ")[0]).rstrip(".")
    place, code = address.server, getattr(error, "code", None)
    if isinstance(error, errors.PyMongoError) and _may_pass(error):
        return StoreError(f"{place} does not answer: {cause}. Check the address and the server.")
    if code == _WRONG_LOGIN:
        return ShardwrightError(
            f"{place} refused the login of {address.user}. Check the password and, "
            "if another database holds the user, add ?authSource=admin or that one's name."
        )
    if code == _UNAUTHORIZED:
        return ShardwrightError(
            f"{place}: {cause.partition(' to execute command')[0]}. "
            "Name a user who has the role read, as in mongodb://USER:PASSWORD@HOST/DATABASE."
        )
    return ShardwrightError(f"{place}: {cause}. Check the address, --collection and --query.")
