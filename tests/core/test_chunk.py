import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.core import chunk
from shardwright.sources.inputs import InputFile

MB = 1_000_000


def files_of(sizes):
    return [InputFile(f"{index}.bson", size) for index, size in enumerate(sizes)]


@given(st.lists(st.integers(0, 900 * MB), min_size=1, max_size=30), st.integers(1, 16))
def test_units_cover_the_input_once_and_in_order(sizes, workers):
    files = files_of(sizes)
    planned = chunk.plan(files, 128 * MB, workers)
    assert [unit.index for unit in planned] == list(range(len(planned)))
    parts = iter(part for unit in planned for part in unit.parts)
    for file in files:
        position = None
        while position != file.size:
            part = next(parts)
            assert (part.file, part.start) == (file, position or 0)
            position = part.stop
    assert next(parts, None) is None
    for unit in planned:
        assert len(unit.parts) == 1 or all(p.stop - p.start == p.file.size for p in unit.parts)


@pytest.mark.parametrize("workers", [2, 3, 8])
@pytest.mark.parametrize(
    "sizes",
    [[1030 * MB], [58_000 * MB], [MB] * 1000, [100 * MB] * 3, [700 * MB] + [MB // 2] * 600],
    ids=["large", "huge", "many", "few", "mixed"],
)
def test_workers_that_are_dealt_units_in_turn_get_equal_shares(sizes, workers):
    dealt = chunk.dealing_order(chunk.plan(files_of(sizes), 128 * MB, workers))
    shares = [sum(unit.size for unit in dealt[worker::workers]) for worker in range(workers)]
    assert max(shares) <= 1.1 * sum(sizes) / workers
    assert max(unit.size for unit in dealt) <= 128 * MB


def test_a_gzipped_file_is_cut_only_if_it_can_be_unpacked():
    files = [InputFile("a.bson.gz", 900 * MB)]
    assert len(chunk.plan(files, 128 * MB, 4)) == 8
    [unit] = chunk.cut(files, 128 * MB, unpack=False)
    assert unit.size == 900 * MB
