"""Recognises credentials among Beam's options, so that none is stored or shown."""

import re
from collections.abc import Mapping
from typing import Any

from shardwright.core.addresses import HIDDEN

NO_WEB_LOGIN = (
    "an address has a login in it, which errors and logs would show. Take it out. "
    "For S3, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)
# The options whose whole value is a secret.
_KEY = re.compile(r"(s3|aws)_(secret_access_key|session_token)")
_IN_A_VALUE = re.compile(
    r"""
    ://[^/@:\s]*:\S*@                                     # a login in an address
    | https?://[^/@\s]+@                                  # or a token in its place
    | [?&](sig|token|x-amz-signature|x-goog-signature)=   # a signed address
    # a variable for the workers, or a part of Azure's connection string
    | (secret_?access_?key|session_?token|passw(or)?d|accountkey|sharedaccesssignature)
      ["']?\s*[=:]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_WEB_LOGIN = re.compile(r"\s*https?://([^/@:\s]*:\S*|[^/@\s]+)@", re.IGNORECASE)
_FLAG_AND_VALUE = re.compile(
    r"(--[\w-]*(?:secret|token|passw|connection.string)[\w-]*[= ]+)\S+", re.IGNORECASE
)


def is_key(name: str) -> bool:
    """Whether the option's whole value is a secret of AWS."""
    return bool(_KEY.fullmatch(name))


def has_web_login(value: str) -> bool:
    """Whether it is an address such as ``https://user:password@host``."""
    return bool(_WEB_LOGIN.match(value))


def holders(options: Mapping[str, Any]) -> list[str]:
    """The names of the options that hold a secret."""
    has_manager = bool(options.get("aws_credentials_secret_manager"))

    def holds_secret(name: str, value: str) -> bool:
        if is_key(name):  # For a secret manager, a JSON object only names the secret.
            return not (has_manager and value.lstrip().startswith("{"))
        return bool(_IN_A_VALUE.search(value))

    return [name for name, value in options.items() if value and holds_secret(name, str(value))]


def scrubbed(message: str) -> str:
    """For a message that quotes a command line."""
    return _FLAG_AND_VALUE.sub(rf"\1{HIDDEN}", message)
