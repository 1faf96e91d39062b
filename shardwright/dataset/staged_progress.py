"""How a cluster's workers tell the launcher how much they have read: through the staging folder.

Each worker keeps one empty file, whose name has its count. So one short listing gives the total,
however many shards there are, and nothing has to be opened.
"""

import contextlib
import re
import secrets
import threading
import time

from shardwright.storage.folders import Folder

_SUBFOLDER = "progress/"
_NAME = re.compile(r"(\w+)-(\d+)")
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0


def pause_after(seconds: float) -> float:
    """How long to wait for the next note or look. A bucket bills each, so long jobs make fewer."""
    return min(max(seconds / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class Notes:
    """Those of one worker process. Its threads may share them."""

    def __init__(self, staging: Folder) -> None:
        self._staging, self._worker = staging, secrets.token_hex(6)
        self._count = self._noted = 0
        self._started = time.monotonic()
        self._due = self._started + pause_after(0)
        self._lock = threading.Lock()

    def add(self, count: int) -> None:
        """It writes before it returns. A note that came after the commit would be left behind."""
        with self._lock:
            self._count += count
            if (now := time.monotonic()) < self._due or self._count <= self._noted:
                return
            with contextlib.suppress(Exception):  # No build fails for the sake of its bar.
                self._staging.write(self._name(self._count), b"")
                earlier, self._noted = self._noted, self._count
                if earlier:
                    self._staging.delete([self._name(earlier)])
            self._due = time.monotonic() + pause_after(now - self._started)

    def _name(self, count: int) -> str:
        return f"{_SUBFOLDER}{self._worker}-{count}"


def counts(staging: Folder) -> dict[str, int]:
    """The bytes that each worker has noted."""
    found: dict[str, int] = {}
    for match in filter(None, map(_NAME.fullmatch, staging.list(_SUBFOLDER))):
        found[match[1]] = max(found.get(match[1], 0), int(match[2]))
    return found
