"""Show the records, classes, features, values and inputs that changed between two datasets."""

import argparse

from pipelines import commands, flags
from shardwright.loading import datasets
from shardwright.tools import diffs


def add_arguments(parser: flags.Parser) -> None:
    parser.add_argument("old", metavar="OLD", help="a dataset, or ROOT/versions/VERSION")
    parser.add_argument("new", metavar="NEW", help="another, or ROOT for its current version")


def run(arguments: argparse.Namespace) -> commands.Result:
    old, new = (datasets.open_dataset(path) for path in (arguments.old, arguments.new))
    comparison = diffs.compare(old.manifest, new.manifest) | diffs.compare_values(old, new)
    return commands.Result(diffs.describe(comparison), comparison)
