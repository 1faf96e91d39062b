"""A function for ``--map`` that changes no row, and pauses a worker in the middle of its work.

A test writes a number of rows to the file ``pause`` on a host. The worker there stops after that
many, writes where its Shardwright is to the file ``paused``, and goes on once ``pause`` is gone.
"""

import os
import sys
import time
from pathlib import Path

seen = 0


def count(row):
    global seen
    seen += 1
    if seen % 50 == 0 and (folder := os.environ.get("HOST_FOLDER")):
        while seen >= _limit(Path(folder, "pause")):
            Path(folder, "paused").write_text(sys.modules["shardwright"].__file__)
            time.sleep(0.05)
    return row


def _limit(pause):
    try:
        return int(pause.read_text())
    except FileNotFoundError:
        return float("inf")
