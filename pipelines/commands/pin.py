"""Keep a version from ever being cleaned up."""

import argparse

from pipelines import commands, flags
from shardwright.tools import summaries

TAKES_S3_FLAGS = True


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("root", metavar="ROOT", help="a recipe's output")
    parser.add_argument("version", nargs="?", metavar="VERSION", help="(default: the current one)")
    parser.add_argument("--release", action="store_true", help="take the pin away")


def run(arguments: argparse.Namespace) -> commands.Result:
    from shardwright.nightly import retention

    root = commands.storage_for([arguments.root]).folder(arguments.root)
    with retention.locked(root) as lock:
        pointer = retention.pin(lock, arguments.version, not arguments.release)
    return commands.Result(summaries.of_versions(pointer), pointer.model_dump(mode="json"))
