"""``rebuild`` under ``shuffle`` and ``dedupe``, with the last night's checks of pictures."""

from shardwright.steps.pictures import pictures, stored_checks
from tests.detection.conftest import HEADER, write
from tests.helpers import picture, product, write_dump
from tests.nightly.test_rebuild import IMAGES, NO_GATES, current, put
from tests.pictures.test_checks import of_every_kind


def published(outcome, tmp_path):
    lists = [(current(tmp_path) / f"{name}.jsonl").read_text() for name in ("rejects", "repairs")]
    return outcome.fingerprint, outcome.statistics, lists


def test_a_shuffled_night_decodes_only_new_pictures(rebuild, tmp_path, monkeypatch):
    recipe = *IMAGES, "shuffle = true", "dedupe = true", *NO_GATES, 'max_rejects = "50%"'
    documents = [*map(product, range(20)), product(20, of_every_kind())]
    write_dump(tmp_path / "dumps" / "a.bson", documents)
    assert rebuild(*recipe).checks_reused == 0

    write_dump(tmp_path / "dumps" / "a.bson", [product(30), *documents[2:], product(31)])
    decoded, check = [], pictures.check
    monkeypatch.setattr(pictures, "check", lambda d, depth: decoded.append(d) or check(d, depth))
    second = rebuild(*recipe, workers=3)
    assert sorted(decoded) == sorted([picture(300), picture(310)])
    assert (second.checks, second.checks_reused) == (28, 26)
    assert second.statistics["rejected"] and second.statistics["repaired"]
    expected = published(second, tmp_path)
    full = rebuild(*recipe, full=True)
    assert (published(full, tmp_path), full.checks_reused) == (expected, 0)


def test_detection_reuses_resized_pictures(rebuild, tmp_path):
    recipe = (
        'pipeline = "detection"',
        'inputs = "in"',
        'output = "root"',
        "shards = 1",
        "resize = 9",
    )
    rows = [HEADER, "a.jpg,,,cat,10,10,50,40", "b.jpg,,,cat,10,10,50,40"]
    write(tmp_path / "in", {"a.jpg": None, "b.jpg": None, "boxes.csv": "\n".join(rows)})
    first = published(rebuild(*recipe), tmp_path)
    write(tmp_path / "in", {"boxes.csv": "\n".join([HEADER, rows[2], rows[1]])})
    second = rebuild(*recipe)
    assert (published(second, tmp_path), second.checks_reused) == (first, 2)


def test_a_night_whose_shards_can_be_reused_keeps_no_checks(rebuild, tmp_path):
    put(tmp_path, "a", range(3))
    assert rebuild(*IMAGES).status == "published"
    assert not (current(tmp_path) / stored_checks.SEGMENTS).exists()
