"""A model's weights, before any value is read."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from shardwright.core import wording
from shardwright.weights.architecture import Architecture, Layer
from shardwright.weights.hdf5 import Stored


class Values(Protocol):
    """A tensor in a file: one of Keras', or an export."""

    @property
    def path(self) -> str: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def length(self) -> int: ...

    def blocks(self) -> Iterator[NDArray[Any]]:
        """The values in C order, as short flat arrays."""


@dataclasses.dataclass
class Weight:
    layer_name: str
    weight_name: str
    stored: Values
    dtype: np.dtype[Any]
    role: str | None = None
    """What its layer calls it, such as ``kernel``, if the architecture is known."""

    @property
    def is_float(self) -> bool:
        return self.dtype.kind not in "biu"


@dataclasses.dataclass
class Model:
    weights: list[Weight] = dataclasses.field(default_factory=list)
    """In the model's order."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    architecture: Architecture | None = None
    architecture_fault: str | None = None
    """Why the architecture that the file holds cannot be used."""
    matches: dict[Layer, list[Weight]] = dataclasses.field(default_factory=dict)
    """The weights of the architecture's layers."""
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
