import json

import pytest

from shardwright.dataset import reject_counts


def count(rejects):
    return reject_counts.count(json.dumps(reject).encode() for reject in rejects)


@pytest.mark.parametrize(
    ("reason", "values", "kind"),
    [
        (
            "column 2024: {} is not a float32",
            ["'a'", '"it\'s"', "'a\\'\"'", "'cut sho...", "b'\\xff'", "-1e+99", '{"a": 1}', "[1]"],
            "column 2024: … is not a float32",
        ),
        ("there is no file {}", ["a b.jpg", "cats/x"], "there is no file …"),
        ("{}: it is too large", ["cats/a1.png", "b.JPG"], "…: it is too large"),
        ("it has {} fields, not 3", ["4", "1,000"], "it has … fields, not …"),
        ("l.csv has no row for id {}. To keep", ["a", "b c"], "l.csv has no row for …. To keep"),
        ("it isn't UTF-8: {}", ["0xff", "'cut at the en"], "it isn't UTF-8: …"),
    ],
)
def test_reasons_that_differ_in_their_values_are_one(reason, values, kind):
    place = {"file": "a.csv", "row": 1, "column": "2024"}
    [group] = count({**place, "reason": reason.format(value)} for value in values).groups
    assert (group.reason, group.count) == (kind, len(values))


def test_pictures_in_folders_are_counted_by_folder():
    found = count({"file": f"/in/{name}.jpg", "reason": "bad"} for name in ("a/1", "b/1", "b/2"))
    assert [(group.file, group.count) for group in found.groups] == [("/in/b", 2), ("/in/a", 1)]


def test_the_largest_groups_are_kept_among_any_number(monkeypatch):
    monkeypatch.setattr(reject_counts, "MAX_GROUPS", 2)
    files = ["early"] * 5 + [*map(str, range(100))] + ["late"] * 9
    found = count({"file": file, "row": 1, "reason": "bad"} for file in files)
    assert [(group.file, group.count) for group in found.groups] == [("late", 9), ("early", 5)]
    assert (found.total, found.others) == (114, 100)
