"""``shardwright weights``: Keras files to weight buffers, safetensors or TensorFlow.js shards."""

import sys
from collections.abc import Sequence

import apache_beam as beam

from pipelines import cli, runners
from shardwright.sources import inputs
from shardwright.weights import plans, staging
from shardwright.weights.exporting import ExportError, Outcome
from shardwright.weights.settings import WeightsSettings
from transforms.export_weights import ConcludeExports, ExportWeights, ReportExports
from transforms.storage import STORAGE

__all__ = ["ExportError", "Outcome", "WeightsSettings", "run"]


def run(settings: WeightsSettings, beam_flags: Sequence[str] = ()) -> list[Outcome] | None:
    """Exports each model, and tells what became of it. Raises `ShardwrightError`.

    A bad file stops no other: `ExportError` is raised once the rest are done. ``beam_flags`` are
    Beam's own, as on a command line. If they say not to wait for the job, the result is None.
    """
    locations = [*settings.inputs, *filter(None, [settings.output, settings.architecture])]
    runner = runners.pick(beam_flags, settings.workers, locations)
    jobs = plans.plan(
        inputs.match(settings.inputs, plans.SUFFIXES, STORAGE), settings, STORAGE.folder
    )
    pipeline = runner.pipeline()
    _ = (
        pipeline
        | beam.Create(jobs)
        | ExportWeights()
        | (ReportExports() if runner.waits else ConcludeExports())
    )
    work = [job.size for job in jobs]
    if not runner.waits:
        runner.run(pipeline, work)
        return None
    with staging.prepared(jobs, STORAGE.folder):
        runner.run(pipeline, work)
        outcomes = [staging.take_report(job, STORAGE.folder) for job in jobs]
    if any(outcome.error for outcome in outcomes):
        raise ExportError(outcomes)
    return outcomes


if __name__ == "__main__":
    sys.exit(cli.main(["weights", *sys.argv[1:]]))
