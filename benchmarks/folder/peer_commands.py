"""The command line that every peer's module has.

copy FOLDER OUTPUT PROCESSES     stores each file's bytes unchecked
decode FOLDER OUTPUT PROCESSES   decodes each picture, and stores the same bytes
count OUTPUT                     prints how many pictures the peer's own reader finds
version                          prints the peer's version
"""

import importlib
import importlib.metadata
import sys
from collections.abc import Callable

# Shardwright's own default.
SHARD_BYTES = 128_000_000


def run(
    package: str, write: Callable[[str, str, int, bool], None], count: Callable[[str], int]
) -> None:
    match sys.argv[1:]:
        case [("copy" | "decode") as work, folder, output, processes]:
            write(folder, output, int(processes), work == "decode")
        case ["count", output]:
            print(count(output))
        case ["version"]:
            importlib.import_module(package)
            print(importlib.metadata.version(package))
        case _:
            raise SystemExit(__doc__)
