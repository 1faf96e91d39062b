"""Check every record, and a dataset's files against its manifest."""

import argparse
import dataclasses

from pipelines import commands, flags
from shardwright.tools import summaries, verification

TAKES_S3_FLAGS = True


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("path", metavar="PATH", help="a dataset, or a file, folder or glob")


def run(arguments: argparse.Namespace) -> commands.Result:
    verdict = verification.verify(arguments.path)
    data = {"ok": not verdict.problems, **dataclasses.asdict(verdict)}
    text = summaries.of_verdict(verdict, arguments.path)
    return commands.Result(text, data, exit_code=1 if verdict.problems else 0)
