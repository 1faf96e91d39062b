"""Stores a tensor in one byte a value, as TensorFlow.js reads it: ``byte * scale + min``."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_STEPS = 255
_LARGEST = float(np.finfo("float32").max)


@dataclasses.dataclass(frozen=True)
class Quantization:
    min: float
    scale: float

    @classmethod
    def fitting(cls, blocks: Iterable[NDArray[Any]]) -> Self | None:
        """None for a tensor with a value that is not finite in float32, since no byte is."""
        low, high = math.inf, -math.inf
        for block in blocks:
            with np.errstate(all="ignore"):
                values = block.astype("float32", copy=False)
            ends = float(values.min()), float(values.max())
            if not all(map(math.isfinite, ends)):
                return None
            low, high = min(low, ends[0]), max(high, ends[1])
        if low >= high:  # A constant tensor is exact, with each byte 0.
            return cls(low if low == high else 0.0, 1.0)
        scale = (high - low) / _STEPS
        if low < 0 <= high and max(-low, high) + scale < _LARGEST:
            # Moved by up to half a step so that zero is exact, as in pruned weights it must be.
            low = round(low / scale) * scale
        return cls(low + 0.0, scale)

    def encode(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        steps = values.astype("float32", copy=False).astype("float64")
        steps -= self.min
        steps /= self.scale
        np.rint(steps, out=steps).clip(0, _STEPS, out=steps)
        return steps.astype("uint8")

    def decode(self, encoded: NDArray[np.uint8]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            table = (np.arange(_STEPS + 1) * self.scale + self.min).astype("float32")
        return table.take(encoded)

    def as_json(self) -> dict[str, Any]:
        return {"dtype": "uint8", "min": self.min, "scale": self.scale, "original_dtype": "float32"}
