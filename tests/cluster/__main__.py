"""``make cluster-test``: runs pytest in a private network, or else on this machine's loopback."""

import signal
import subprocess
import sys

from deploy.flink import fetch
from tests.cluster import hosts


def main():
    fetch.fetch()  # The private network has no route to a package index.
    prefix, notice = hosts.choose()
    print(notice, file=sys.stderr, flush=True)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches pytest too, which then ends.
    pytest = sys.executable, "-m", "pytest", "-m", "cluster", "-o", "testpaths=tests/cluster"
    return subprocess.call([*prefix, *pytest, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
