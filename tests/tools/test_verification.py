import shutil

import pytest

from shardwright import ShardwrightError
from shardwright.tfrecord import framing
from shardwright.tools.verification import verify
from tests.helpers import DATA, needs_data


@pytest.fixture
def shards(tmp_path, dump, build):
    dataset = build(dump, workers=3, compression="none")
    return [tmp_path / "out" / shard.name for shard in dataset.shards]


def problems(tmp_path):
    return verify(str(tmp_path / "out")).problems


def test_every_bad_file_is_named(tmp_path, shards):
    assert problems(tmp_path) == []
    data = bytearray(shards[0].read_bytes())
    second = int.from_bytes(data[:8], "little") + 16
    data[second + 50] ^= 1
    shards[0].write_bytes(data)
    shards[1].rename(tmp_path / "out" / "old-00000-of-00001.tfrecord")
    (tmp_path / "out" / "notes.txt").write_text("no shard")
    damaged, missing, stray = problems(tmp_path)
    assert f"{shards[0]}: record 1 at offset {second}" in damaged
    assert missing == f"{shards[1]} is missing"
    assert "old-00000-of-00001.tfrecord is a stray shard" in stray


def test_a_shard_of_sound_records_can_still_be_wrong(tmp_path, shards):
    with shards[0].open("rb") as file:
        records = list(framing.Reader(file, ""))
    for changed, message in [
        (records[:-1], f"after {len(records) - 1} records"),
        ([records[1], *records[1:]], "other records"),
        (records[::-1], "checksum"),
    ]:
        shards[0].write_bytes(framing.frames(changed))
        [problem] = problems(tmp_path)
        assert message in problem


def test_the_manifest_and_the_lists_are_checked_too(tmp_path, shards):
    manifest = tmp_path / "out" / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"records": 60', '"records": 61', 1))
    (tmp_path / "out" / "rejects.jsonl").write_text("{}\n")
    lines, changed, totals = problems(tmp_path)
    assert "rejects.jsonl has 1 line, not 0" in lines
    assert "manifest.json does not match its own checksum" in changed
    assert "totals differ" in totals
    manifest.unlink()
    with pytest.raises(ShardwrightError, match="holds no dataset"):
        problems(tmp_path)


def test_numbered_files_without_a_manifest_are_counted(tmp_path, shards):
    loose = tmp_path / "loose"
    loose.mkdir()
    for shard in shards[::2]:
        shutil.copy(shard, loose)
    assert verify(str(loose)).problems == [f"{loose / shards[1].name} is missing"]
    assert verify(str(loose / shards[0].name)).problems == []
    shutil.copy(shards[1], loose / "train-00000-of-00001.tfrecord")
    assert "stray" in verify(str(loose)).problems[0]


@needs_data
def test_files_that_others_wrote():
    verdict = verify(str(DATA / "tfrecords"))
    assert (verdict.files, verdict.problems) == (5, [])
    [problem] = verify(str(DATA / "csv" / "titanic.csv")).problems
    assert "not a TFRecord file" in problem
