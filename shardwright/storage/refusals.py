"""Says in one line why a store has refused a request, and what to do."""

from typing import Literal, NamedTuple

from shardwright.core.wording import first_line

Action = Literal["list", "read", "write", "delete"]

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
# S3 sends these with a status that would otherwise mean a wrong request.
_TRANSIENT_CODES = (
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "OperationAborted",
    "RequestLimitExceeded",
    "RequestTimeout",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
)
NO_BUCKET, NO_CREDENTIALS, NO_CONNECTION = "NoSuchBucket", "NoCredentials", "NoConnection"

_LOGIN = {
    "s3": "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run aws configure.",
    "gs": "Run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS.",
}
_PERMISSIONS = {
    "s3": {
        "list": "s3:ListBucket",
        "read": "s3:GetObject",
        "write": "s3:PutObject",
        "delete": "s3:DeleteObject",
    },
    "gs": {
        "list": "storage.objects.list",
        "read": "storage.objects.get",
        "write": "storage.objects.create and .delete",
        "delete": "storage.objects.delete",
    },
}
_ELSEWHERE = "the bucket is in another region. Set AWS_DEFAULT_REGION, or --s3_region_name."
_BY_CODE = {
    NO_BUCKET: "the bucket does not exist. Check its name, or create it.",
    NO_CREDENTIALS: "no credentials were found. {login}",
    "InvalidAccessKeyId": "the store does not know the access key. Check it, and the endpoint.",
    "SignatureDoesNotMatch": "the secret key does not belong to the access key. {login}",
    "ExpiredToken": "the credentials have expired. Log in again.",
    "RequestTimeTooSkewed": "this machine's clock is too far from the store's. Set it.",
    "InvalidObjectState": "the object is in an archive storage class. Restore it first.",
    "AuthorizationHeaderMalformed": _ELSEWHERE,
    "IllegalLocationConstraintException": _ELSEWHERE,
    "PermanentRedirect": _ELSEWHERE,
}


class Refusal(NamedTuple):
    status: int | None
    """That of HTTP, if the store has answered."""
    code: str
    """S3's name for the error, or one of ours above."""
    message: str

    @property
    def is_transient(self) -> bool:
        return self.status in _TRANSIENT_STATUSES or self.code in (*_TRANSIENT_CODES, NO_CONNECTION)

    @property
    def is_missing_object(self) -> bool:
        return self.status == 404 and self.code not in (NO_BUCKET, "NoSuchUpload")


def explained(refusal: Refusal, action: Action, path: str) -> str:
    scheme = path.partition("://")[0]
    login = _LOGIN.get(scheme, "")
    said = first_line(refusal.message).rstrip(".")[:300] or refusal.code
    if refusal.code in _BY_CODE:
        return _BY_CODE[refusal.code].format(login=login)
    if refusal.code == NO_CONNECTION:
        return f"the store does not answer ({said}). Check the network, and the endpoint."
    if refusal.status == 401:
        return f"access is denied: credentials are missing or wrong. {login}"
    if refusal.status == 403 and scheme in _PERMISSIONS:
        return (
            f"access is denied: these credentials may not {action} it ({said}). "
            f"It takes {_PERMISSIONS[scheme][action]}."
        )
    if refusal.is_transient:
        return (
            f"the store keeps failing to {action} it ({refusal.status}: {said}). Try again later."
        )
    return f"the store cannot {action} it: {said}."
