"""SeaweedFS, a real S3 store that checks signatures. conda-forge has it, under that name."""

import dataclasses
import json
import os
import pathlib
import subprocess
from collections.abc import Sequence

KEY_ID, SECRET = "testing", "testing"
# Each of its servers listens on two ports: one for HTTP, and one for gRPC.
PORTS = 8


@dataclasses.dataclass
class SeaweedFS:
    """It keeps its objects in ``folder``, so it may be stopped and started again."""

    folder: pathlib.Path
    ports: list[int]
    """The first is that of the S3 service."""
    host: str = "127.0.0.1"
    process: subprocess.Popen[bytes] | None = None
    secret: str = SECRET
    weed: str = "weed"

    def start(self, prefix: Sequence[str] = ()) -> None:
        """``prefix`` is a command that runs another, such as one that enters a namespace."""
        login = {"accessKey": KEY_ID, "secretKey": self.secret}
        user = {"name": "tests", "credentials": [login], "actions": ["Admin"]}
        (users := self.folder / "users.json").write_text(json.dumps({"identities": [user]}))
        servers = ("s3", "master", "volume", "filer")
        names = [f"{server}.port{grpc}" for server in servers for grpc in ("", ".grpc")]
        command = [
            *(*prefix, self.weed, "server", "-s3", f"-s3.config={users}", f"-dir={self.folder}"),
            *(f"-ip={self.host}", f"-ip.bind={self.host}", "-s3.port.iceberg=0"),
            *(f"-{name}={port}" for name, port in zip(names, self.ports, strict=True)),
            *("-master.telemetry=false", "-master.electionTimeout=200ms"),
            # Each bucket takes volumes of its own.
            *("-volume.max=2000", "-volume.minFreeSpace=0", "-master.volumeSizeLimitMB=1000"),
        ]
        environment = {**os.environ, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        for port in self.ports:  # It has no option for where these sockets go.
            for path in pathlib.Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink(missing_ok=True)
