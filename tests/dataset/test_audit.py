import pytest

from shardwright.core.chunk import ChunkId
from shardwright.core.errors import CountError
from shardwright.dataset import audit
from shardwright.dataset.results import ChunkResult


def results(*parts):
    """Each part is its first batch, how many it has, and whether the last is among them."""
    return [ChunkResult(ChunkId(0), *part) for part in parts]


def test_a_runner_may_end_a_bundle_among_the_batches_of_a_chunk():
    assert audit.check_batches(results((0, 2, False), (2, 1, False), (3, 4, True)), [0]) is None


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "no batch of chunk 0"),
        ([(1, 2, True)], "batch 0 of chunk 0 did not reach"),
        ([(0, 2, False), (3, 1, True)], "batch 2 of chunk 0 did not reach"),
        ([(0, 2, False)], "batch 2 of chunk 0 did not reach"),
        ([(0, 2, False), (1, 2, True)], "batch 1 of chunk 0 came twice"),
        ([(0, 2, True), (0, 2, True)], "batch 0 of chunk 0 came twice"),
    ],
)
def test_the_parts_must_follow_one_another(parts, message):
    with pytest.raises(CountError, match=message):
        audit.check_batches(results(*parts), [0])
