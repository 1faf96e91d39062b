"""How the values of each feature differ between two datasets, beyond what chance would do.

Each question, such as "is it at most 7?" or "is it 'male'?", has a share of yeses in both datasets.
Only those differences count that two samples of one population would hardly ever show.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.statistics.histogram import Floats, Histogram, Integers
from shardwright.dataset.statistics.numbers import Numbers
from shardwright.dataset.statistics.summary import NOTHING, FeatureSummary, SplitSummary
from shardwright.dataset.statistics.texts import Texts

# About the most that two samples of one population are said to drift, in any of their features.
_FALSE_ALARMS = 0.001
# The years 2000 to 2100, in seconds since 1970.
_CENTURY = (946_684_800, 4_102_444_800)
_NAME_OF_AN_ID = re.compile(r"(^|[^A-Za-z])(id|Id|ID)$|[a-z](Id|ID)$")
_LONGEST_QUOTE = 40
# How often a value comes, to count as recoded. A rarer one may be one product's with its pictures,
# and a commoner one shows by itself.
_RECODED = range(5, 100)


class Change(NamedTuple):
    share: float
    """Of the values or records that would have to change, to restore what was."""
    old: str
    new: str
    """Each says in a few words how it is."""


class Side(NamedTuple):
    """One of the two datasets, with the summary of all its splits."""

    dataset: Manifest
    summary: SplitSummary


def drifts(old: Side, new: Side) -> dict[str, Change]:
    """The features whose values have moved, the farthest first. Dates and ids are left out."""
    names = sorted(old.summary.features.keys() & new.summary.features.keys())
    dates, found = old.dataset.dates & new.dataset.dates, {}
    for name in (name for name in names if name not in dates):
        before, after = old.summary.features[name], new.summary.features[name]
        chance, change = _Chance(before, after, len(names)), None
        if before.texts and after.texts:
            change = _of_texts(before.texts, after.texts, chance)
            if not (before.texts.error or after.texts.error or _NAME_OF_AN_ID.search(name)):
                recoded = _of_recoding(before.texts, after.texts, chance)
                change = max(filter(None, [change, recoded]), default=None)
        elif before.numbers and after.numbers:
            is_exempt = name != new.dataset.target and _moves_on(
                name, before.numbers, after.numbers
            )
            change = None if is_exempt else _of_numbers(before.numbers, after.numbers, chance)
        if change and change.share:
            found[name] = change
    return _largest_first(found)


def rises_in_missing(old: Side, new: Side) -> dict[str, Change]:
    """The features that a larger share of the records lack, or have as NaN or infinity."""
    found = {}
    for name in sorted(old.summary.features.keys() & new.dataset.features.keys()):
        before, after = _missing(old.summary, name), _missing(new.summary, name)
        if (rise := round(after - before, 12)) > 0:
            found[name] = Change(rise, f"{before:.1%}", f"{after:.1%}")
    return _largest_first(found)


def _largest_first(changes: dict[str, Change]) -> dict[str, Change]:
    return dict(sorted(changes.items(), key=lambda item: -item[1].share))


def _missing(split: SplitSummary, name: str) -> float:
    feature = split.features.get(name, NOTHING)
    usable = 1 - feature.non_finite / (feature.items or 1)
    return 1 - usable * feature.present / split.records


class _Chance(NamedTuple):
    """What can pass for chance in one of a dataset's ``features``."""

    old: FeatureSummary
    new: FeatureSummary
    features: int

    def beyond(self, old: Floats, new: Floats) -> Floats:
        """``new - old`` for each question's shares, or 0 unless a G-test finds it significant."""
        # The items of one list are no independent draws.
        sizes = [min(each.present, each.items - each.non_finite) for each in (self.old, self.new)]
        both = (sizes[0] * old + sizes[1] * new) / sum(sizes)
        evidence = sizes[0] * _divergence(old, both) + sizes[1] * _divergence(new, both)
        needed = math.log(max(1, len(old)) * self.features / _FALSE_ALARMS)
        return np.where(evidence > needed, new - old, 0.0)


def _divergence(shares: Floats, expected: Floats) -> Floats:
    """Kullback and Leibler's, between two coins."""
    pairs, tiny = ((shares, expected), (1 - shares, 1 - expected)), 1e-15
    yes, no = (p * np.log(np.maximum(p, tiny) / np.maximum(q, tiny)) for p, q in pairs)
    return np.asarray(yes + no)


def _of_numbers(old: Numbers, new: Numbers, chance: _Chance) -> Change:
    """The Kolmogorov-Smirnov distance. It is taken between buckets, where the counts are exact."""
    shift = max(old.histogram.shift, new.histogram.shift)
    before, after = old.histogram.coarser(shift), new.histogram.coarser(shift)
    keys = np.union1d(before.keys, after.keys)
    moved = chance.beyond(_shares_up_to(keys, before), _shares_up_to(keys, after))
    words = (f"mean {each.mean:,.6g}, std {each.std:,.6g}" for each in (old, new))
    return Change(float(np.abs(moved).max()), *words)


def _shares_up_to(keys: Integers, histogram: Histogram) -> Floats:
    passed = np.append(0, histogram.counts.cumsum())
    return np.asarray(passed[histogram.keys.searchsorted(keys, "right")] / passed[-1])


def _of_texts(old: Texts, new: Texts, chance: _Chance) -> Change | None:
    """The total variation distance, of the values that are common enough to tell."""
    if not (values := sorted({*old.values, *new.values})):
        return None
    (old_least, old_most), (new_least, new_most) = (
        _shares_of(values, texts, feature.items)
        for texts, feature in ((old, chance.old), (new, chance.new))
    )
    # Where counts are not exact, they are taken to be as close as they can be.
    before = np.clip(new_least, old_least, old_most)
    after = np.clip(before, new_least, new_most)
    moved = chance.beyond(before, after)
    most = int(np.abs(moved).argmax())
    words = (f"{values[most][:_LONGEST_QUOTE]!r} in {s[most]:.1%}" for s in (old_least, new_least))
    return Change(float(max(moved[moved > 0].sum(), -moved[moved < 0].sum())), *words)


def _of_recoding(old: Texts, new: Texts, chance: _Chance) -> Change | None:
    """The share of the values that only one dataset has, of which each may be too rare to tell.

    By chance, a value that comes n times in all is only in a dataset with a share p of the items
    in p ** n of the cases. Bernstein's inequality bounds how far the sum strays from that.
    """
    sides = [dict(zip(each.values, each.counts.tolist(), strict=True)) for each in (old, new)]
    values = sorted({*old.values, *new.values})
    counts = np.array([[side.get(value, 0) for value in values] for side in sides])
    totals, items = counts.sum(axis=0), np.array([chance.old.items, chance.new.items])
    is_used, shares = (totals >= _RECODED.start) & (totals < _RECODED.stop), [0.0]
    for own, size in zip(counts[:, is_used], items, strict=True):
        times = totals[is_used]
        odds = (size / items.sum()) ** times
        excess = float((times * ((own == times) - odds)).sum())
        spread = (times**2 * odds * (1 - odds)).sum() + times.max(initial=0) * excess / 3
        needed = math.log(2 * chance.features / _FALSE_ALARMS)
        shares.append(excess / size if excess > 0 and excess**2 > 2 * needed * spread else 0.0)
    words = (f"{(own == totals).sum():,} values of its own" for own in counts)
    return Change(float(max(shares)), *words) if max(shares) else None


def _shares_of(values: list[str], texts: Texts, total: int) -> tuple[Floats, Floats]:
    """The least and the most that each can have."""
    known = dict(zip(texts.values, texts.counts.tolist(), strict=True))
    counts = np.array([known.get(value, 0) for value in values])
    return counts / total, np.minimum(1, (counts + texts.error) / total)


def _moves_on(name: str, old: Numbers, new: Numbers) -> bool:
    """Whether these are times or ids, which differ from night to night by their nature."""
    return not set(_kinds(name, old)).isdisjoint(_kinds(name, new))


def _kinds(name: str, numbers: Numbers) -> Iterator[str]:
    for digits in 0, 3, 6, 9:
        if _CENTURY[0] <= numbers.least / 10**digits <= numbers.greatest / 10**digits < _CENTURY[1]:
            yield f"times with {digits} decimals"
    if isinstance(numbers.least, int):
        histogram, span = numbers.histogram, numbers.greatest - numbers.least + 1
        most_distinct = span if histogram.shift else len(histogram.keys)
        is_counter = span / 2 <= numbers.count <= most_distinct
        # A row's id comes again with each of its pictures. That of a category comes far more often.
        if is_counter or (_NAME_OF_AN_ID.search(name) and numbers.count <= 10 * most_distinct):
            yield "ids"
