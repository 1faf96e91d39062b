"""Gives weights the type that was asked for, and notices when that changes a value."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.core import wording
from shardwright.weights.models import Weight
from shardwright.weights.quantization import Quantization
from shardwright.weights.settings import Dtype

Nearest = Callable[[np.dtype[Any]], np.dtype[Any]]


class Cast:
    """Casts weights to ``--dtype``, and remembers the tensors whose values that changed."""

    def __init__(self, dtype: Dtype, nearest: Nearest | None = None) -> None:
        """``nearest`` maps a dtype to the closest one that the output format supports."""
        self._dtype, self._nearest = dtype, nearest
        self._changed: dict[str, list[str]] = {}
        self._quantizations: dict[str, Quantization | None] = {}
        self.errors: dict[str, float] = {}
        """The largest error in each tensor that has been quantized, by its path."""

    def quantization(self, weight: Weight) -> Quantization | None:
        """Only floats are quantized. The first call for a tensor reads it, to find its range."""
        if self._dtype != "uint8" or not weight.is_float:
            return None
        if (path := weight.stored.path) not in self._quantizations:
            self._quantizations[path] = Quantization.fitting(weight.stored.blocks())
        return self._quantizations[path]

    def type_of(self, weight: Weight) -> np.dtype[Any]:
        if self.quantization(weight):
            return np.dtype("uint8")
        if self._dtype == "uint8":
            wanted = np.dtype("float32") if weight.is_float else weight.dtype
        else:
            wanted = weight.dtype if self._dtype == "keep" else np.dtype(self._dtype)
        return self._nearest(wanted) if self._nearest else wanted

    def size_of(self, weight: Weight) -> int:
        return weight.stored.length * self.type_of(weight).itemsize

    def block(self, weight: Weight, values: NDArray[Any]) -> NDArray[Any]:
        """Casts some of the weight's values."""
        if quantization := self.quantization(weight):
            return quantization.encode(values)
        with np.errstate(all="ignore"):
            return values.astype(self.type_of(weight), copy=False)

    def blocks(self, weight: Weight) -> Iterator[NDArray[Any]]:
        """The values in C order, as short flat arrays."""
        quantization, target = self.quantization(weight), self.type_of(weight)
        intact, error = True, 0.0
        for block in weight.stored.blocks():
            cast = self.block(weight, block)
            if quantization:
                error = max(error, largest_difference(quantization.decode(cast), block))
            elif intact and weight.dtype != target:
                with np.errstate(all="ignore"):
                    intact = self._is_intact(block, cast)
            yield cast
        if quantization:
            self.errors[weight.stored.path] = error
        if not intact:
            self._changed.setdefault(target.name, []).append(weight.stored.path)

    def data(self, weight: Weight) -> Iterator[bytes]:
        """The values as little-endian bytes."""
        for block in self.blocks(weight):
            bits = block.view(f"u{block.itemsize}")
            yield bits.astype(f"<u{block.itemsize}", copy=False).tobytes()

    def warnings(self) -> list[str]:
        """Warnings about the tensors cast so far."""
        what = "values by more than rounding" if self._dtype == "float16" else "values"
        advice = "--dtype keep" if not self._nearest else "--dtype keep in another format"
        found = [
            f"the cast to {target} changed {what} in {counted_tensors(paths)}. "
            f"To keep them, use {advice}."
            for target, paths in self._changed.items()
        ]
        if paths := [path for path, fitted in self._quantizations.items() if not fitted]:
            found.append(
                "uint8 cannot hold NaN or infinity, "
                f"so float32 is kept in {counted_tensors(paths)}."
            )
        return found

    def _is_intact(self, before: NDArray[Any], after: NDArray[Any]) -> bool:
        if before.dtype.kind in "iu":
            # NumPy would compare as float64, which is not exact past 2**53. So cast back.
            limits = np.iinfo(before.dtype)
            fits = limits.min <= after.min().item() and after.max().item() <= limits.max
            return bool(fits and (after.astype(before.dtype) == before).all())
        if self._dtype in ("float16", "uint8"):  # Rounding is expected, so only overflow counts.
            return not overflows(before, after)
        return bool(((after == before) | np.isnan(after)).all())


def overflows(before: NDArray[Any], after: NDArray[Any]) -> bool:
    return bool((np.isinf(after) & np.isfinite(before)).any())


def largest_difference(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Over the places where both are finite."""
    with np.errstate(all="ignore"):
        difference = np.abs(first.astype("float64") - second.astype("float64"))
    return float(difference.max(initial=0, where=np.isfinite(difference)))


def counted_tensors(paths: list[str]) -> str:
    return f"{wording.counted(len(paths), 'tensor')}: {wording.some(paths)}"
