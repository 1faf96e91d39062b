import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.core.chunk import InputFile
from shardwright.planning import chunking

MB = 1_000_000


def files_of(sizes):
    return [InputFile(f"{index}.bson", size) for index, size in enumerate(sizes)]


@given(st.lists(st.integers(0, 900 * MB), min_size=1, max_size=30), st.integers(1, 16))
def test_chunks_cover_the_input_once_and_in_order(sizes, workers):
    files = files_of(sizes)
    planned = chunking.plan(files, 128 * MB, workers)
    assert [chunk.index for chunk in planned] == list(range(len(planned)))
    spans = iter(span for chunk in planned for span in chunk.spans)
    for file in files:
        position = None
        while position != file.size:
            span = next(spans)
            assert (span.file, span.start) == (file, position or 0)
            position = span.stop
    assert next(spans, None) is None
    for chunk in planned:
        assert len(chunk.spans) == 1 or all(p.stop - p.start == p.file.size for p in chunk.spans)


@pytest.mark.parametrize("workers", [2, 3, 8])
@pytest.mark.parametrize(
    "sizes",
    [[1030 * MB], [58_000 * MB], [MB] * 1000, [100 * MB] * 3, [700 * MB] + [MB // 2] * 600],
    ids=["large", "huge", "many", "few", "mixed"],
)
def test_workers_that_are_dealt_chunks_in_turn_get_equal_shares(sizes, workers):
    dealt = chunking.dealing_order(chunking.plan(files_of(sizes), 128 * MB, workers))
    shares = [sum(chunk.size for chunk in dealt[worker::workers]) for worker in range(workers)]
    assert max(shares) <= 1.1 * sum(sizes) / workers
    assert max(chunk.size for chunk in dealt) <= 128 * MB


def test_a_chunk_never_holds_a_whole_large_folder():
    planned = chunking.plan(files_of([10] * 25_000), 128 * MB, 1)
    assert [len(chunk.spans) for chunk in planned] == [10_000, 10_000, 5000]
