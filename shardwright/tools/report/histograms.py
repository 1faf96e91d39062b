"""Works out a histogram of each feature, with the splits side by side. The template draws them."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardwright.core.feature_values import DictValues
from shardwright.dataset import manifest
from shardwright.dataset.statistics import stored
from shardwright.dataset.statistics.collector import Collector
from shardwright.dataset.statistics.numbers import Numbers
from shardwright.dataset.statistics.summary import NOTHING, FeatureSummary, SplitSummary
from shardwright.loading.datasets import Dataset
from shardwright.loading.rows import Row

_MOST_CHARTS = 500
# As many as there are colours.
_MOST_SPLITS = 6
_MOST_BINS = 20
_MOST_SINGLE_VALUES = 12
_TEXTS_SHOWN = 6
# A long tail with this share of the values goes to a bin of its own, or it would squash the rest.
_TAIL = 0.01
# A day, an hour, a minute and a second, in milliseconds.
_TIME_UNITS = (86_400_000, 3_600_000, 60_000, 1000)
# How many characters fit along the axis.
_AXIS_LENGTH = 42


class Bin(NamedTuple):
    name: str
    shares: Sequence[float]
    """For each split: the share of its values that are here."""
    tick: str = ""
    """What stands beside it: a number on the axis, or how often a text comes in all splits."""
    is_tail: bool = False


@dataclasses.dataclass(frozen=True)
class Chart:
    feature: str
    caption: str
    bins: list[Bin]
    is_text: bool = False
    has_ranges: bool = False
    """Whether each bin is a range, whose tick is at its start."""

    @property
    def top(self) -> float:
        return max(max(bin.shares) for bin in self.bins) or 1.0


@dataclasses.dataclass(frozen=True)
class Charts:
    splits: dict[str, int]
    """Those that are drawn, each with its place among all, which decides its colour."""
    charts: list[Chart]
    is_sample: bool
    is_cut: bool
    """Whether there are features or splits beyond those that are drawn."""


def of_dataset(dataset: Dataset, sample: Sequence[tuple[str, Row]]) -> Charts:
    """``sample`` stands in for a dataset that has stored no statistics."""
    described = dataset.manifest
    is_stored = manifest.STATISTICS in described.statistics_files
    if is_stored:
        found = stored.read(dataset.folder, described, manifest.STATISTICS).splits
    else:
        found = _of_sample(sample)
    places = [(name, at) for at, name in enumerate(described.splits) if name in found]
    splits = dict(places[:_MOST_SPLITS])
    charts = _charts([found[name] for name in splits], described)
    drawn = list(itertools.islice(charts, _MOST_CHARTS))
    return Charts(splits, drawn, not is_stored, any(charts) or len(splits) < len(places))


def _of_sample(sample: Sequence[tuple[str, Row]]) -> dict[str, SplitSummary]:
    collector = Collector()
    for split, own in itertools.groupby(sample, lambda item: item[0]):
        rows = [{name: v for name, v in row.items() if v is not None} for _, row in own]
        collector.add(split, DictValues(rows))
    return collector.close().splits


def _charts(splits: Sequence[SplitSummary], dataset: manifest.Manifest) -> Iterator[Chart]:
    whole, dates = SplitSummary.total(splits), dataset.dates
    for name in dataset.features:
        total = whole.features.get(name, NOTHING)
        parts = [split.features.get(name, NOTHING) for split in splits]
        if total.numbers:
            yield _of_numbers(name, total.numbers, [part.numbers for part in parts], name in dates)
        elif total.texts and (total.texts.values or total.texts.error):
            yield _of_texts(name, total, parts)


def _of_texts(name: str, total: FeatureSummary, parts: Sequence[FeatureSummary]) -> Chart:
    assert total.texts, "checked by the caller"
    shown = dict(total.texts.commonest[:_TEXTS_SHOWN])
    counts = [
        collections.Counter(dict(part.texts.commonest if part.texts else ())) for part in parts
    ]
    sizes = np.array([part.items or math.inf for part in parts])
    bins = [
        Bin(value or '""', ([own[value] for own in counts] / sizes).tolist(), f"{count:,}")
        for value, count in shown.items()
    ]
    if others := total.items - sum(shown.values()):
        named = np.sum([[0.0] * len(parts), *(bin.shares for bin in bins)], axis=0)
        rest = np.maximum(0, [bool(part.items) for part in parts] - named)
        bins.append(Bin("all others", rest.tolist(), f"{others:,}", is_tail=True))
    distinct = "over 10,000" if total.texts.error else f"{len(total.texts.values):,}"
    return Chart(name, f"{distinct} distinct", bins, is_text=True)


def _of_numbers(name: str, total: Numbers, parts: Sequence[Numbers | None], is_date: bool) -> Chart:
    caption = f"mean {_rounded(total.mean)}, std {_rounded(total.std)}"
    if is_date:
        caption = f"median {_date(round(total.quantile(0.5), -3))}"
    if total.histogram.shift or len(total.histogram.keys) > _MOST_SINGLE_VALUES:
        return Chart(name, caption, _ranges(total, parts, is_date), has_ranges=True)
    values = total.ends[0].tolist()
    if isinstance(total.least, float):
        values = [float(str(np.float32(value))) for value in values]  # 0.1, not 0.100000001.
    names = list(map(_date if is_date else _number, values))
    shares = _shares(total.ends[0][1:].tolist(), parts)
    return Chart(name, caption, list(map(Bin, names, shares, _thinned(names))))


def _ranges(total: Numbers, parts: Sequence[Numbers | None], is_date: bool) -> list[Bin]:
    """Bins of one round width, and beyond them the tails."""
    low, high = total.quantile(_TAIL), total.quantile(1 - _TAIL)
    reach = (high - low) / 2 or math.inf
    low = total.least if low - total.least < reach else low
    high = total.greatest if total.greatest - high < reach else high
    # Bins that are narrower than the numbers' own steps would show false gaps.
    width = max((high - low) / _MOST_BINS, max(abs(low), abs(high)) * 1e-12)
    width = max(width, isinstance(total.least, int))
    unit = next((unit for unit in _TIME_UNITS if is_date and width > unit / 2), 1)
    width = unit * _round_above(width / unit)
    edges = [width * n for n in range(math.floor(low / width), math.floor(high / width) + 2)]
    names = list(map(_date if is_date else _number, edges))
    if isinstance(total.least, float):  # As a float32, 1.4 is below 1.4.
        with np.errstate(over="ignore"):
            edges = np.array(edges, np.float32).tolist()
    below, *shares, above = _shares(edges, parts)
    titles = [f"from {start} to below {stop}" for start, stop in itertools.pairwise(names)]
    bins = list(map(Bin, titles, shares, _thinned(names[:-1], has_ranges=True)))
    if total.least < edges[0]:
        bins.insert(0, Bin(f"below {names[0]}", below, is_tail=True))
    if total.greatest >= edges[-1]:
        bins.append(Bin(f"from {names[-1]}", above, is_tail=True))
    return bins


def _shares(edges: Sequence[float], parts: Sequence[Numbers | None]) -> list[list[float]]:
    """For what is before, between and after the edges: its share of each part."""
    none = np.zeros(len(edges) + 1)
    columns = [np.diff([0, *map(p.share_below, edges), 1]) if p else none for p in parts]
    shares: list[list[float]] = np.maximum(0, columns).T.tolist()
    return shares


def _thinned(ticks: Sequence[str], has_ranges: bool = False) -> list[str]:
    """With blanks for those that the axis has no room for."""
    bins_a_tick = len(ticks) * (max(map(len, ticks)) + 2) / _AXIS_LENGTH
    last = len(ticks) - bins_a_tick if has_ranges else len(ticks)
    shown = range(0, int(last) + 1, math.ceil(bins_a_tick))
    return [tick if at in shown else "" for at, tick in enumerate(ticks)]


def _round_above(width: float) -> float:
    power = 10.0 ** math.floor(math.log10(width))
    return next(digit * power for digit in (1, 2, 5, 10) if digit * power >= width)


def _number(value: float) -> str:
    return f"{value:,.13g}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e13 else f"{value:.4g}"


def _date(milliseconds: float) -> str:
    moment = np.datetime64(int(np.clip(milliseconds, -(2**62), 2**62)), "ms")
    return str(np.datetime_as_string(moment, "auto")).replace("T", " ")
