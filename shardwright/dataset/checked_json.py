"""JSON files that hold a checksum of their own content: a manifest, the pointer, and their kin.

The checksum is of the values, not of the bytes, so a file that was only reformatted still has it.
"""

import errno
import json
import warnings
from collections.abc import Mapping
from typing import Any

from shardwright.core import checksums
from shardwright.core.errors import ShardwrightError, printable
from shardwright.storage.folders import Folder

FIELD = "checksum"


class DamagedError(ShardwrightError):
    """A stored file is missing or damaged. A store that does not answer is no such case."""


class DamageWarning(UserWarning):
    """A stored file is missing or damaged, and a reader has gone on."""


def warn(message: str) -> None:
    warnings.warn(printable(message), DamageWarning, stacklevel=2)


def is_lost(error: OSError) -> bool:
    """Whether a file's content is gone, and not just out of reach for now."""
    absent = FileNotFoundError | NotADirectoryError | IsADirectoryError
    return isinstance(error, absent) or error.errno == errno.EIO


def to_bytes(content: Mapping[str, Any]) -> bytes:
    """The file's text, with the checksum as its last field."""
    # Read back first, since JSON turns each key into text, which sorts in another way.
    checksum = _checksum(json.loads(json.dumps(content)))
    return json.dumps({**content, FIELD: checksum}, indent=1).encode() + b"\n"


def matches(content: Mapping[str, Any]) -> bool:
    """Whether it has a checksum, and that is right."""
    return FIELD in content and content[FIELD] == _checksum(content)


def load(folder: Folder, name: str) -> dict[str, Any]:
    """The file's object, unchecked. Raises `DamagedError` if it has none."""
    try:
        with folder.open(name) as file:
            content = json.loads(file.read())
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedError(f"{folder.path(name)} is missing") from None
    except (OSError, ValueError, RecursionError) as error:
        if isinstance(error, OSError) and not is_lost(error):
            raise
        content = None
    if not isinstance(content, dict):
        raise damaged(folder, name)
    return content


def read(folder: Folder, name: str) -> dict[str, Any]:
    """The file's object without its checksum. Raises `DamagedError` unless that is right."""
    if not matches(content := load(folder, name)):
        raise damaged(folder, name)
    del content[FIELD]
    return content


def damaged(folder: Folder, name: str) -> DamagedError:
    return DamagedError(f"{folder.path(name)} is damaged")


def _checksum(content: Mapping[str, Any]) -> str:
    rest = {key: value for key, value in content.items() if key != FIELD}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    return checksums.Checksum(text.encode()).hexdigest()
