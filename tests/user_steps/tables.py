"""The same rows in each table format."""

import datetime
import io
import json

import bson
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FORMATS = ["csv", "jsonl", "parquet", "bson"]


def encoded(rows, format):
    if format == "bson":
        return b"".join(map(bson.encode, rows))
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
        return file.getvalue()
    if format == "csv":
        return pd.DataFrame(rows, dtype=object).to_csv(index=False)
    return "".join(json.dumps(row, default=datetime.datetime.isoformat) + "\n" for row in rows)
