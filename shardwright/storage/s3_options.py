"""Beam's ``--s3_*`` flags, which the commands that run no pipeline take too."""

from collections.abc import Mapping
from typing import Any

# By the option's name: the argument of a boto3 client that it gives.
ARGUMENTS = {
    "s3_endpoint_url": "endpoint_url",
    "s3_region_name": "region_name",
    "s3_access_key_id": "aws_access_key_id",
    "s3_secret_access_key": "aws_secret_access_key",
    "s3_session_token": "aws_session_token",
    "s3_verify": "verify",
    "s3_api_version": "api_version",
}
DISABLE_SSL = "s3_disable_ssl"


def client_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {ARGUMENTS[name]: options[name] for name in ARGUMENTS if options.get(name)}
    # Any other value is the path of a file of certificates.
    if (verify := str(arguments.get("verify")).lower()) in ("true", "false"):
        arguments["verify"] = verify == "true"
    return arguments | ({"use_ssl": False} if options.get(DISABLE_SSL) else {})
