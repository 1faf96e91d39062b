"""Make an earlier version current, and hold it there until it is released."""

import argparse

from pipelines import commands, flags
from shardwright.core.errors import UsageError
from shardwright.tools import summaries

TAKES_S3_FLAGS = True


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("root", metavar="ROOT", help="a recipe's output")
    parser.add_argument(
        "version", nargs="?", metavar="VERSION", help="(default: the one before the current one)"
    )
    parser.add_argument("--release", action="store_true", help="make the newest version current")


def run(arguments: argparse.Namespace) -> commands.Result:
    from shardwright.nightly import retention

    if arguments.release and arguments.version:
        raise UsageError("--release goes back to the newest version, and takes no other.")
    root = commands.storage_for([arguments.root]).folder(arguments.root)
    with retention.locked(root) as lock:
        if arguments.release:
            pointer = retention.release(lock)
        else:
            pointer = retention.roll_back(lock, arguments.version)
    return commands.Result(summaries.of_versions(pointer), pointer.model_dump(mode="json"))
