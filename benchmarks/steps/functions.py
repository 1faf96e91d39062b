"""One new column, for ``--map`` and for ``--map-batches``."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def of_row(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"sum": row["f0"] + row["f1"]}


def of_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.append_column("sum", pc.add(batch["f0"], batch["f1"]))
