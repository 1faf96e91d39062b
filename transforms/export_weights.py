"""Exports Keras files, each on one worker."""

import logging
from collections.abc import Sequence

import apache_beam as beam

from shardwright.core.errors import ShardwrightError
from shardwright.weights import exporting, staging
from shardwright.weights.exporting import Outcome
from shardwright.weights.plans import Export
from transforms.storage import STORAGE

_LOGGER = logging.getLogger(__name__)


class ExportWeights(beam.PTransform):
    """Turns `Export` into ``(Export, Outcome)``. A bad file gives an outcome with an error."""

    def expand(self, jobs: beam.PCollection) -> beam.PCollection:
        return jobs | beam.Map(lambda job: (job, exporting.export(job, STORAGE.folder)))


class ReportExports(beam.PTransform):
    """Follows `ExportWeights` when a launcher waits: leaves each outcome in a file for it."""

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        return results | beam.MapTuple(
            lambda job, outcome: staging.leave_report(job, outcome, STORAGE.folder)
        )


class ConcludeExports(beam.PTransform):
    """Follows `ExportWeights` when none waits: logs warnings, cleans up, and fails on an error."""

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        return results | beam.combiners.ToList() | beam.Map(_conclude)


def _conclude(results: Sequence[tuple[Export, Outcome]]) -> None:
    staging.sweep([job for job, _ in results], STORAGE.folder)
    for _, outcome in results:
        for warning in outcome.warnings:
            _LOGGER.warning("%s", warning)
    if errors := [outcome.error for _, outcome in results if outcome.error]:
        raise ShardwrightError(" ".join(errors))
