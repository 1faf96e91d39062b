"""Runs commands on the cluster, and holds what they leave in the store to a local build."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
from pathlib import Path

from tests.cluster import hosts, services
from tests.helpers import COMMAND, cli, raw_records


def result_of(process):
    stdout, stderr = process.communicate(timeout=400)
    assert process.returncode == 0, stderr
    assert services.SECRET not in stdout + stderr
    return json.loads(stdout), stderr


def build_locally(folder, *arguments, **options):
    result = cli(*arguments, "-o", folder, "--json", **options)
    assert result.returncode == 0, result.stderr
    return folder, json.loads(result.stdout)


@dataclasses.dataclass
class Site:
    """The cluster and the store, as one test's launcher is told of them."""

    flink: services.Flink
    store: services.Store
    folder: Path
    store_flags: list
    variables: dict

    @property
    def key(self):
        return f"{self.folder.name}/out"

    @property
    def output(self):
        return f"s3://data/{self.key}"

    def put(self, name, data):
        return self.store.put(f"{self.folder.name}/{name}", data)

    @contextlib.contextmanager
    def started(self, *arguments):
        # Inputs this small would get one worker.
        flags = ["--json", "--parallelism=2", *self.flink.flags, *self.store_flags]
        if not hosts.are_separate():  # A cluster on loopback would get the launcher's own install.
            flags.append('--environment_config={"command": "shardwright-worker"}')
        with subprocess.Popen(
            [COMMAND, *map(str, arguments), *flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env=os.environ | self.variables,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:  # Ctrl-C, which frees the cluster for the next test.
                    os.killpg(process.pid, signal.SIGINT)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        print(*process.communicate(timeout=60))
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, *arguments):
        with self.started(*arguments) as process:
            return result_of(process)

    def assert_same(self, local, key=None):
        """The store has the local dataset, record for record, and nothing else."""
        (folder, expected), key = local, key or self.key
        environment = os.environ | self.store.environment
        verified = cli("verify", f"s3://data/{key}", env=environment)
        assert verified.returncode == 0, verified.stdout + verified.stderr
        names = self.store.names(f"{key}/")
        assert not [name for name in names if name.startswith(".")]
        assert not self.store.open_uploads(f"{self.folder.name}/")

        copy = self.folder / "copies" / key
        for name in names:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(data := self.store.get(f"{key}/{name}"))
            assert services.SECRET.encode() not in data
        built = json.loads((copy / "manifest.json").read_text())
        for field in "fingerprint", "records", "features":
            assert built[field] == expected[field]
        assert built["splits"].keys() == expected["splits"].keys()
        compression = "" if expected["compression"] == "none" else "ZLIB"
        for split in expected["splits"]:
            theirs, ours = (raw_records(each, compression, f"{split}-") for each in (copy, folder))
            assert len(theirs) == len(ours) > 0
            assert all(map(bytes.__eq__, theirs, ours))

    def assert_equals_local_build(self, command, path, address, *flags):
        local = build_locally(self.folder / "local", command, path, *flags, cwd=self.folder)
        built, _ = self.run(command, address, "-o", self.output, *flags)
        assert not self.flink.failures()
        assert built["statistics"] == local[1]["statistics"]
        self.assert_same(local)
        return built
