"""Beam asks for a new client for each call to S3, and gets the one that it had."""

import os

import pytest
from apache_beam.io.aws.s3io import S3IO

from transforms import storage


def client(**options):
    return S3IO(options=options).client.client


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    monkeypatch.setattr(storage, "_S3_CLIENT_SECONDS", float("inf"))


def test_calls_share_a_client_unless_their_options_differ(s3):
    assert client() is client()
    assert client(s3_endpoint_url="http://127.0.0.1:1").meta.endpoint_url == "http://127.0.0.1:1"
    assert client().meta.endpoint_url == os.environ["AWS_ENDPOINT_URL"]


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        lambda patch: patch.setenv("AWS_SECRET_ACCESS_KEY", "another"),
        lambda patch: patch.setattr(os, "getpid", os.getppid),
        lambda patch: patch.setattr(storage, "_S3_CLIENT_SECONDS", 1e-9),
    ],
    ids=["endpoint", "credentials", "process", "age"],
)
def test_a_client_is_replaced(s3, monkeypatch, change):
    before = client()
    with monkeypatch.context() as patch:
        change(patch)
        assert client() is not before
