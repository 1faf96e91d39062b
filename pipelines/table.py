"""``shardwright table``: CSV, JSON Lines, Parquet and BSON to one Example a row."""

import contextlib
import functools
import secrets
import sys
import tempfile
from collections.abc import Iterator, Sequence

import apache_beam as beam

from pipelines import builds, cli, runners
from shardwright.dataset import manifest
from shardwright.dataset.runs import Run
from shardwright.loading import datasets
from shardwright.planning.table_settings import TableSettings
from shardwright.sources import formats, memory
from shardwright.sources.bson import mongodump
from shardwright.sources.inputs import match
from shardwright.sources.reading import Reader
from shardwright.steps.column_types import keys, schema
from shardwright.storage import folders
from transforms.books import Books
from transforms.encode_tables import EncodeTables
from transforms.read_table import ReadTableUnits
from transforms.storage import STORAGE

__all__ = ["TableSettings", "run"]


def run(settings: TableSettings, beam_flags: Sequence[str] = ()) -> manifest.Manifest | None:
    """Builds and publishes a dataset, and returns its manifest. Raises `ShardwrightError`.

    ``beam_flags`` are Beam's own, as on a command line. If they say not to wait for a cluster's
    job, the result is None.
    """
    runner = runners.pick(beam_flags, settings.workers, settings.locations)
    with _on_file(settings, runner) as saved:
        return builds.build(job(saved), runner)


def job(settings: TableSettings) -> builds.Job:
    given = None
    if settings.schema_from:
        dataset = datasets.open_dataset(settings.schema_from).manifest
        given = schema.of_dataset(dataset, settings.schema_from, settings, settings.target)
    # An output inside an input folder has JSON files too.
    output = folders.absolute(settings.output) + "/"
    matched = match(settings.inputs, formats.SUFFIXES, STORAGE)
    matched = [file for file in matched if not file.path.startswith(output)] or matched
    inputs = mongodump.select(matched, settings.collection, STORAGE.open)
    if settings.limit:
        inputs = Reader(settings, STORAGE.open).take(inputs, settings.limit)
    return builds.Job("table", settings, inputs, functools.partial(_batches, settings, given))


def _batches(
    settings: TableSettings,
    given: schema.Schema | None,
    pipeline: beam.Pipeline,
    run: Run,
    books: Books,
) -> beam.PCollection:
    key = (settings.split_key or keys.DEFAULT_KEY) if settings.split else None
    return (
        pipeline
        | ReadTableUnits(run.units, settings, books, run.scratch, given, settings.target, key)
        | EncodeTables(settings.target, books)
    )


@contextlib.contextmanager
def _on_file(settings: TableSettings, runner: runners.Runner) -> Iterator[TableSettings]:
    """The settings, with a file in place of rows that were given in memory."""
    if settings.rows is None:
        yield settings
        return
    place = tempfile.gettempdir()
    if folders.is_remote(settings.output):  # The workers may be on other machines.
        place = f"{folders.absolute(settings.output)}/{manifest.STAGING}"
    parent = STORAGE.folder(folders.absolute(settings.temp_dir or place))
    name = f"shardwright-rows-{secrets.token_hex(8)}/"
    try:
        path = memory.save(settings.rows, STORAGE.folder(parent.path(name)))
        yield TableSettings(**{**dict(settings), "inputs": path})
    finally:
        if runner.waits:
            parent.delete([name])


if __name__ == "__main__":
    sys.exit(cli.main(["table", *sys.argv[1:]]))
