"""Builds one dump on a Flink cluster and on this machine, and compares the two datasets."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from deploy.flink import cluster
from shardwright.dataset import manifest
from shardwright.storage import Storage


def shardwright(*arguments: str) -> None:
    print(f"\n$ shardwright {shlex.join(arguments)}", flush=True)
    if subprocess.call([Path(sys.executable).with_name("shardwright"), *arguments]):
        raise SystemExit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", default="5000", help="about 10 kB each")
    products = parser.parse_args().products
    with tempfile.TemporaryDirectory() as folder:
        dump, on_flink, local = (f"{folder}/{name}" for name in ("dump.bson", "flink", "local"))
        shardwright("sample", dump, "--products", products)
        with cluster.running() as flink:
            shardwright("images", dump, "-o", on_flink, *flink.flags)
        shardwright("verify", on_flink)
        shardwright("images", dump, "-o", local)
        theirs, ours = (manifest.read(Storage().folder(path)) for path in (on_flink, local))
    if theirs.fingerprint != ours.fingerprint:
        raise SystemExit("The fingerprints differ.")
    print("\nThe cluster is stopped, and its dataset has the fingerprint of the local build.")


if __name__ == "__main__":
    main()
