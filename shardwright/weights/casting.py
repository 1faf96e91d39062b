"""Gives weights the type that was asked for, and notices when that changes a value."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.core import wording
from shardwright.weights.models import Weight
from shardwright.weights.settings import Dtype

Nearest = Callable[[np.dtype[Any]], np.dtype[Any]]


class Cast:
    """Casts weights to ``--dtype``, and remembers the tensors whose values that changed."""

    def __init__(self, dtype: Dtype, nearest: Nearest | None = None) -> None:
        """``nearest`` maps a dtype to the closest one that the output format supports."""
        self._dtype, self._nearest = dtype, nearest
        self._changed: dict[str, list[str]] = {}

    def type_of(self, weight: Weight) -> np.dtype[Any]:
        wanted = weight.dtype if self._dtype == "keep" else np.dtype(self._dtype)
        return self._nearest(wanted) if self._nearest else wanted

    def size_of(self, weight: Weight) -> int:
        return weight.stored.length * self.type_of(weight).itemsize

    def blocks(self, weight: Weight) -> Iterator[NDArray[Any]]:
        """The values in C order, as short flat arrays."""
        target = self.type_of(weight)
        intact = True
        for block in weight.stored.blocks():
            with np.errstate(all="ignore"):
                cast = block.astype(target, copy=False)
                intact = intact and (weight.dtype == target or self._is_intact(block, cast))
            yield cast
        if not intact:
            self._changed.setdefault(target.name, []).append(weight.stored.path)

    def data(self, weight: Weight) -> Iterator[bytes]:
        """The values as little-endian bytes."""
        for block in self.blocks(weight):
            bits = block.view(f"u{block.itemsize}")
            yield bits.astype(f"<u{block.itemsize}", copy=False).tobytes()

    def warnings(self) -> list[str]:
        """Warnings about the tensors cast so far whose values changed."""
        what = "values by more than rounding" if self._dtype == "float16" else "values"
        advice = "--dtype keep" if not self._nearest else "--dtype keep in another format"
        return [
            f"the cast to {target} changed {what} in {wording.counted(len(paths), 'tensor')}: "
            f"{wording.some(paths)}. To keep them, use {advice}."
            for target, paths in self._changed.items()
        ]

    def _is_intact(self, before: NDArray[Any], after: NDArray[Any]) -> bool:
        if before.dtype.kind in "iu":
            # NumPy would compare as float64, which is not exact past 2**53. So cast back.
            limits = np.iinfo(before.dtype)
            fits = limits.min <= after.min().item() and after.max().item() <= limits.max
            return bool(fits and (after.astype(before.dtype) == before).all())
        if self._dtype == "float16":  # Rounding is expected, so only overflow counts.
            return not (np.isinf(after) & np.isfinite(before)).any()
        return bool(((after == before) | np.isnan(after)).all())
