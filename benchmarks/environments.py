"""Each peer has an environment of its own, and runs where there is no network but loopback."""

import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

_ENVIRONMENTS = Path("build/peers").absolute()
_OFFLINE = (
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
)


def offline_python(peer: str, packages: Sequence[str]) -> list[str]:
    """The command that starts a peer's Python. The first call installs ``packages`` for it."""
    home = _ENVIRONMENTS / peer
    if not (home / "complete").exists():
        venv.create(home, with_pip=True)
        install = [str(home / "bin" / "pip"), "install", "--quiet", *packages]
        subprocess.run(install, check=True, stdout=sys.stderr)
        (home / "complete").touch()
    return [*_OFFLINE, str(home / "bin" / "python")]
