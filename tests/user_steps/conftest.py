import types

import pytest

from shardwright.core import conditions, step
from shardwright.core.stats import Stats
from shardwright.planning.table_settings import ReadSettings
from shardwright.sources.reader import Reader
from shardwright.steps.column_types import inference, survey
from shardwright.steps.column_types.apply_schema import ApplySchema
from shardwright.storage import Storage
from tests.sources.reading import aligned_chunks
from transforms.flow import Destination
from transforms.read_chunks import ReadChunks


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def select(tmp_path):
    """Takes a table through the steps of `Read` and those ``after`` it, without a runner."""

    def run(path, after=(), split_by=None, size=10**9, **options):
        read, storage = (
            ReadChunks.of(ReadSettings(inputs=path, **options), Destination()),
            Storage(),
        )
        scratch, reader = (
            storage.folder(tmp_path / "tmp"),
            Reader(read.request.options, storage.open),
        )
        chunks = aligned_chunks(reader, read.request.list(storage).files, size, scratch)
        read.selector.store_side_files(scratch, storage)
        first = read.selector.steps(scratch, None, split_by and conditions.parse_split_by(split_by))
        surveys = (survey.of_batches(reader.read(c), read.selection, None, first) for c in chunks)
        schema = inference.infer(survey.merge(surveys), read.selection, None, None)
        steps = [*first, ApplySchema(schema, read.selection, "_id"), *after]
        batches = [step.apply_all(steps, b, "") for chunk in chunks for b in reader.read(chunk)]
        stats, rows = Stats.total(b.stats for b in batches), [r for b in batches for r in b.rows]
        return types.SimpleNamespace(
            rows=rows,
            column=lambda name: [row[name] for row in rows],
            keys=[key for batch in batches for key in batch.ids.keys or ()],
            splits=[split for batch in batches for split in batch.ids.splits or ()],
            rejects=[note.details["reason"] for batch in batches for note in batch.notes],
            counts=stats.counts,
            warnings="\n".join(stats.warnings),
        )

    return run
