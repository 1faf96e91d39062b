"""``shardwright table``: CSV, JSON Lines, Parquet, Arrow and BSON to one Example a row."""

import sys
from collections.abc import Sequence

import apache_beam as beam

from pipelines import cli, launcher, runners
from shardwright.dataset.commit import Supervisor
from shardwright.dataset.manifest import Manifest
from shardwright.planning.settings import OutputSettings
from shardwright.planning.table_settings import ReadSettings, TableSettings
from transforms.read import ReadPreset
from transforms.write import WritePreset

__all__ = ["TableSettings", "run"]


def run(settings: TableSettings, beam_flags: Sequence[str] = ()) -> Manifest | None:
    """Builds and publishes a dataset, and returns its manifest. Raises `ShardwrightError`.

    ``beam_flags`` are Beam's own, as on a command line. If they say not to wait for a cluster's
    job, the result is None.
    """
    return launcher.launch(pipeline(settings), runners.pick(beam_flags, settings.workers))


def pipeline(settings: TableSettings, supervisor: Supervisor | None = None) -> beam.PTransform:
    reading = settings.of(ReadSettings)
    if settings.rows is not None:
        reading["inputs"] = settings.rows
    return ReadPreset(supervisor, **reading) | WritePreset(
        "table", supervisor, **settings.of(OutputSettings)
    )


if __name__ == "__main__":
    sys.exit(cli.main(["table", *sys.argv[1:]]))
