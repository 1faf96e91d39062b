"""Show the counts, features and first records of a dataset or of any TFRecord files."""

import argparse

from pipelines import commands, flags
from shardwright.tools import summaries


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("path", metavar="PATH", help="a dataset, or a file, folder or glob")
    parser.add_argument(
        "-n", "--records", type=commands.count, default=1, metavar="N", help="to show (default: 1)"
    )


def run(arguments: argparse.Namespace) -> commands.Result:
    from shardwright.tools import inspection

    report = inspection.inspect(arguments.path, arguments.records)
    return commands.Result(summaries.of_inspection(report), report)
