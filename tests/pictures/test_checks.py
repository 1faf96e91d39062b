"""A night that can reuse no shard still reuses what the last one found of each picture."""

import random

import pytest
from PIL import ExifTags, Image

from pipelines import runners
from shardwright.core.batch import Batch
from shardwright.core.chunk import ChunkId
from shardwright.steps.pictures import checkers, pictures, stored_checks
from shardwright.steps.pictures.checkers import Checker, ReusingChecker
from shardwright.steps.pictures.pictures import BadPictureError, Picture
from shardwright.steps.pictures.stored_checks import INDEX, SEGMENTS, STAGED, Stored
from shardwright.storage.disk import LocalFolder
from tests.helpers import picture
from transforms.storage import STORAGE


def of_every_kind():
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    return [
        picture(1, (160, 120)),
        picture(2, (160, 120), exif=turned),
        picture(3, (160, 120), "PNG", "RGBA"),
        picture(4, format="TIFF"),
        picture(5, (8, 8)),
        picture(6)[:-90],
        b"no picture",
        b"",
    ]


def answer(checker, data, longest=None, depth="decode"):
    try:
        return checker.resized(data, longest, depth) if longest else checker.check(data, depth)
    except BadPictureError as error:
        return str(error)


def check_all(checker, chunks, *question):
    answers = []
    for index, chunk in enumerate(chunks):
        answers += [answer(checker, data, *question) for data in chunk]
        checker.end_batch(Batch.closing(ChunkId(index), 0))
    return answers


def publish(staging, version):
    for name, content in stored_checks.files(staging).items():
        version.write_all(name, content)
    return version


@pytest.fixture
def night(tmp_path):
    """Checks chunks of pictures. Gives the answers, the version, and how many were reused."""

    def run(last, chunks, *question):
        name = tmp_path / str(len(list(tmp_path.iterdir())))
        staging = LocalFolder(f"{name}/staging")
        answers = check_all(ReusingChecker(last and Stored(last), staging), chunks, *question)
        version = publish(staging, LocalFolder(str(name)))
        return answers, version, stored_checks.counts(version).reused

    return run


@pytest.fixture
def numbers(monkeypatch):
    """Stand-ins for many pictures, which are as wide as they say."""
    monkeypatch.setattr(pictures, "check", lambda data, _: Picture(data, 1, int(data)))
    return [b"%d" % number for number in range(1, 20_001)]


def cut(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]


@pytest.mark.parametrize("question", [(None, "decode"), (None, "header"), (16, "decode")])
def test_each_finding_comes_back_without_a_decode(night, monkeypatch, question):
    given = of_every_kind()
    expected = check_all(Checker(), [given], *question)
    answers, version, reused = night(None, [given], *question)
    assert (answers, reused) == (expected, 0)
    monkeypatch.delattr(pictures, "check")
    for _ in range(2):
        answers, version, reused = night(version, cut(given, 3), *question)
        assert (answers, reused) == (expected, len(given))


def test_a_finding_answers_no_other_question(night):
    _, version, _ = night(None, [of_every_kind()], 16, "header")
    for question in (12, "header"), (16, "decode"), (None, "header"):
        assert night(version, [of_every_kind()], *question)[2] == 0


def test_a_picture_that_hardly_shrinks_is_not_kept(night):
    given = [picture(seed, (160, 120)) for seed in range(3)]
    answers, version, _ = night(None, [given], 150)
    assert version.list()[SEGMENTS] < 100
    assert stored_checks.counts(version) == (3, 0)
    again, _, reused = night(version, [given], 150)
    assert (again, reused) == (answers, 0)


def test_a_small_index_finds_nearly_all_after_edits(night, numbers, monkeypatch):
    monkeypatch.setattr(stored_checks, "_MOST_SAMPLED", 1000)
    _, version, _ = night(None, cut(numbers, 400))
    assert version.list()[INDEX] < 13_000
    assert version.list()[SEGMENTS] < 45 * len(numbers)
    kept = [data for data in numbers if int(data) % 97]
    edited = [new for data in kept for new in [data, data + b"00000"][: 1 + (int(data) % 89 == 0)]]
    chunks = cut(edited, 1500)
    answers, _, reused = night(version, chunks[::2] + chunks[1::2])
    assert all(found.width == int(found.data) for found in answers)
    assert 0.98 * len(kept) < reused <= len(kept)


def test_a_new_order_reads_few_segments(night, numbers, monkeypatch):
    _, version, _ = night(None, cut(numbers, 200))
    read, findings = [], Stored.findings
    monkeypatch.setattr(Stored, "findings", lambda *given: read.append(1) or findings(*given))
    answers, _, _ = night(version, [random.Random(0).sample(numbers, len(numbers))])
    assert all(found.width == int(found.data) for found in answers)
    assert len(read) < 3 * checkers._MOST_READS


def test_a_segment_ends_once_it_is_full(numbers, tmp_path, monkeypatch):
    monkeypatch.setattr(stored_checks, "SEGMENT_KEYS", 100)
    checker = ReusingChecker(None, staging := LocalFolder(str(tmp_path)))
    for number, batch in enumerate(cut(numbers[:250], 50)):
        assert all(checker.check(data, "decode") for data in batch)
        checker.end_batch(Batch(ChunkId(0), number, [], None, None))
    assert len(staging.list(STAGED)) == 2
    checker.flush()
    assert len(staging.list(STAGED)) == 3


@pytest.mark.parametrize("name", [SEGMENTS, INDEX])
def test_damage_only_costs_time(night, name):
    given = [[picture(1), b"bad"], [picture(2, (2, 2), "TIFF")]]
    expected, version, _ = night(None, given)
    with version.open(name) as file:
        whole = file.read()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, 100, 5)]
    for damaged in *flipped, whole[:-1], whole[:20], b"", None:
        version.delete([name]) if damaged is None else version.write(name, damaged)
        answers, _, reused = night(version, given)
        assert (answers, reused < 3) == (expected, True)


def test_a_retry_and_a_worker_that_died_while_writing_do_no_harm(night, numbers, tmp_path):
    chunks, staging = cut(numbers[:30], 10), LocalFolder(str(tmp_path / "staging"))
    for attempt in chunks[:2], chunks:
        check_all(ReusingChecker(None, staging), attempt)
    with staging.open(STAGED + min(staging.list(STAGED))) as file:
        whole = file.read()
    for length in 0, 30, 100:
        staging.write(f"{STAGED}cut-{length}", whole[:length])
    assert night(publish(staging, LocalFolder(str(tmp_path / "version"))), chunks)[2] == 30


def test_only_the_segment_that_is_needed_is_fetched_from_a_bucket(bucket, numbers, monkeypatch):
    runners.pick([], None, [bucket.url])
    staging = STORAGE.folder(f"{bucket.url}/staging")
    check_all(ReusingChecker(None, staging), [numbers[:100], numbers[100:]])
    version = publish(staging, STORAGE.folder(f"{bucket.url}/version"))
    checker = ReusingChecker(Stored(version), staging)
    bucket.meter.sent.clear()
    with monkeypatch.context() as patch:
        patch.delattr(pictures, "check")
        assert [checker.check(data, "decode").width for data in numbers[:100]] == [*range(1, 101)]
    assert 2000 < sum(bucket.meter.sent) < 8000

    version.delete([SEGMENTS])
    assert checker.check(numbers[100], "decode").width == 101
