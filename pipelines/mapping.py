"""``--map`` and ``--map-batches`` for the commands."""

import apache_beam as beam

from shardwright.core.step import Step
from shardwright.planning.step_settings import MapSettings
from transforms.steps import FlatMapRows, MapBatches


def _transforms(settings: MapSettings) -> list[FlatMapRows | MapBatches]:
    return [*map(MapBatches, settings.map_batches), *map(FlatMapRows, settings.map)]


def after(transform: beam.PTransform, settings: MapSettings) -> beam.PTransform:
    """The transform, followed by the user's functions."""
    for number, each in enumerate(_transforms(settings), 1):
        transform |= f"Map{number}" >> each
    return transform


def steps(settings: MapSettings) -> list[Step]:
    """For ``--plan``."""
    return [each.step for each in _transforms(settings)]
