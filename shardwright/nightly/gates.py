"""Gates: the checks that a new version must pass before it replaces the current one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from shardwright.core.options import Allowance, Settings, allowed
from shardwright.core.wording import counted, some
from shardwright.dataset import label_maps
from shardwright.dataset.manifest import Classes, Manifest
from shardwright.dataset.statistics import drift

AGE = r"[0-9]*\.?[0-9]+[mhd]"
_SECONDS = {"m": 60, "h": 3600, "d": 86_400}
_FEATURES_NAMED = 5


def seconds(age: str) -> float:
    """What an `AGE`, such as ``36h``, stands for."""
    return float(age[:-1]) * _SECONDS[age[-1]]


def _share(value: Any) -> str | None:
    text = str(value).replace(" ", "")
    if not (value is False or re.fullmatch(r"[0-9]*\.?[0-9]+%", text)):
        raise ValueError('give a share such as "5%", or false')
    return None if value is False else text


def _age(value: Any) -> str | None:
    text = str(value).replace(" ", "").lower()
    if not (value is False or re.fullmatch(AGE, text)):
        raise ValueError('give minutes, hours or days, such as "36h", or false')
    return None if value is False else text


_Share = Annotated[str | None, BeforeValidator(_share)]


class Gates(Settings):
    """A recipe's ``[gates]``. False switches a limit off."""

    max_shrink: _Share = "10%"
    max_growth: _Share = "100%"
    max_rejects: Allowance = "1%"
    max_class_drift: _Share = "20%"
    max_unlabelled_rise: _Share = "1%"
    max_drift: _Share = False  # type: ignore[assignment]
    max_missing_rise: _Share = False  # type: ignore[assignment]
    allow_drift_in: tuple[str, ...] = ()
    max_age: Annotated[str | None, BeforeValidator(_age)] = False  # type: ignore[assignment]
    allow_lost_features: bool = False
    allow_split_change: bool = False

    def of_age(self, age: float) -> Iterator[str]:
        """Yields a failure if the newest input's ``age``, in seconds, exceeds ``max_age``."""
        if self.max_age and age > seconds(self.max_age):
            yield f"the newest input is {age / 3600:.1f} hours old (max_age {self.max_age})"

    def failures(self, old: Manifest | None, new: Manifest) -> Iterator[str]:
        """A message for each gate on the manifests that ``new`` fails, compared with ``old``."""
        rejected = new.statistics["rejected"]
        total = new.records + new.statistics.get("duplicates", 0) + rejected
        if rejected > allowed(self.max_rejects, total):
            share = f", which is {rejected / total:.1%}" * self.max_rejects.endswith("%")
            yield f"{rejected:,} of {total:,} were rejected{share} (max_rejects {self.max_rejects})"
        if old:
            yield from self._of_records(old.records, new.records)
            yield from self._of_schema(old, new)
            yield from self._of_labels(old, new)
        if old and old.classes and new.classes:
            yield from self._of_classes(old.classes, new.classes)
            if old.boxes and new.boxes:
                yield from _of_label_maps(old.classes, new.classes)

    @property
    def compares_values(self) -> bool:
        return bool(self.max_drift or self.max_missing_rise)

    def of_values(self, old: drift.Side, new: drift.Side) -> Iterator[str]:
        """The same for the gates on the features' statistics."""
        if self.max_drift:
            wording = "{name} drifted by {share:.1%}, from {old} to {new}"
            yield from self._past("max_drift", drift.drifts(old, new), wording)
        if self.max_missing_rise:
            wording = "the missing values of {name} rose from {old} to {new}"
            yield from self._past("max_missing_rise", drift.rises_in_missing(old, new), wording)

    def _past(self, gate: str, changes: Mapping[str, drift.Change], wording: str) -> Iterator[str]:
        limit = getattr(self, gate)
        past = [
            name
            for name, change in changes.items()
            if change.share > allowed(limit, 1) and name not in self.allow_drift_in
        ]
        for name in past[:_FEATURES_NAMED]:
            yield f"{wording.format(name=name, **changes[name]._asdict())} ({gate} {limit})"
        if others := past[_FEATURES_NAMED:]:
            yield f"so did {some(others)} ({gate} {limit})"

    def _of_records(self, old: int, new: int) -> Iterator[str]:
        verb, name = ("fell", "max_shrink") if new < old else ("grew", "max_growth")
        limit = getattr(self, name)
        if limit and abs(new - old) > allowed(limit, old):
            change = f"{abs(new - old) / old:.1%}, from {old:,} to {new:,}"
            yield f"the records {verb} by {change} ({name} {limit})"

    def _of_schema(self, old: Manifest, new: Manifest) -> Iterator[str]:
        was, now = _held(old), _held(new)
        if not self.allow_lost_features:
            if lost := [name for name in was if name not in now]:
                yield f"no record has {some(lost)} any more (allow_lost_features)"
            for name in sorted(was.keys() & now.keys()):
                if was[name] != now[name]:
                    yield f"{name} was {was[name]} and is {now[name]} (allow_lost_features)"
        for name in ("split", "split_key", "split_by") if not self.allow_split_change else ():
            if (before := old.options.get(name)) != (after := new.options.get(name)):
                yield f"{name} changed from {before} to {after} (allow_split_change)"

    def _of_labels(self, old: Manifest, new: Manifest) -> Iterator[str]:
        limit, target = self.max_unlabelled_rise, old.target
        if not (limit and target) or new.options.get("target") not in (None, target):
            return  # A recipe that names another target has other labels.
        (before, of_old), (after, of_new) = _unlabelled(old, target), _unlabelled(new, target)
        if (after * of_old - before * of_new) > allowed(limit, of_old * of_new):
            yield (
                f"the target {target} is missing in {after:,} of {of_new:,} records, a rise from "
                f"{before / of_old:.1%} to {after / of_new:.1%} (max_unlabelled_rise {limit})"
            )

    def _of_classes(self, old: Classes, new: Classes) -> Iterator[str]:
        pairs = zip(map(str, old.values), map(str, new.values), strict=False)
        moved = [before for before, after in pairs if before != after]
        if moved := moved + list(map(str, old.values[len(new.values) :])):
            yield f"{counted(len(moved), 'class', 'classes')} would lose their index: {some(moved)}"
        if not self.max_class_drift:
            return
        labels, before, after = _aligned_shares(old, new, has_moved=bool(moved))
        changes = np.abs(after - before)
        # The total variation distance: the share of records that would have to change class.
        drift = changes.sum() / 2 if before.any() and after.any() else 0
        if drift > allowed(self.max_class_drift, 1):
            most = int(changes.argmax())
            yield (
                f"the class shares drifted by {drift:.1%}, {labels[most]} from {before[most]:.1%} "
                f"to {after[most]:.1%} (max_class_drift {self.max_class_drift})"
            )


def _of_label_maps(old: Classes, new: Classes) -> Iterator[str]:
    before, after = label_maps.names(old), label_maps.names(new)
    changed = [f"{id} from {n} to {after[id]}" for id, n in before.items() if after.get(id, n) != n]
    if changed:
        yield f"{counted(len(changed), 'class id')} would change in meaning: {some(changed)}"


def _unlabelled(dataset: Manifest, target: str) -> tuple[int, int]:
    """How many rows lack the label, and of how many. Those of ``drop_unlabelled`` count too."""
    feature, dropped = dataset.features.get(target), dataset.statistics.get("unlabelled", 0)
    # A picture may rightly have no box, so boxes count as lost only when none is left.
    if not feature or (dataset.boxes and not (dataset.classes and any(dataset.classes.totals))):
        return dataset.records + dropped, dataset.records + dropped
    return feature.missing + dropped, feature.present + feature.missing + dropped


def _held(dataset: Manifest) -> dict[str, str]:
    """The type of each feature that some record has."""
    return {name: feature.type for name, feature in dataset.features.items() if feature.present}


def _aligned_shares(
    old: Classes, new: Classes, has_moved: bool
) -> tuple[Sequence[int | str], NDArray[np.float64], NDArray[np.float64]]:
    """The labels of both, and the share that each has in either. There may be millions."""
    labels: Sequence[int | str] = new.values
    places: Any = slice(len(old.values))
    if has_moved:
        labels = list(dict.fromkeys(map(str, [*new.values, *old.values])))
        indexes = {label: at for at, label in enumerate(labels)}
        places = [indexes[str(value)] for value in old.values]
    before, after = np.zeros(len(labels)), np.zeros(len(labels))
    for shares, own, classes in (before, places, old), (after, slice(len(new.values)), new):
        for counts in classes.counts.values():
            shares[own] += counts
        shares /= max(1, shares.sum())
    return labels, before, after
