"""List the versions in the output of rebuild."""

import argparse

from pipelines import commands, flags
from shardwright.storage import Storage
from shardwright.tools import summaries


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("root", metavar="ROOT", help="a recipe's output")


def run(arguments: argparse.Namespace) -> commands.Result:
    from shardwright.nightly import retention

    pointer = retention.published(Storage().folder(arguments.root))
    return commands.Result(summaries.of_versions(pointer), pointer.model_dump(mode="json"))
