"""Packs the running code as a wheel, for workers that do not have it.

An installed package has no setup.py to build from, and a checkout should need no build tools.
"""

import base64
import hashlib
import importlib.metadata
import zipfile
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

import shardwright
from shardwright.core.errors import ShardwrightError

_PACKAGES = ("pipelines", "shardwright", "transforms")
# Workers get each store's client that the launcher has. That covers every path of a job, also those
# in a user's own steps.
_CLIENTS = ("boto3", "google-cloud-storage")
_WHEEL = "Wheel-Version: 1.0\nGenerator: shardwright\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: str, optional: Sequence[str] = ()) -> str:
    """Writes the wheel into ``folder``, and returns its path. It also requires ``optional``."""
    name, home = f"shardwright-{shardwright.__version__}", Path(shardwright.__file__).parents[1]
    sources = (path for package in _PACKAGES for path in sorted((home / package).rglob("*.py")))
    members = {path.relative_to(home).as_posix(): path.read_bytes() for path in sources}
    members[f"{name}.dist-info/METADATA"] = _metadata(optional).encode()
    members[f"{name}.dist-info/WHEEL"] = _WHEEL.encode()
    record = [f"{member},sha256={_digest(data)},{len(data)}\n" for member, data in members.items()]
    members[f"{name}.dist-info/RECORD"] = "".join(
        [*record, f"{name}.dist-info/RECORD,,\n"]
    ).encode()
    path = f"{folder}/{name}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for member, data in members.items():
            wheel.writestr(member, data)
    return path


def _metadata(optional: Sequence[str]) -> str:
    """Pins each dependency to the launcher's version, so that workers write the same bytes."""
    try:
        requirements = map(Requirement, importlib.metadata.requires("shardwright") or [])
    except importlib.metadata.PackageNotFoundError:
        raise ShardwrightError(
            "Shardwright is not installed, so its dependencies are unknown. Run: pip install -e ."
        ) from None
    names = [needed.name for needed in requirements if not needed.marker]
    names += [*filter(_is_installed, _CLIENTS), *optional]
    pins = [f"Requires-Dist: {name}=={importlib.metadata.version(name)}\n" for name in names]
    header = f"Metadata-Version: 2.1\nName: shardwright\nVersion: {shardwright.__version__}\n"
    return header + "".join(pins)


def _is_installed(name: str) -> bool:
    return any(importlib.metadata.distributions(name=name))


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
