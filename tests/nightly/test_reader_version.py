"""After a fix to a reader, no night keeps what was read wrongly, nor loses what was right."""

import decimal
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwright
from shardwright.dataset import description

RECIPE = 'pipeline = "table"', 'inputs = "in"', 'output = "out"'
IDS = pa.array([decimal.Decimal(1_000_000_001)], pa.decimal128(38, 0))


@pytest.fixture
def older_nights(tmp_path, rebuild, monkeypatch):
    """Builds a night of each table, with readers of another version."""
    (tmp_path / "in").mkdir()

    def run(*tables):
        with monkeypatch.context() as patch:
            patch.setattr(description, "READER_VERSION", 1)
            patch.setattr("shardwright.nightly.decisions.READER_VERSION", 1)
            for table in tables:
                pq.write_table(pa.table(table), tmp_path / "in" / "a.parquet")
                assert rebuild(*RECIPE).status == "published"

    return run


def test_the_schema_is_corrected(tmp_path, rebuild, older_nights):
    older_nights({"id": [1e9]})
    pq.write_table(pa.table({"id": IDS, "city": [b"Oslo"]}), tmp_path / "in" / "a.parquet")
    assert "id was float and is int64" in rebuild(*RECIPE).error
    assert rebuild(*RECIPE, force=True).reason == "the version of readers changed"
    assert list(shardwright.records(tmp_path / "out")) == [{"city": b"Oslo", "id": 1_000_000_001}]


def test_a_schema_that_was_right_is_kept(tmp_path, rebuild, older_nights):
    older_nights({"x": [0.5], "rare": [None]}, {"x": [2], "new": [1]})
    [*_, before] = sorted((tmp_path / "out" / "versions").iterdir())
    outcome, old = rebuild(*RECIPE), json.loads((before / "manifest.json").read_text())
    assert (outcome.status, outcome.reused, outcome.fingerprint) == (
        "published",
        0,
        old["fingerprint"],
    )
    assert list(shardwright.records(tmp_path / "out")) == [{"rare": None, "x": 2.0}]
    assert rebuild(*RECIPE).status == "unchanged"


def test_an_option_that_gives_other_columns_lifts_the_schema(tmp_path, rebuild):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.csv").write_text("price\n$5\n")
    rebuild(*RECIPE)
    rebuild(*RECIPE, "amounts = true", force=True)
    assert list(shardwright.records(tmp_path / "out")) == [{"price": 5}]
