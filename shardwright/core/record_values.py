"""The values of serialized Examples, feature by feature."""

from collections.abc import Sequence

from shardwright.core import example_reading
from shardwright.core.feature_values import DictValues


class RecordValues(DictValues):
    def __init__(self, records: Sequence[bytes]) -> None:
        super().__init__(list(map(example_reading.as_row, records)))
