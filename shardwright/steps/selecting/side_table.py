"""The table of ``--join``, stored once in the scratch folder for all workers to look rows up in.

A join that shuffles would lose the input's order, and a dict in each worker would not fit.
"""

import dataclasses
import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from shardwright.core import step
from shardwright.core.batch import Batch, Indexes
from shardwright.core.errors import ShardwrightError
from shardwright.core.schema import Column, Schema
from shardwright.core.stats import Stats
from shardwright.core.wording import counted
from shardwright.steps import arrow_batches, mapped_files
from shardwright.steps.column_types import inference, survey
from shardwright.steps.column_types.apply_schema import ApplySchema
from shardwright.steps.column_types.selection import Selection
from shardwright.steps.selecting import key_index, lookup_keys
from shardwright.steps.selecting.key_index import ABSENT, KeyIndex
from shardwright.steps.selecting.lookup_keys import Key
from shardwright.steps.selecting.side_files import Table
from shardwright.storage.folders import Folder

_KEYS, _ROWS, _WARNINGS = ".keys", ".arrow", ".json"
# A lookup has a fixed cost for each stored batch that it touches.
_BATCH_BYTES = 32_000_000


def store(table: Table, wanted: Key, folder: Folder, name: str) -> None:
    """Reads the table twice, as any: for its types, and for its rows. Raises at a repeated key."""
    found = survey.of_batches(table.batches(), Selection(), None)
    if not found.rows:
        raise ShardwrightError(f"--join {table.pattern} has no rows.")
    key = table.key_field(wanted, list(found.seen))
    wanted = dataclasses.replace(wanted, field=key)
    selection = Selection(drop=[key])
    schema = _schema(table, found, selection, key)
    cast, index, total = ApplySchema(schema, selection, None), key_index.Builder(), Stats()
    empty = arrow_batches.empty(schema.columns)
    with folder.create(name + _ROWS) as file, pa.ipc.new_file(file, empty.schema) as writer:
        held = []
        for batch, keyed, keys in _with_keys(table, wanted, total):
            batch = table.without_rejects(step.apply(cast, batch, "--join"))
            index.add(keys)
            held.append(arrow_batches.from_columns(batch.rows.take(keyed)))
            if sum(each.nbytes for each in held) >= _BATCH_BYTES:
                writer.write_batch(pa.concat_batches(held))
                held = []
        writer.write_batch(pa.concat_batches([empty, *held]))
    with folder.create(name + _KEYS) as file:
        repeat = index.write(file)
    if repeat:
        raise _repeated(table, wanted, repeat)
    warnings = [*total.warnings, *(f"{table.pattern}: {line}" for line in schema.warnings)]
    if total.dropped:
        warnings.append(
            f"{table.pattern}: {counted(total.dropped, 'row')} without one {key} can match nothing."
        )
    folder.write(name + _WARNINGS, json.dumps(warnings).encode())


def _schema(table: Table, found: survey.Survey, selection: Selection, key: str) -> Schema:
    """It has the binary columns too, and not the key."""
    found = survey.merge([found, found.if_text.pop(key, survey.Survey())])  # A key is no float.
    profiles = {path: each for path, each in found.profiles.items() if not selection.drops(path)}
    if not profiles:
        raise ShardwrightError(f"--join {table.pattern} has no column beside {key}.")
    try:
        schema = inference.infer(
            dataclasses.replace(found, profiles=profiles), selection, None, None
        )
    except ShardwrightError as error:
        raise table.explained(type(error)(f"{table.pattern}: {error}")) from None
    binary = [
        Column(path, path, "binary", profiles[path].is_list) for path in sorted(schema.binary)
    ]
    return dataclasses.replace(schema, columns=[*schema.columns, *binary])


def _with_keys(table: Table, key: Key, total: Stats) -> Iterator[tuple[Batch, Indexes, pa.Array]]:
    """Each batch, with the rows that have one key, and their keys. ``total`` counts the others."""
    for batch in table.batches():
        total.add(batch.stats)
        if count := len(batch.rows):
            owners, keys = lookup_keys.of_field(batch.rows, key.named, key.is_text)
            single = lookup_keys.single(owners, count)
            total.dropped += count - len(single)
            yield batch, owners[single], keys.take(single)


def _repeated(table: Table, key: Key, numbers: tuple[int, int]) -> ShardwrightError:
    """Reads the table once more, for the places of two rows."""
    places, start = [], 0
    for batch, keyed, keys in _with_keys(table, key, Stats()):
        for at in (number - start for number in numbers if 0 <= number - start < len(keys)):
            text, position = keys[at].as_py(), batch.ids.positions[keyed[at]]
            places.append((batch.ids.path, f"{batch.ids.measure} {position}"))
        if len(places) == len(numbers):
            break
        start += len(keys)
    (path, first), (other, second) = places
    second = second if other == path else f"{other}: {second}"
    return ShardwrightError(
        f"{path}: {key.named} {text[:100]} is repeated, at {first} and at {second}. "
        "--join needs one row for each key."
    )


class SideTable:
    """What `store` has written."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.index = KeyIndex(mapped_files.read(folder, name + _KEYS))
        file = pa.ipc.open_file(mapped_files.read(folder, name + _ROWS))
        self.columns: list[str] = file.schema.names
        self._batches = list(map(file.get_batch, range(file.num_record_batches)))
        self._starts = np.cumsum([0, *map(len, self._batches)])
        with folder.open(name + _WARNINGS) as stored:
            self.warnings: list[str] = json.load(stored)

    def take(self, numbers: Indexes) -> pa.RecordBatch:
        """These rows. One that is `ABSENT` has only missing values."""
        order = np.argsort(numbers)
        rising = numbers[order]
        edges = np.searchsorted(rising, self._starts)
        # Arrow's own take would first join all the batches, in memory.
        parts = [
            batch.take(rising[first:last] - start)
            for batch, start, first, last in zip(
                self._batches, self._starts, edges, edges[1:], strict=False
            )
        ]
        places = np.empty_like(order)
        places[order] = np.arange(len(order)) - edges[0]
        return pa.concat_batches(parts).take(pa.array(places, mask=numbers == ABSENT))
