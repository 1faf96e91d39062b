"""Build a dataset with one Example for each row of CSV, JSON, Parquet, Arrow or BSON files."""

import argparse

from pipelines import commands, flags
from shardwright.dataset.manifest import Manifest
from shardwright.planning.table_settings import TableSettings

TAKES_BEAM_FLAGS = True


def add_arguments(parser: flags.Parser) -> None:
    flags.add_settings(parser, TableSettings)


def run(arguments: argparse.Namespace) -> commands.Result:
    settings = flags.to_settings(TableSettings, arguments)

    def build() -> Manifest | None:
        with commands.importing():
            from pipelines import table
        return table.run(settings, arguments.beam_flags)

    return commands.built(settings.output, build)
