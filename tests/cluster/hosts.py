"""Several hosts on one machine, made of Linux namespaces, and their stand-in on loopback.

pytest is the launcher's host. It runs in namespaces too, which hold the bridge, so nothing changes
on the machine itself. When pytest ends, however it ends, the kernel kills every process in them.
"""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from deploy.ports import free_ports

NAMES = ("launcher", "store", "jobmanager", "taskmanager1", "taskmanager2")
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(NAMES, 1)}
IN_PRIVATE_NETWORK = "SHARDWRIGHT_TEST_PRIVATE_NETWORK"
_CHECKOUT = Path(__file__).resolve().parents[2]
_WITH_ITS_PARENT = ("setpriv", "--pdeathsig=KILL")
_NAMESPACES = ("--net", "--mount", "--uts", "--ipc", "--pid")
_UNSHARE = (*_WITH_ITS_PARENT, "unshare", *_NAMESPACES, "--fork", "--kill-child")
_SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
_HOSTS_FILE = "".join(f"{address} {name}\n" for name, address in ADDRESSES.items())

# The shell stays as process 1, which collects orphans. Temporary files go with the namespace.
_LAUNCHER = f"""
export PATH="$PATH:{_SYSTEM_PATH}" TMPDIR=/dev/shm {IN_PRIVATE_NETWORK}=1
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
mount -t tmpfs tmpfs /dev/shm
printf '127.0.0.1 localhost\n{_HOSTS_FILE}' > /dev/shm/hosts
printf 'passwd: files\ngroup: files\nhosts: files\n' > /dev/shm/nsswitch.conf
mount --bind /dev/shm/hosts /etc/hosts
mount --bind /dev/shm/nsswitch.conf /etc/nsswitch.conf
hostname launcher
ip link set dev lo up
ip link add name switch type bridge
ip address add {ADDRESSES["launcher"]}/24 dev switch
# A bridge would otherwise change its address as ports are added.
ip link set dev switch address 02:00:00:00:00:01 up
"$@" || exit
"""
# Takes its name, an empty folder, and then what to show: each as a mode, a source and a target.
_HOST = """
hostname "$1"
mount -t tmpfs tmpfs "$2"
cd "$2"
shift 2
mkdir -p dev/shm proc srv tmp old
mount -t proc proc proc
while [ $# -gt 0 ]; do
  if [ "$1" = hide ]; then
    [ ! -e ".$3" ] || mount -t tmpfs -o ro tmpfs ".$3"
  else
    mkdir -p "$(dirname ".$3")"
    if [ -d "$2" ]; then mkdir -p ".$3"; else touch ".$3"; fi
    mount --rbind "$2" ".$3"
    [ "$1" = rw ] || mount -o remount,bind,ro ".$3"
  fi
  shift 3
done
pivot_root . old
umount --lazy /old
echo ready
exec env --ignore-signal=CHLD sleep infinity
"""


def choose():
    """A command that runs another as the launcher's host, and a line that tells the user of it."""
    prefix = [*_UNSHARE, "--map-root-user", "--mount-proc", "sh", "-ec", _LAUNCHER, "sh"]
    trial = ["ip", "link", "add", "name", "near", "type", "veth", "peer", "name", "far"]
    try:
        subprocess.run([*prefix, *trial], check=True, capture_output=True, text=True)
    except FileNotFoundError as error:
        reason = f"{error.filename} is not installed"
    except subprocess.CalledProcessError as error:
        reason = " ".join(error.stderr.split())
    else:
        return prefix, f"Using {len(NAMES)} hosts in a private network: {', '.join(NAMES)}."
    return [], f"Namespaces cannot be used here ({reason}). Using one host, on loopback."


def are_separate():
    return IN_PRIVATE_NETWORK in os.environ


def call(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def _java_home():
    return Path(shutil.which("java")).resolve().parents[1]


class Loopback:
    """This machine in the role of a host, with a folder for that role's files."""

    def __init__(self, folder, programs):
        self.name = self.address = "127.0.0.1"
        self.home = folder
        """The host's own folder, as its processes know it."""
        self.files = folder
        """The same folder, as the test reaches it."""
        self.programs = programs
        """Where the host has each program that it was given."""
        self._enter = _WITH_ITS_PARENT if shutil.which("setpriv") else ()

    def free_ports(self, count):
        return free_ports(count, self.address)

    def prefix(self, **variables):
        """Runs a command on this host, with nothing of the launcher's environment."""
        variables = {
            "PATH": f"{self.home}/venv/bin:{_java_home()}/bin:{_SYSTEM_PATH}",
            "HOME": self.home,
            "HOST_FOLDER": self.home,
            "LANG": "C.UTF-8",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            **variables,
        }
        return [*self._enter, "env", "-i", *(f"{k}={v}" for k, v in variables.items())]

    def call(self, *command):
        return call(*self.prefix(), *command)

    def stop(self):
        """It has no process of its own."""


class Separate(Loopback):
    """Has its own network, name, processes and root folder, which is in memory.

    Of the machine's files it sees the system, Python, Java and ``programs``, all read-only, and
    the folder ``disk``.
    """

    def __init__(self, name, folder, programs, disk=None):
        assert are_separate(), "this would change the machine's own network"
        super().__init__(Path("/srv"), {program: Path("/opt", program) for program in programs})
        self.name, self.address, self._ports = name, ADDRESSES[name], itertools.count(8081)
        system = [path for path in map(Path, ("/usr", "/etc", "/bin", "/sbin")) if path.exists()]
        system += Path("/").glob("lib*")
        for home in Path(sys.base_prefix), _java_home():
            system += [] if any(map(home.is_relative_to, system)) else [home]
        devices = [f"/dev/{device}" for device in ("null", "zero", "random", "urandom")]
        mounts = [
            *(("ro", path, path) for path in system),
            *(("ro", programs[program], path) for program, path in self.programs.items()),
            ("hide", "", _CHECKOUT),  # It may lie in /usr.
            *(("rw", path, path) for path in [*devices, *filter(None, [disk])]),
        ]
        arguments = map(str, itertools.chain([name, folder], *mounts))
        self._process = subprocess.Popen(
            [*_UNSHARE, "sh", "-ec", _HOST, "sh", *arguments],
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        with self._process.stdout as said:
            assert said.readline() == b"ready\n", f"{name} did not start"
        [first] = psutil.Process(self._process.pid).children()
        self.files = Path(f"/proc/{first.pid}/root/srv")
        # nsenter forks, so a kill of it must be passed on.
        self._enter = ("nsenter", f"--target={first.pid}", *_NAMESPACES, *_WITH_ITS_PARENT)
        peer = "peer", "name", "eth0", "netns", first.pid
        call("ip", "link", "add", "name", name, "type", "veth", *peer)
        call("ip", "link", "set", "dev", name, "master", "switch", "up")
        self.call("ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in "lo", "eth0":
            self.call("ip", "link", "set", "dev", device, "up")

    def free_ports(self, count):
        return list(itertools.islice(self._ports, count))

    def stop(self):
        self._process.kill()
        self._process.wait()


def start(name, folder, programs, disk=None):
    return Separate(name, folder, programs, disk) if are_separate() else Loopback(folder, programs)
