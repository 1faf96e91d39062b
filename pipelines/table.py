"""``shardwright table``: CSV, JSON Lines, Parquet, Arrow and BSON to one Example a row."""

import sys
from collections.abc import Sequence

import apache_beam as beam

from pipelines import cli, launcher, plans, runners
from shardwright.core.batch import Batch
from shardwright.core.step import Step
from shardwright.dataset.commit import Supervisor
from shardwright.dataset.manifest import Manifest
from shardwright.planning.settings import OutputSettings
from shardwright.planning.table_settings import ReadSettings, TableSettings
from shardwright.steps.column_types import inference, survey
from shardwright.steps.column_types.apply_schema import ApplySchema
from shardwright.tools.preview import Preview
from transforms.flow import Destination
from transforms.read import ReadChunks, ReadPreset
from transforms.write import WritePreset

__all__ = ["TableSettings", "plan", "run"]


def run(settings: TableSettings, beam_flags: Sequence[str] = ()) -> Manifest | None:
    """Builds and publishes a dataset, and returns its manifest. Raises `ShardwrightError`.

    ``beam_flags`` are Beam's own, as on a command line. If they say not to wait for a cluster's
    job, the result is None.
    """
    return launcher.launch(pipeline(settings), runners.pick(beam_flags, settings.workers))


def plan(settings: TableSettings, beam_flags: Sequence[str] = ()) -> Preview:
    """What ``--plan`` prints, as an object with the fields of its JSON. It writes nothing."""
    read = ReadChunks.of(ReadSettings(**settings.of(ReadSettings)), True, None, Destination())
    selection, target = read.selection, settings.target

    def steps(batches: list[Batch]) -> list[Step]:
        schema = read.schema or inference.infer(
            survey.of_batches(batches, selection, target), selection, target, settings.split_key
        )
        return [ApplySchema(schema, selection, None)]

    return plans.look(settings, read.request, steps, beam_flags, settings.rows)


def pipeline(settings: TableSettings, supervisor: Supervisor | None = None) -> beam.PTransform:
    reading = settings.of(ReadSettings)
    if settings.rows is not None:
        reading["inputs"] = settings.rows
    return ReadPreset(supervisor, **reading) | WritePreset(
        "table", supervisor, **settings.of(OutputSettings)
    )


if __name__ == "__main__":
    sys.exit(cli.main(["table", *sys.argv[1:]]))
