"""A feature's statistics, as users see them."""

import dataclasses
import functools
from collections.abc import Iterable

from shardwright.core.errors import ShardwrightError
from shardwright.dataset.statistics.summary import NOTHING, FeatureSummary, SplitSummary


@dataclasses.dataclass(frozen=True)
class FeatureStatistics:
    """What the records of one split hold of one feature."""

    count: int
    """How many records have the feature."""
    missing: int
    """How many lack it."""
    items: int
    """How many values there are. It differs from ``count`` only for lists."""
    min: int | float | None
    max: int | float | None
    mean: float | None
    std: float | None
    """These four are of the finite numbers, or None without any. ``std`` is the population's."""
    non_finite: int
    """How many of the numbers are NaN or infinite."""
    is_text: bool
    """Whether there are values, and all are UTF-8."""
    _summary: FeatureSummary = dataclasses.field(repr=False, compare=False)

    def quantile(self, q: float) -> float | None:
        """As ``numpy.quantile`` of the finite numbers, within `quantile_error`."""
        if not 0 <= q <= 1:
            raise ShardwrightError(f"there is no quantile {q}. Give a share from 0 to 1.")
        return self._summary.numbers.quantile(q) if self._summary.numbers else None

    @property
    def quantile_error(self) -> float:
        """How far off the numbers behind a quantile can be, as a share of each. 0 if exact."""
        return self._summary.numbers.histogram.error if self._summary.numbers else 0.0

    @functools.cached_property
    def commonest(self) -> list[tuple[str, int]]:
        """Texts of up to 512 bytes with their counts: most frequent first, and ties by value."""
        return self._summary.texts.commonest if self._summary.texts else []

    @property
    def commonest_error(self) -> int:
        """How far a count can fall short, and how often a text can come without being listed.

        It is 0 for up to 10,000 distinct texts: `commonest` is then exact and complete.
        """
        return self._summary.texts.error if self._summary.texts else 0


def described(split: SplitSummary, names: Iterable[str] = ()) -> dict[str, FeatureStatistics]:
    """Of the features that the split has, and of ``names``."""
    return {
        name: _described(split.features.get(name, NOTHING), split.records)
        for name in sorted({*names, *split.features})
    }


def _described(summary: FeatureSummary, records: int) -> FeatureStatistics:
    numbers = summary.numbers
    return FeatureStatistics(
        count=summary.present,
        missing=records - summary.present,
        items=summary.items,
        min=numbers.least if numbers else None,
        max=numbers.greatest if numbers else None,
        mean=numbers.mean if numbers else None,
        std=numbers.std if numbers else None,
        non_finite=summary.non_finite,
        is_text=summary.texts is not None,
        _summary=summary,
    )
