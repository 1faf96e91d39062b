"""The steps that give rows without a schema their split keys and names."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from shardwright.core import field_values, fields
from shardwright.core.batch import Batch
from shardwright.core.cells import Columns
from shardwright.core.step import Remark, Result
from shardwright.sources import keys
from shardwright.steps import row_encoder

_LONGEST_NAME = 200


@dataclasses.dataclass(frozen=True)
class AsDocuments:
    """For the `Rows` of a source."""

    split_key: str | None
    """None if there are no splits."""

    def __call__(self, batch: Batch) -> Result:
        rows, count = batch.rows, len(batch.rows)
        documents = rows.documents()[:count]
        found = keys.of_field(rows, self.split_key)[:count] if self.split_key else None
        return Result(documents, keys=found, names=batch.ids.names or list(map(name_of, documents)))


@dataclasses.dataclass(frozen=True)
class AcceptDicts:
    """For the elements of a PCollection. A named tuple or a ``beam.Row`` passes for a dict."""

    split_key: str | None

    def __call__(self, batch: Batch) -> Result:
        result, documents = Result([]), []
        for index, element in enumerate(batch.rows):
            row = element._asdict() if hasattr(element, "_asdict") else element
            if isinstance(row, Mapping):
                result.rows.append(dict(row))
                documents.append(result.rows[-1])
            else:
                result.rejects.append(Remark(index, f"it is a {type(row).__name__}, not a dict"))
                documents.append({})
        result.names = list(map(name_of, documents))
        if path := self.split_key:
            result.keys = [_key(fields.get(document, path)) for document in documents]
        return result


@dataclasses.dataclass(frozen=True)
class TakeKeys:
    """For a split key that a user's function may have made. A row without it is a reject."""

    split_key: str

    def __call__(self, batch: Batch) -> Result:
        found = [_key(fields.get(row, self.split_key)) for row in batch.rows]
        reason = (
            f"it has no {self.split_key} to be split by. A field of the input is Read's split_key"
        )
        kept = [row for row, key in zip(batch.rows, found, strict=True) if key is not None]
        rejects = [Remark(index, reason) for index, key in enumerate(found) if key is None]
        return Result(kept, rejects=rejects, keys=found)


def seek_id(name: str, batch: Batch) -> Result:
    """The step that makes it an error if no record has the feature of ``--id``."""
    rows, result = batch.rows, Result(batch.rows)
    if isinstance(rows, Columns):
        known = [each for each, cells in rows.cells.items() if len(cells.rows)]
    else:
        has_it = any(fields.get(row, name) is not None for row in rows)
        known = [name] if has_it else list(map(str, rows[0]))
    result.observed.sought[f"--id {name}"] = None if name in known else known
    return result


def _key(value: Any) -> str | None:
    try:
        return field_values.key(row_encoder.as_builtin(value))
    except (ValueError, TypeError, RecursionError):
        return None  # If the value is still there in the end, its row is a reject.


def name_of(document: Mapping[str, Any]) -> int | str | None:
    """See `RowIds.names`."""
    value = document.get(keys.DEFAULT_KEY)
    return value if value is None or isinstance(value, int) else str(value)[:_LONGEST_NAME]
