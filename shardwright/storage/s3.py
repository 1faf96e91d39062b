"""Amazon S3, and the stores that speak its protocol, through boto3."""

import contextlib
import datetime
import email.utils
import io
import urllib.parse
from collections.abc import Mapping, Sequence
from typing import IO, Any

import boto3
import botocore.session
import urllib3
from botocore import exceptions
from botocore.config import Config
from botocore.handlers import add_expect_header
from botocore.utils import parse_timestamp

from shardwright.core.errors import ChangedError, ConflictError, StoreError
from shardwright.storage import object_store, refusals
from shardwright.storage.folders import FileInfo
from shardwright.storage.object_store import ObjectStore, Page, PartUpload, retried, split
from shardwright.storage.refusals import Refusal

_CONFIG = Config(
    max_pool_connections=object_store.CONNECTIONS,
    connect_timeout=10,
    retries={"total_max_attempts": 1},  # `ObjectStore.request` retries, a cut-off download too.
)
_NO_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
    ConnectionError,
    TimeoutError,
)
# S3's limits for one request.
_MOST_DELETED, _LARGEST_COPY = 1000, 5 << 30
# Only these buckets, of S3 Express One Zone, can rename an object.
_DIRECTORY_BUCKET = "--x-s3"


class S3(ObjectStore):
    """A revision is an ETag."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        """``arguments`` are those of a boto3 client. What they leave out is the environment's."""
        self._arguments = arguments
        self.client = self._new_client()

    def _new_client(self) -> Any:
        session = botocore.session.get_session()
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
        client = boto3.Session(botocore_session=session).client(
            "s3", config=_CONFIG, **self._arguments
        )
        # If the connection ends inside a "100 Continue", botocore spins for ever. So ask for none.
        client.meta.events.unregister("before-call.s3", add_expect_header)
        return client

    def refusal(self, error: Exception) -> Refusal:
        if isinstance(error, exceptions.ClientError):
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            code, message = (
                error.response.get("Error", {}).get(k, "") for k in ("Code", "Message")
            )
            if code == "ExpiredToken":  # A login tool may have put new ones into their file.
                self.client = self._new_client()
                status = 503
            return Refusal(status, code or "", message or "")
        if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
            return Refusal(None, refusals.NO_CREDENTIALS, "")
        if isinstance(error, _NO_CONNECTION) and "CERTIFICATE" not in str(error):
            endpoint = urllib3.util.parse_url(self.client.meta.endpoint_url).netloc
            return Refusal(None, refusals.NO_CONNECTION, f"{type(error).__name__} at {endpoint}")
        return Refusal(None, type(error).__name__, " ".join(str(error).split()))

    @retried("list")
    def page(self, prefix: str, is_deep: bool, token: str | None, most: int = 1000) -> Page:
        bucket, key = split(prefix)
        if bucket.endswith(_DIRECTORY_BUCKET):  # It lists only whole folders.
            key = key[: key.rfind("/") + 1]
        more = ({} if is_deep else {"Delimiter": "/"}) | (
            {"ContinuationToken": token} if token else {}
        )
        page = self.client.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=most, **more)
        top = f"s3://{bucket}/"
        files = [_info(top + item["Key"], item["Size"], item) for item in page.get("Contents", [])]
        files += (FileInfo(top + item["Prefix"], 0, 0) for item in page.get("CommonPrefixes", []))
        following = page.get("NextContinuationToken") if page.get("IsTruncated", True) else None
        if page.get("IsTruncated") and not following:
            raise StoreError(f"{prefix}: the store cuts a listing short, and gives no way on.")
        return Page([file for file in files if file.path.startswith(prefix)], following)

    @retried("read")
    def stat(self, path: str) -> FileInfo:
        found = self.client.head_object(**_at(path))
        return _info(path, found["ContentLength"], found)

    def get(self, path: str, start: int, stop: int, revision: str = "") -> IO[bytes]:
        condition = {"IfMatch": revision} if revision else {}
        found = self._get(path, start, stop, **condition)
        if found and revision and found.get("ETag", revision).strip('"') != revision.strip('"'):
            raise ChangedError.at(path)  # Not every store honours the condition.
        body: IO[bytes] = found["Body"] if found else io.BytesIO()
        return body

    @retried("read")
    def get_head(self, path: str, length: int) -> tuple[FileInfo, IO[bytes] | None]:
        if not (found := self._get(path, 0, length)):
            return self.stat(path), None
        size = found.get("ContentRange", "").rpartition("/")[2] or found["ContentLength"]
        return _info(path, int(size), found), found["Body"]

    def _get(self, path: str, start: int, stop: int, **condition: str) -> Any:
        """None if the object ends before ``start``."""
        try:
            found = self.client.get_object(
                **_at(path), Range=f"bytes={start}-{stop - 1}", **condition
            )
        except exceptions.ClientError as error:
            if self.refusal(error).status == 416:
                return None
            raise
        if start and "ContentRange" not in found:
            raise StoreError(f"{path}: the store sends the whole object in place of a range.")
        return found

    @retried("write")
    def put(self, path: str, content: bytes) -> None:
        self.client.put_object(**_at(path), Body=content)

    def upload(self, path: str) -> PartUpload:
        return _MultipartUpload(self, path)

    def abort_uploads(self, prefix: str) -> None:
        bucket, key = split(prefix)

        def abort() -> None:
            pages = self.client.get_paginator("list_multipart_uploads")
            for page in pages.paginate(Bucket=bucket, Prefix=key):
                for upload in page.get("Uploads", []):
                    if upload["Key"].startswith(key):
                        own = {name: upload[name] for name in ("Key", "UploadId")}
                        self.client.abort_multipart_upload(Bucket=bucket, **own)

        # It takes permissions that nothing else does. Without them, a lifecycle rule must do it.
        with contextlib.suppress(StoreError, FileNotFoundError):
            self.request("delete", prefix, abort)

    @retried("write")
    def copy(self, target: str, source: str) -> None:
        try:
            self.client.copy_object(**_at(target), CopySource=_at(source))
        except exceptions.ClientError as error:
            refusal = self.refusal(error)
            if refusal.is_transient or refusal.status not in (400, 404):
                raise
            if self.stat(source).size <= _LARGEST_COPY:  # It names a source that is missing.
                raise
            self.client.copy(_at(source), *split(target))

    @retried("write")
    def copy_if(self, target: str, source: str, revision: str | None) -> None:
        condition = {"IfNoneMatch": "*"} if revision is None else {"IfMatch": revision}
        try:
            self.client.copy_object(**_at(target), CopySource=_at(source), **condition)
        except exceptions.ClientError as error:
            refusal = self.refusal(error)
            if refusal.is_missing_object:  # With a revision, that may be the target.
                self.stat(source)
                raise ConflictError.at(target) from None
            if refusal.is_transient or refusal.status not in (400, 501):
                raise
            self.copy(target, source)  # It is too large for one request, or the store cannot.

    @retried("write")
    def rename(self, target: str, source: str) -> bool:
        bucket, key = split(source)
        if not bucket.endswith(_DIRECTORY_BUCKET):
            return False
        self.client.rename_object(**_at(target), RenameSource=urllib.parse.quote(key))
        return True

    def delete(self, paths: Sequence[str]) -> None:
        for first in range(0, len(paths), _MOST_DELETED):
            self._delete(*paths[first : first + _MOST_DELETED])

    @retried("delete")
    def _delete(self, *paths: str) -> None:
        if len(paths) == 1:
            self.client.delete_object(**_at(paths[0]))
            return
        keys = {"Objects": [{"Key": split(path)[1]} for path in paths], "Quiet": True}
        answer = self.client.delete_objects(Bucket=split(paths[0])[0], Delete=keys)
        for failed in answer.get("Errors", []):  # The request as a whole says 200.
            if failed.get("Code") != "NoSuchKey":
                status = 403 if failed.get("Code") == "AccessDenied" else 500
                facts = {"Error": failed, "ResponseMetadata": {"HTTPStatusCode": status}}
                raise exceptions.ClientError(facts, "DeleteObjects")

    @retried("delete")
    def delete_if(self, path: str, revision: str) -> None:
        self.client.delete_object(**_at(path), IfMatch=revision)


class _MultipartUpload:
    def __init__(self, store: S3, path: str) -> None:
        self._store, self._path, self._size = store, path, 0
        self._parts: list[dict[str, Any]] = []
        self._id: dict[str, str] = {}
        self._id = {"UploadId": self._ask("create_multipart_upload")["UploadId"]}

    def send(self, part: bytes) -> None:
        number = len(self._parts) + 1
        answer = self._ask("upload_part", PartNumber=number, Body=part)
        self._parts.append({"PartNumber": number, "ETag": answer["ETag"]})
        self._size += len(part)

    def finish(self, last: bytes) -> None:
        if last:
            self.send(last)
        try:
            self._ask("complete_multipart_upload", MultipartUpload={"Parts": self._parts})
        except StoreError as error:
            # If only the answer was lost, the retry no longer finds the upload.
            if not (self._is_unknown(error.__cause__) and self._is_stored()):
                raise

    def abort(self) -> None:
        self._ask("abort_multipart_upload")

    def _is_unknown(self, error: BaseException | None) -> bool:
        return isinstance(error, Exception) and self._store.refusal(error).code == "NoSuchUpload"

    def _is_stored(self) -> bool:
        """The ETag of an object that came in parts ends in their number."""
        with contextlib.suppress(FileNotFoundError):
            file = self._store.stat(self._path)
            return file.size == self._size and file.revision.endswith(f'-{len(self._parts)}"')
        return False

    def _ask(self, operation: str, **arguments: Any) -> Any:
        def call() -> Any:
            method = getattr(self._store.client, operation)
            return method(**_at(self._path), **self._id, **arguments)

        return self._store.request("write", self._path, call)


def _time(text: Any) -> Any:
    """botocore's own parser takes most of the time of a listing."""
    for parse in datetime.datetime.fromisoformat, email.utils.parsedate_to_datetime:
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            if (parsed := parse(text)).tzinfo:
                return parsed
    return parse_timestamp(text)


def _at(path: str) -> dict[str, str]:
    return dict(zip(("Bucket", "Key"), split(path), strict=True))


def _info(path: str, size: int, facts: Mapping[str, Any]) -> FileInfo:
    modified = facts["LastModified"].timestamp() if "LastModified" in facts else 0
    tag = facts.get("ETag", "").strip('"')  # Some stores leave the quotes out of a listing.
    return FileInfo(path, size, modified, revision=tag and f'"{tag}"')
