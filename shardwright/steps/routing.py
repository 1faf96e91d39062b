"""Sends each record to its split, and counts its class."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np

from shardwright.core.batch import Batch
from shardwright.core.ledger import Ledger
from shardwright.dataset.runs import Run
from shardwright.steps import splitting


class Router:
    def __init__(self, run: Run, ledger: Ledger) -> None:
        self._settings = run.settings
        self._ledger = ledger
        fixed = run.classes if run.settings.classes else None
        self._allowed = set(map(str, fixed.values)) if fixed else None

    def route(self, batch: Batch) -> Iterator[Batch]:
        """A batch for each split. A record whose label ``--classes`` lacks is a reject."""
        entry = self._ledger.entry(batch.piece)
        entry.taken += len(batch.records)
        for part in self._by_split(self._with_known_labels(batch)):
            if part.labels:
                self._ledger.count_classes(part.piece, part.split, collections.Counter(part.labels))
            entry.given += len(part.records)
            yield part

    def _with_known_labels(self, batch: Batch) -> Batch:
        if self._allowed is None or not batch.labels:
            return batch
        unknown = {v for v in set(batch.labels) if v is not None and str(v) not in self._allowed}
        if not unknown:
            return batch
        for index, label in enumerate(batch.labels):
            if label in unknown:
                reason = f"{self._settings.target} {label!r} is not in {self._settings.classes}"
                self._ledger.reject(batch.place(index), reason, batch.ids and batch.ids[index])
        return batch.take([at for at, label in enumerate(batch.labels) if label not in unknown])

    def _by_split(self, batch: Batch) -> Iterator[Batch]:
        shares = self._settings.split
        if not shares:
            yield from [batch] if batch.records else []
            return
        assert batch.keys is not None, "a job gives keys under --split"
        chosen = splitting.assign(batch.keys, shares)
        batch = dataclasses.replace(batch, keys=None)
        for index, split in enumerate(sorted(shares)):
            if members := np.flatnonzero(chosen == index).tolist():
                yield dataclasses.replace(batch.take(members), split=split)
