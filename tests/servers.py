"""Servers on loopback: SeaweedFS and moto for S3, an emulator of Cloud Storage, and mongod."""

import contextlib
import dataclasses
import functools
import http.server
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
import urllib.parse
import uuid

import pytest

from benchmarks.bucket import seaweedfs
from deploy.ports import free_ports
from shardwright.storage import clients, object_store
from tests.proxy import Proxy

_ARGUMENTS = {
    "s3": ["-m", "moto.server", "-H", "127.0.0.1", "-p"],
    "gs": [os.path.join(os.path.dirname(__file__), "gcs_emulator.py")],
}


@contextlib.contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def http_server(handler):
    handler.log_message = lambda *_: None
    return serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))


class Meter(socketserver.ThreadingTCPServer):
    """Stands in front of a server, and counts the bytes that it sends."""

    daemon_threads = True

    def __init__(self, port):
        self.port, self.sent = port, []
        super().__init__(("127.0.0.1", 0), None)

    def finish_request(self, client, address):
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            for end in client, server:  # Or a body would wait until its headers are acknowledged.
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pump, args=(client, server, []), daemon=True).start()
            self.pump(server, client, self.sent)

    @staticmethod
    def pump(source, target, counts):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                counts.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def wait_for(port, process, name):
    while True:
        assert process.poll() is None, f"the {name} server did not start"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)


@contextlib.contextmanager
def running(name, command_for):
    """Starts a program that listens on a free port, and gives the port."""
    [port] = free_ports(1)
    command = command_for(port)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(port, process, name)
            yield port
        finally:
            process.kill()


@contextlib.contextmanager
def metered(scheme):
    def command(port):
        return [sys.executable, "-P", *_ARGUMENTS[scheme], str(port)]

    with running(scheme, command) as port, serving(Meter(port)) as meter:
        yield meter


@pytest.fixture(scope="session")
def s3_server():
    with metered("s3") as meter:
        yield meter


@pytest.fixture(scope="session")
def gs_server():
    with metered("gs") as meter:
        yield meter


@pytest.fixture(scope="session", autouse=True)
def _seaweed_started(request, tmp_path_factory):
    """Ahead of the tests that need it, since it takes few writes in its first 20 seconds."""
    if not (shutil.which("weed") and any("seaweed" in test.name for test in request.session.items)):
        yield None
        return
    yield (server := start_seaweed(tmp_path_factory))
    server.kill()


def weed():
    if not (found := shutil.which("weed")):
        stop = pytest.fail if os.environ.get("REQUIRE_SEAWEEDFS") else pytest.skip
        stop("weed is not on the PATH. conda-forge has it, in the package seaweedfs")
    return found


def start_seaweed(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("seaweedfs"), free_ports(seaweedfs.PORTS)
    server = seaweedfs.SeaweedFS(folder, ports, weed=weed())
    server.start()
    return server


@pytest.fixture(scope="session")
def seaweed_server(_seaweed_started, tmp_path_factory):
    server = _seaweed_started or start_seaweed(tmp_path_factory)
    try:
        wait_for(server.ports[0], server.process, "SeaweedFS")
        with serving(Meter(server.ports[0])) as meter:
            yield meter
    finally:
        server.kill()


@dataclasses.dataclass
class Bucket:
    """A new bucket, seen through the store's own client."""

    url: str
    meter: Meter
    put: object
    get: object
    names: object
    client: object
    monkeypatch: pytest.MonkeyPatch

    @contextlib.contextmanager
    def proxied(self):
        """Has the product reach the store through a `Proxy`, and pause little between retries."""
        variable = "AWS_ENDPOINT_URL" if self.url.startswith("s3") else "STORAGE_EMULATOR_HOST"
        with serving(Proxy(self.meter.port)) as proxy, self.monkeypatch.context() as patch:
            patch.setenv(variable, proxy.url)
            patch.setattr(object_store, "FIRST_PAUSE", 0.001)
            yield proxy
        clients.forget()


@pytest.fixture
def s3(s3_server, monkeypatch):
    return s3_bucket(s3_server, monkeypatch)


@pytest.fixture
def seaweed(seaweed_server, monkeypatch):
    return s3_bucket(seaweed_server, monkeypatch)


@functools.cache
def _s3_service(endpoint):
    import boto3

    return boto3.session.Session().resource("s3", endpoint_url=endpoint)


def s3_bucket(s3_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3_server.server_address[1]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    service = _s3_service(os.environ["AWS_ENDPOINT_URL"])
    bucket = service.create_bucket(Bucket=uuid.uuid4().hex)
    return Bucket(
        f"s3://{bucket.name}",
        s3_server,
        put=lambda name, data: bucket.put_object(Key=name, Body=data),
        get=lambda name: bucket.Object(name).get()["Body"].read(),
        names=lambda: sorted(item.key for item in bucket.objects.all()),
        client=service.meta.client,
        monkeypatch=monkeypatch,
    )


@pytest.fixture
def gs(gs_server, monkeypatch):
    from google.cloud import storage

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{gs_server.server_address[1]}")
    client = storage.Client.create_anonymous_client()
    bucket = client.create_bucket(uuid.uuid4().hex, project="testing")
    return Bucket(
        f"gs://{bucket.name}",
        gs_server,
        put=lambda name, data: bucket.blob(name).upload_from_string(data),
        get=lambda name: bucket.blob(name).download_as_bytes(),
        names=lambda: sorted(blob.name for blob in client.list_blobs(bucket)),
        client=client,
        monkeypatch=monkeypatch,
    )


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


# No error or log would hold these words by chance. The marks between them need percent-encoding.
PASSWORD_WORDS = ("Quokka7", "Zebu9")
PASSWORD = "@:/% ".join(PASSWORD_WORDS)


@dataclasses.dataclass
class Mongo:
    """A new database, with a client that may change it."""

    db: object
    port: int

    def url(self, port=None, user="reader", password=PASSWORD):
        login = f"{user}:{urllib.parse.quote(password, safe='')}" if password else user
        return f"mongodb://{login}@127.0.0.1:{port or self.port}/{self.db.name}?authSource=admin"


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    """A server that asks for a login: its administrator's client, and its port."""
    import pymongo

    if not (program := shutil.which("mongod")):
        stop = pytest.fail if os.environ.get("REQUIRE_MONGOD") else pytest.skip
        stop("mongod is not on the PATH. conda-forge has it, in the package mongodb")
    flags = [
        *("--bind_ip=127.0.0.1", "--nounixsocket", "--auth", "--wiredTigerCacheSizeGB=0.25"),
        *("--setParameter=enableTestCommands=1", f"--dbpath={tmp_path_factory.mktemp('mongod')}"),
    ]
    with running("MongoDB", lambda port: [program, f"--port={port}", *flags]) as port:
        with pymongo.MongoClient("127.0.0.1", port) as first:
            first.admin.command("createUser", "root", pwd="root", roles=["root"])
        with pymongo.MongoClient("127.0.0.1", port, username="root", password="root") as client:
            client.admin.command("createUser", "reader", pwd=PASSWORD, roles=["readAnyDatabase"])
            yield client, port


@pytest.fixture
def mongo(mongod, monkeypatch):
    monkeypatch.setenv("SHARDWRIGHT_MONGODB_URI", "")  # So that no test knows another's password.
    client, port = mongod
    return Mongo(client[f"shop{uuid.uuid4().hex[:8]}"], port)
