import dataclasses
import types

import pytest

from shardwright.core import example, step
from shardwright.core.stats import Stats
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources import lines
from shardwright.sources.reader import Reader
from shardwright.steps.column_types import inference, survey
from shardwright.steps.column_types.apply_schema import ApplySchema
from shardwright.steps.to_examples import Encode
from shardwright.storage import Storage
from tests.sources.reading import aligned_chunks, proven, spans_of
from transforms import elements
from transforms.flow import Destination
from transforms.read_chunks import ReadChunks


@pytest.fixture
def read(tmp_path):
    """Takes the steps of a build, without a runner. Each file is a name and its content."""

    def run(content, name="t.csv", size=10**9, key=None, limit=None, given=None, **options):
        contents = content if isinstance(content, dict) else {name: content}
        for each, data in contents.items():
            (tmp_path / each).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / each).write_bytes(data.encode() if isinstance(data, str) else data)
        chosen = ReadSettings(inputs=[tmp_path / each for each in contents], limit=limit, **options)
        part = ReadChunks.of(chosen, Destination())
        files, reader = (
            part.request.list(Storage()).files,
            Reader(part.request.options, Storage().open),
        )
        chunks = aligned_chunks(reader, files, size, Storage().folder(tmp_path / "scratch"))
        steps = part.selector.steps(None)
        surveys = (survey.of_batches(reader.read(c), part.selection, None, steps) for c in chunks)
        found = given or inference.infer(survey.merge(surveys), part.selection, None, None)
        steps.append(ApplySchema(found, part.selection, key))
        batches = proven(
            files, (step.apply_all(steps, b, "") for c in chunks for b in reader.read(c))
        )
        rows = [row for batch in batches for _, row in elements._elements(batch)]
        as_dicts = [dataclasses.replace(batch, rows=list(batch.rows)) for batch in batches]
        for form in batches, as_dicts:  # The second is the way after a user's function.
            encoded = [step.apply(Encode(None), batch, "").rows for batch in form]
            records = [record for examples in encoded if examples for record in examples.records]
            assert records == list(map(example.encode, rows))
        return types.SimpleNamespace(
            rows=rows,
            schema=found,
            types={column.name: column.type + "[]" * column.list for column in found.columns},
            positions=[position for batch in batches for position in batch.ids.positions.tolist()],
            keys=[key for batch in batches for key in batch.ids.keys or []],
            rejects=[
                {"file": batch.ids.path, batch.ids.measure: note.position, **note.details}
                for batch in batches
                for note in sorted(batch.notes, key=lambda note: note.position)
            ],
            warnings="\n".join(Stats.total(batch.stats for batch in batches).warnings),
            digest=sum(span.digest for span in spans_of(batches)),
            chunks=sum(bool(chunk.spans) for chunk in chunks),
        )

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_SIZE", 16)
