"""Build a dataset with one Example for each picture in BSON dumps."""

import argparse

from pipelines import commands, flags
from shardwright.dataset.manifest import Manifest
from shardwright.planning.images_settings import ImagesSettings

TAKES_BEAM_FLAGS = True


def add_arguments(parser: flags.Parser) -> None:
    flags.add_settings(parser, ImagesSettings)


def run(arguments: argparse.Namespace) -> commands.Result:
    settings = flags.to_settings(ImagesSettings, arguments)

    def build() -> Manifest | None:
        with commands.importing():
            from pipelines import images
        return images.run(settings, arguments.beam_flags)

    return commands.built(settings.output, build)
