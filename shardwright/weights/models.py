"""A model's weights, before any value is read."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from shardwright.core import wording
from shardwright.weights.hdf5 import Stored


@dataclasses.dataclass(frozen=True)
class Weight:
    layer_name: str
    weight_name: str
    stored: Stored
    dtype: np.dtype[Any]


@dataclasses.dataclass
class Model:
    weights: list[Weight] = dataclasses.field(default_factory=list)
    """In the model's order."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    _known: set[str] = dataclasses.field(default_factory=set)

    def add(self, layer_name: str, weight_name: str, stored: Stored) -> None:
        if stored.fault:
            raise stored.file.error(f"{stored.path} {stored.fault}")
        if stored.path in self._known:
            raise stored.file.error(f"{stored.path} is listed twice")
        if stored.dtype is not None:
            self._known.add(stored.path)
            self.weights.append(Weight(layer_name, weight_name, stored, stored.dtype))

    def add_training_state(self, tensors: Iterable[Stored]) -> None:
        """Marks optimizer and metric tensors, which are left out without a warning."""
        self._known.update(stored.path for stored in tensors)

    def warn_of_others(self, tensors: Iterable[Stored]) -> None:
        """Adds a warning about those ``tensors`` that are neither weights nor training state."""
        by_cause: dict[str, list[str]] = {}
        for stored in tensors:
            if stored.path not in self._known:
                stray = "does not hold real numbers" if stored.dtype is None else "is in no layer"
                by_cause.setdefault(stored.fault or stray, []).append(stored.path)
        for cause, paths in by_cause.items():
            self.warnings.append(f"left out what {cause}: {wording.some(sorted(paths))}.")
