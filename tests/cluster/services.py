"""Flink and an S3 store, each process on a host of its own."""

import contextlib
import dataclasses
import shutil
import sys
import time

import boto3
import botocore.config
import botocore.exceptions

from benchmarks.bucket import seaweedfs
from deploy.flink import cluster

# No log would hold it by chance.
SECRET = "Okapi3Tapir8"
# For a process that should get its endpoint from the flags. Without one, boto3 would try Amazon's.
NO_STORE = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}


def wait_for(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.1)
    return found


def install(host, wheel):
    """Installs the wheel in the host's own environment. The dependencies are the launcher's."""
    shutil.copy(wheel, host.files)
    python = f"{sys.base_prefix}/bin/python3.{sys.version_info.minor}"
    host.call(python, "-m", "venv", "--without-pip", host.home / "venv")
    [packages] = host.files.glob("venv/lib/*/site-packages")
    # A folder named in a .pth file is on the path, but its own editable installs are not.
    (packages / "dependencies.pth").write_text(str(host.programs["dependencies"]))
    flags = "--no-deps", "--no-index", "--ignore-installed", "--disable-pip-version-check"
    host.call("python", "-I", "-m", "pip", "install", *flags, host.home / wheel.name)


@dataclasses.dataclass(kw_only=True)
class Flink(cluster.Cluster):
    hosts: list
    """The JobManager's, and then the TaskManagers'."""
    environment: dict = dataclasses.field(default_factory=lambda: NO_STORE)
    """That of the TaskManagers, and so of their workers."""
    running_on: dict = dataclasses.field(default_factory=dict)
    """Each host's latest process."""

    def command(self, main):
        host = self._idle_host()
        java = cluster.java_command(main, host.home, host.programs["flink"])
        return [*host.prefix(**self.environment), *java]

    def start(self, main):
        host = self._idle_host()
        super().start(main)
        self.running_on[host] = self.processes[-1]

    def _idle_host(self):
        busy = [host for host, process in self.running_on.items() if process.poll() is None]
        return next(host for host in self.hosts if host not in busy)

    def kill(self, host):
        self.running_on[host].kill()
        self.running_on[host].wait()

    def use(self, environment):
        """Gives two idle TaskManagers that were started with these variables."""
        for job in self.ask("jobs/overview")["jobs"]:
            assert job["state"] in ("FINISHED", "FAILED", "CANCELED"), "a job is still running"
        if environment != self.environment:
            self.environment = environment
            for host in self.hosts[1:]:
                self.kill(host)
            wait_for(lambda: not self.ask("overview")["taskmanagers"], "the TaskManagers to go")
        self.fill()

    def latest_job(self):
        return max(self.ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])

    def failures(self):
        """Those of the latest job, each of which made Flink run it again."""
        return self.ask(f"jobs/{self.latest_job()['jid']}/exceptions")["exceptionHistory"][
            "entries"
        ]


@contextlib.contextmanager
def flink(hosts, logs, wheel):
    job_manager = hosts[0]
    rest, rpc = job_manager.free_ports(2)
    for host in hosts:
        files = cluster.configuration(host.home, rpc, rest, job_manager.name, host.name)
        for name, text in files.items():
            (host.files / name).write_text(text)
    running = Flink(logs, rest, host=job_manager.name, hosts=hosts)
    try:
        running.start(cluster.JOB_MANAGER)
        for host in hosts[1:]:
            install(host, wheel)
        running.fill()
        yield running
    finally:
        for host in running.running_on:
            running.kill(host)


class Store:
    """SeaweedFS with one bucket, seen through boto3 and none of our code."""

    def __init__(self, host, disk):
        ports, weed = host.free_ports(seaweedfs.PORTS), str(host.programs["weed"])
        self.host = host
        self.server = seaweedfs.SeaweedFS(disk, ports, host.address, secret=SECRET, weed=weed)
        endpoint = f"http://{host.name}:{ports[0]}"
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": seaweedfs.KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
        self.flags = [
            f"--s3_endpoint_url={endpoint}",
            f"--s3_access_key_id={seaweedfs.KEY_ID}",
            f"--s3_secret_access_key={SECRET}",
        ]
        self._client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            aws_access_key_id=seaweedfs.KEY_ID,
            aws_secret_access_key=SECRET,
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def start(self):
        self.server.start(self.host.prefix(WEED_MASTER_VOLUME_GROWTH_COPY_1="1"))
        wait_for(self._takes_writes, "the store")

    def _takes_writes(self):
        assert self.server.process.poll() is None, (self.server.folder / "log").read_text()[-3000:]
        with contextlib.suppress(
            botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError
        ):
            if not self._client.list_buckets()["Buckets"]:
                self._client.create_bucket(Bucket="data")
            return self.put("ready", b"yes")

    def put(self, key, data):
        self._client.put_object(Bucket="data", Key=key, Body=data)
        return f"s3://data/{key}"

    def get(self, key):
        return self._client.get_object(Bucket="data", Key=key)["Body"].read()

    def names(self, prefix):
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket="data", Prefix=prefix)
        keys = (item["Key"] for page in pages for item in page.get("Contents", []))
        return sorted(key.removeprefix(prefix) for key in keys)

    def open_uploads(self, prefix):
        uploads = self._client.list_multipart_uploads(Bucket="data").get("Uploads", [])
        return [upload["Key"] for upload in uploads if upload["Key"].startswith(prefix)]
