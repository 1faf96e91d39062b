"""``shardwright images``: BSON with pictures to one Example a picture."""

import sys
from collections.abc import Sequence

import apache_beam as beam

from pipelines import cli, launcher, plans, runners
from shardwright.dataset.commit import Supervisor
from shardwright.dataset.manifest import Manifest
from shardwright.planning.images_settings import ImagesSettings, PictureSettings
from shardwright.planning.settings import InputSettings, OutputSettings
from shardwright.planning.table_settings import ReadSettings
from shardwright.steps.documents import AsDocuments
from shardwright.steps.pictures.extract import ExtractPictures
from shardwright.tools.preview import Preview
from transforms import ExtractImages, Read
from transforms.flow import Destination
from transforms.read import ReadChunks
from transforms.write import WritePreset

__all__ = ["ImagesSettings", "plan", "run"]


def run(settings: ImagesSettings, beam_flags: Sequence[str] = ()) -> Manifest | None:
    """Builds and publishes a dataset, and returns its manifest. Raises `ShardwrightError`.

    ``beam_flags`` are Beam's own, as on a command line. If they say not to wait for a cluster's
    job, the result is None.
    """
    return launcher.launch(pipeline(settings), runners.pick(beam_flags, settings.workers))


def plan(settings: ImagesSettings, beam_flags: Sequence[str] = ()) -> Preview:
    """What ``--plan`` prints, as an object with the fields of its JSON. It writes nothing."""
    reading = ReadSettings(**settings.of(InputSettings))
    request = ReadChunks.of(reading, False, settings.format, Destination()).request
    extract = ExtractPictures(**settings.of(PictureSettings), target=settings.target)
    return plans.look(settings, request, lambda _: [AsDocuments(None), extract], beam_flags)


def pipeline(settings: ImagesSettings, supervisor: Supervisor | None = None) -> beam.PTransform:
    return (
        Read(typed=False, format=settings.format, **settings.of(InputSettings))
        | ExtractImages(**settings.of(PictureSettings))
        | WritePreset("images", supervisor, **settings.of(OutputSettings))
    )


if __name__ == "__main__":
    sys.exit(cli.main(["images", *sys.argv[1:]]))
