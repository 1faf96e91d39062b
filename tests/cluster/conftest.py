import contextlib
import sysconfig

import pytest

from deploy.flink import fetch
from tests import servers
from tests.cluster import hosts, services
from tests.cluster.jobs import Site
from tests.deploy.test_packaging import as_wheel, copy_source
from tests.helpers import cli


@pytest.fixture(scope="package")
def start_host(tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def start(name, programs, disk=None):
            host = hosts.start(name, tmp_path_factory.mktemp(name), programs, disk)
            stack.callback(host.stop)
            return host

        yield start


@pytest.fixture(scope="package")
def store(start_host, tmp_path_factory):
    disk = tmp_path_factory.mktemp("objects")
    store = services.Store(start_host("store", {"weed": servers.weed()}, disk), disk)
    try:
        store.start()
        yield store
    finally:
        store.server.kill()


@pytest.fixture(scope="package")
def flink(start_host, tmp_path_factory):
    fetch.fetch()
    java = {"flink": fetch.FLINK_JARS}
    python = {"dependencies": sysconfig.get_path("purelib")}
    machines = [start_host("jobmanager", java)]
    machines += [start_host(f"taskmanager{number}", java | python) for number in (1, 2)]
    wheel = as_wheel(copy_source(tmp_path_factory.mktemp("wheel")))
    with services.flink(machines, tmp_path_factory.mktemp("logs"), wheel) as running:
        yield running


@pytest.fixture
def by_flags(flink, store, tmp_path):
    """Only the ``--s3_*`` flags tell the launcher and the workers of the store."""
    flink.use(services.NO_STORE)
    return Site(flink, store, tmp_path, store.flags, {})


@pytest.fixture
def by_environment(flink, store, tmp_path):
    """The launcher and the TaskManagers have boto3's variables."""
    flink.use(store.environment)
    return Site(flink, store, tmp_path, [], store.environment)


@pytest.fixture(scope="package")
def sample(store, tmp_path_factory):
    """A dump of 64 MB, which makes four chunks of the least size: its path and its address."""
    path = tmp_path_factory.mktemp("sample") / "dump.bson"
    assert cli("sample", path, "--products", 6000).returncode == 0
    return path, store.put("dump.bson", path.read_bytes())
