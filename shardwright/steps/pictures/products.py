"""From a document with pictures, such as ``{_id, imgs: [{picture}, ...]}``, to one row each."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bson.decimal128 import Decimal128

from shardwright.core import checksums, field_values, fields
from shardwright.core.chunk import Place
from shardwright.core.field_values import MisfitError
from shardwright.core.fields import Selector
from shardwright.core.ledger import Entry, Ledger
from shardwright.dataset.manifest import PICTURE
from shardwright.planning.images_settings import PictureSettings
from shardwright.steps.pictures import pictures, resizing
from shardwright.steps.pictures.pictures import BadPictureError

# An error lists the fields of this many documents without pictures.
_DOCUMENTS_SAMPLED = 20
_FIELDS_KEPT = 100


class Row(dict[str, Any]):
    """The features of one picture, and what its document is known by."""

    __slots__ = ("id", "key")
    id: int | str | None
    key: str


class Converter:
    def __init__(self, settings: PictureSettings, keyed_by: str | None = None) -> None:
        """``keyed_by`` is the field that decides a document's split, if there are splits."""
        self._settings = settings
        self._keyed_by = keyed_by
        self._parent, _, self._field = settings.image.rpartition(".")
        # A field that stands beside the picture, such as imgs.caption, describes that one picture.
        self._shared: list[Selector] = []
        self._beside: list[Selector] = []
        for selector in settings.selectors:
            inner = selector.path.removeprefix(f"{self._parent}.")
            if inner == selector.path or inner.partition(".")[0].isdecimal():
                self._shared.append(selector)
            else:
                self._beside.append(selector._replace(path=inner))

    def rows(self, place: Place, document: Mapping[str, Any], ledger: Ledger) -> Iterator[Row]:
        """A row for each sound picture. All else is written down in the ledger."""
        entry = ledger.entry(place.piece)
        entry.taken += 1
        found = self._pictures(document)
        if not any(data is not None for data, _ in found):
            _note_fields(entry, document)
        if not found:
            entry.counts["documents_without_pictures"] += 1
            return
        id = _shown_id(document)
        try:
            shared = _features(document, self._shared)
        except MisfitError as error:
            ledger.reject(place, str(error), id)
            return
        key = self._key(document, found, entry.counts) if self._keyed_by else ""
        unlabelled = False
        for index, (data, holder) in enumerate(found):
            try:
                row = (
                    Row(shared, **_features(holder, self._beside)) if self._beside else Row(shared)
                )
                picture = self._picture(data)
            except (MisfitError, BadPictureError) as error:
                ledger.reject(place, str(error), id, picture=index)
                continue
            if picture.repair:
                ledger.repair(place, picture.repair, id, picture=index)
            if picture.orientation != 1:
                entry.counts["exif_rotated"] += 1
            row[PICTURE], row["height"], row["width"] = picture[:3]
            row.id, row.key = id, key
            unlabelled |= self._settings.target not in row
            entry.given += 1
            yield row
        if unlabelled and self._settings.target:
            entry.counts["documents_without_target"] += 1

    def _pictures(self, document: Mapping[str, Any]) -> list[tuple[Any, Any]]:
        """What should be a picture, each with the document that holds it."""
        holders = fields.get(document, self._parent) if self._parent else document
        if not isinstance(holders, list):
            return [(data, holders) for data in _listed(fields.get(holders, self._field))]
        if self._field.isdecimal():
            return [(data, None) for data in _listed(fields.get(holders, self._field))]
        found: list[tuple[Any, Any]] = []
        for holder in holders:
            data = holder.get(self._field) if type(holder) is dict else None
            found += [(item, holder) for item in data] if type(data) is list else [(data, holder)]
        return found

    def _picture(self, data: Any) -> pictures.Picture:
        settings = self._settings
        if not isinstance(data, bytes):
            raise BadPictureError(f"there is no binary field at {settings.image}")
        if settings.resize:
            return resizing.resized(bytes(data), settings.resize, settings.check)
        return pictures.check(bytes(data), settings.check)

    def _key(
        self, document: Mapping[str, Any], found: list[Any], counts: collections.Counter[str]
    ) -> str:
        if (key := field_values.key(fields.get(document, self._keyed_by or ""))) is not None:
            return key
        counts["documents_without_split_key"] += 1
        return checksums.Checksum(b"".join(d for d, _ in found if isinstance(d, bytes))).hexdigest()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _features(document: Any, selectors: Sequence[Selector]) -> dict[str, Any]:
    features = {}
    for name, path, kind in selectors:
        value = fields.get(document, path)
        if type(value) is int and kind in (None, "int"):  # Nearly always, and needs no cast.
            features[name] = value
            continue
        if path == "_id" and not kind and isinstance(value, float | Decimal128):
            kind = "int"  # The mongo shell stores any number as a double.
        try:
            if (value := field_values.to_feature(value, kind)) is not None:
                features[name] = value
        except MisfitError as error:
            raise MisfitError(f"{path}: {error}") from None
    return features


def _note_fields(entry: Entry, document: Mapping[str, Any]) -> None:
    """For the error that follows if no document has a picture."""
    if entry.taken <= _DOCUMENTS_SAMPLED:
        for path, value in list(fields.flatten(document).items())[:_FIELDS_KEPT]:
            binary = any(isinstance(item, bytes) for item in _listed(value))
            entry.fields[path] = binary or entry.fields.get(path, False)


def _shown_id(document: Mapping[str, Any]) -> int | str | None:
    value = document.get("_id")
    return value if value is None or isinstance(value, int) else str(value)[:200]
