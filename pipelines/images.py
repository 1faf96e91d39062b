"""``shardwright images``: BSON with pictures to one Example a picture."""

import sys
from collections.abc import Sequence

import apache_beam as beam

from pipelines import cli, launcher, runners
from shardwright.dataset.commit import Supervisor
from shardwright.dataset.manifest import Manifest
from shardwright.planning.images_settings import ImagesSettings, PictureSettings
from shardwright.planning.settings import InputSettings, OutputSettings
from transforms import ExtractImages, Read
from transforms.write import WritePreset

__all__ = ["ImagesSettings", "run"]


def run(settings: ImagesSettings, beam_flags: Sequence[str] = ()) -> Manifest | None:
    """Builds and publishes a dataset, and returns its manifest. Raises `ShardwrightError`.

    ``beam_flags`` are Beam's own, as on a command line. If they say not to wait for a cluster's
    job, the result is None.
    """
    return launcher.launch(pipeline(settings), runners.pick(beam_flags, settings.workers))


def pipeline(settings: ImagesSettings, supervisor: Supervisor | None = None) -> beam.PTransform:
    return (
        Read(typed=False, format=settings.format, **settings.of(InputSettings))
        | ExtractImages(**settings.of(PictureSettings))
        | WritePreset("images", supervisor, **settings.of(OutputSettings))
    )


if __name__ == "__main__":
    sys.exit(cli.main(["images", *sys.argv[1:]]))
