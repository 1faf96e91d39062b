"""Where a job's input and output lie: on the disk, or in a bucket of the S3 stand-in."""

import contextlib
import shutil
import socket
import struct
import subprocess
import threading
import uuid

import boto3

from tests.servers import Meter


class Disk:
    """The input is ``in``, the output ``disk/out``, and ``temp`` has temporary files."""

    input = "in"

    def __init__(self, folder):
        self.folder, self.output, self.environment = folder, str(folder / "disk" / "out"), {}
        self._shown = None
        for name in "disk", "temp":
            (folder / name).mkdir()

    def show(self, source):
        """Makes a folder the input. A rename leaves the times of its files as they are."""
        if self._shown:
            (self.folder / "in").rename(self._shown)
        source.rename(self.folder / "in")
        self._shown = source

    def save(self, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        self._copy("disk", "temp", name)

    def restore(self, name):
        for each in "disk", "temp":
            shutil.rmtree(self.folder / each)
        self._copy(f"{name}/disk", f"{name}/temp", ".")

    def _copy(self, *paths):
        """With the hard links between versions."""
        subprocess.run(["cp", "--archive", *paths], cwd=self.folder, check=True)

    def names(self):
        """All that is in the output. A folder's name ends with a slash."""
        top = self.folder / "disk" / "out"
        return sorted(f"{path.relative_to(top)}{'/' * path.is_dir()}" for path in top.rglob("*"))


class Bucket:
    """The launchers reach it through a `Dropper`, and the tests directly."""

    def __init__(self, folder, dropper):
        self.folder, self.dropper, self._saved = folder, dropper, {}
        self._bucket = boto3.resource("s3").create_bucket(Bucket=uuid.uuid4().hex)
        self.input, self.output = (f"s3://{self._bucket.name}/{name}" for name in ("in", "out"))
        self.environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{dropper.server_address[1]}"}
        (folder / "temp").mkdir()

    def show(self, source):
        for path in source.iterdir():
            self._bucket.put_object(Key=f"in/{path.name}", Body=path.read_bytes())

    def save(self, name):
        self._saved[name] = {item.key: item.get()["Body"].read() for item in self._objects()}

    def restore(self, name):
        self._objects().delete()
        for key, data in self._saved[name].items():
            self._bucket.put_object(Key=key, Body=data)
        shutil.rmtree(self.folder / "temp")
        (self.folder / "temp").mkdir()

    def _objects(self):
        return self._bucket.objects.filter(Prefix="out/")

    def names(self):
        return sorted(item.key.removeprefix("out/") for item in self._objects())


class Dropper(Meter):
    """Stands in front of a server, and resets connections in mid-stream when it is told to."""

    def __init__(self, port):
        super().__init__(port)
        self._lock = threading.Lock()
        self.drop(0)

    def drop(self, count, replies=False):
        """Cuts the next requests or, so that the store has acted on them, their replies."""
        with self._lock:
            self._count, self._replies, self.dropped = count, replies, 0

    def _is_due(self, is_reply):
        with self._lock:
            is_due = is_reply == self._replies and self.dropped < self._count
            self.dropped += is_due
            return is_due

    def pump(self, source, target, counts):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if self._is_due(is_reply=counts is self.sent):
                    target.sendall(data[: len(data) // 2])
                    for end in source, target:
                        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                        end.shutdown(socket.SHUT_RDWR)
                    return
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
