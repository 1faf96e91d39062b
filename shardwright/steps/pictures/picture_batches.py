"""Gathers the rows of pictures into batches of serialized Examples."""

from shardwright.core import example, stats
from shardwright.core.batch import Batch
from shardwright.core.chunk import Place
from shardwright.core.ledger import Ledger
from shardwright.dataset.manifest import PICTURE, as_label
from shardwright.planning.images_settings import ImagesSettings
from shardwright.steps.pictures.products import Row

# Small enough to stay in the processor's cache from the read to the write.
_BATCH_BYTES = 256 * 1024


class Batcher:
    def __init__(self, settings: ImagesSettings, ledger: Ledger) -> None:
        self._settings = settings
        self._ledger = ledger
        self._places: list[Place] = []
        self._rows: list[Row] = []
        self._size = 0

    def add(self, place: Place, row: Row) -> list[Batch] | None:
        """Takes a row, and gives the batch that it does not belong in, if any."""
        full = None
        if self._places and place != (last := self._places[-1]):
            elsewhere = place.piece != last.piece or place.path != last.path
            full = self.flush() if elsewhere or self._size >= _BATCH_BYTES else None
        self._places.append(place)
        self._rows.append(row)
        self._size += len(row[PICTURE])
        return full

    def flush(self) -> list[Batch]:
        places, rows = self._places, self._rows
        self._places, self._rows, self._size = [], [], 0
        if not rows:
            return []
        first = places[0]
        entry = self._ledger.entry(first.piece)
        entry.taken += len(rows)
        stats.add(entry.features, tally := stats.of_rows(rows))
        positions = [place.offset for place in places]
        batch = Batch(first.piece, first.path, "offset", positions, list(map(example.encode, rows)))
        settings = self._settings
        target = tally.get(settings.target or "")
        if target and not target.shape and target.type != "float":
            batch.labels = [as_label(row.get(settings.target or "")) for row in rows]
        batch.ids = [row.id for row in rows]
        batch.keys = [row.key for row in rows] if settings.split else None
        batch.contents = [row[PICTURE] for row in rows] if settings.dedupe else None
        entry.given += len(batch.records)
        return [batch]
