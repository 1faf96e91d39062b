"""The hosts are as separate as the other tests assume, and leave nothing behind."""

import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from tests.cluster import hosts
from tests.cluster.services import wait_for
from tests.helpers import COMMAND, ROOT

pytestmark = pytest.mark.cluster
separate = pytest.mark.skipif(not hosts.are_separate(), reason="there is one host, on loopback")


@pytest.fixture
def machines(flink, store):
    return [store.host, *flink.hosts]


def seen_by(host, *paths):
    script = 'for path; do if [ -e "$path" ]; then echo "$path"; fi; done'
    return host.call("sh", "-c", script, "sh", *paths).splitlines()


@separate
def test_no_host_sees_the_launchers_files_or_the_checkout(machines, tmp_path):
    (tmp_path / "mine").touch()
    for host in machines:
        paths = tmp_path / "mine", ROOT / "pyproject.toml", COMMAND, "/etc/hosts"
        assert seen_by(host, *paths) == ["/etc/hosts"]


@separate
def test_no_host_can_write_where_another_reads(machines):
    folders = "/", "/tmp", "/srv", "/dev/shm"
    for host in machines:
        host.call("touch", *(f"{folder}/of-{host.name}" for folder in folders))
    every = [f"{folder}/of-{host.name}" for host in machines for folder in folders]
    assert not any(map(os.path.exists, every))
    for host in machines:
        assert seen_by(host, *every) == [path for path in every if path.endswith(host.name)]
        mounts = map(str.split, host.call("cat", "/proc/mounts").splitlines())
        writable = {path for _, path, _, options, *_ in mounts if options.startswith("rw")}
        assert not writable & {"/usr", "/etc", *map(str, host.programs.values())}


@separate
def test_each_host_has_its_own_name_address_and_processes(machines):
    assert socket.gethostname() == "launcher"
    assert [host.call("hostname").strip() for host in machines] == [*hosts.NAMES[1:]]
    for kind in "net", "mnt", "pid":
        link = f"/proc/self/ns/{kind}"
        theirs = {host.call("readlink", link).strip() for host in machines}
        assert len({os.readlink(link), *theirs}) == len(hosts.NAMES)


@separate
def test_the_network_has_no_route_out(machines):
    routes = [hosts.call("ip", "route"), *(host.call("ip", "route") for host in machines)]
    assert [[line.split()[0] for line in each.splitlines()] for each in routes] == [
        ["10.77.0.0/24"]
    ] * len(hosts.NAMES)
    assert set(psutil.net_if_addrs()) == {"lo", "switch", *hosts.NAMES[1:]}


@separate
def test_a_kill_of_the_test_ends_every_host():
    test = (
        "import tempfile, time; from tests.cluster import hosts;"
        "host = hosts.start('store', tempfile.mkdtemp(), {});"
        "host.call('sh', '-c', 'setsid sleep 600 >/dev/null 2>&1 &');"
        "print(tempfile.mkdtemp(), flush=True); time.sleep(600)"
    )
    command = [*hosts.choose()[0], sys.executable, "-c", test]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            folder = process.stdout.readline().strip()
            started = psutil.Process(process.pid).children(recursive=True)
            assert ["sleep", "infinity"] in [each.cmdline() for each in started]
        finally:
            process.kill()
    wait_for(lambda: not any(each.is_running() for each in started), "the hosts to end", 30)
    assert folder and not os.path.exists(folder)


def test_where_namespaces_are_refused_it_says_so_and_uses_loopback(tmp_path, monkeypatch):
    refusal = "unshare: unshare failed: Operation not permitted"
    for program, script in ("unshare", f"echo {refusal} >&2; exit 1"), ("setpriv", 'shift; "$@"'):
        (tmp_path / program).write_text(f"#!{shutil.which('sh')}\n{script}\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    notice = "Namespaces cannot be used here ({}). Using one host, on loopback."
    assert hosts.choose() == ([], notice.format(refusal))
    (tmp_path / "setpriv").unlink()
    assert hosts.choose() == ([], notice.format("setpriv is not installed"))
    monkeypatch.delenv(hosts.IN_PRIVATE_NETWORK, raising=False)
    assert hosts.start("store", tmp_path, {}).address == "127.0.0.1"
