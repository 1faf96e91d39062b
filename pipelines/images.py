"""``shardwright images``: BSON with pictures to one Example a picture."""

import functools
import sys
from collections.abc import Sequence

import apache_beam as beam

from pipelines import builds, cli, runners
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.runs import Run
from shardwright.planning.images_settings import ImagesSettings
from shardwright.sources.bson import bson_ranges, mongodump
from shardwright.sources.inputs import match
from shardwright.steps.pictures.products import Converter
from transforms.books import Books
from transforms.decode_images import DecodePictures
from transforms.read_bson import ReadBsonUnits
from transforms.storage import STORAGE
from transforms.to_examples import ToExampleBatches

__all__ = ["ImagesSettings", "run"]


def run(settings: ImagesSettings, beam_flags: Sequence[str] = ()) -> Manifest | None:
    """Builds and publishes a dataset, and returns its manifest. Raises `ShardwrightError`.

    ``beam_flags`` are Beam's own, as on a command line. If they say not to wait for a cluster's
    job, the result is None.
    """
    runner = runners.pick(beam_flags, settings.workers, settings.locations)
    return builds.build(job(settings), runner)


def job(settings: ImagesSettings) -> builds.Job:
    found = match(settings.inputs, mongodump.SUFFIXES, STORAGE)
    inputs = mongodump.select(found, settings.collection, STORAGE.open)
    if settings.limit:
        inputs = bson_ranges.take(inputs, settings.limit, STORAGE.open)
    return builds.Job("images", settings, inputs, functools.partial(_batches, settings))


def _batches(
    settings: ImagesSettings, pipeline: beam.Pipeline, run: Run, books: Books
) -> beam.PCollection:
    keyed_by = (settings.split_key or "_id") if settings.split else None
    return (
        pipeline
        | ReadBsonUnits(run.units, run.settings.exact_split, books, run.scratch)
        | DecodePictures(Converter(settings, keyed_by), books)
        | ToExampleBatches(settings, books)
    )


if __name__ == "__main__":
    sys.exit(cli.main(["images", *sys.argv[1:]]))
