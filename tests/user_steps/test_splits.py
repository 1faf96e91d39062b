import collections

import numpy as np
import pytest

from shardwright.core.batch import Batch, RowIds
from shardwright.core.chunk import ChunkId
from shardwright.core.errors import UsageError
from shardwright.core.examples import Examples
from shardwright.core.stats import Stats
from shardwright.planning.table_settings import TableSettings
from shardwright.steps import splitting, stratifying
from shardwright.storage import Storage
from tests.user_steps.tables import encoded

SHARES = {"val": 20, "train": 70, "test": 10}


def test_a_sample_is_stable_nested_and_has_its_share_of_each_split(save, select):
    rows = [{"_id": n, "user": n // 4} for n in range(4000)]
    csv, jsonl = (save(f"t.{format}", encoded(rows, format)) for format in ("csv", "jsonl"))
    tenth = select(csv, sample="10%")
    assert tenth.column("_id")[:5] == [5, 12, 24, 42, 44]  # The same in every release.
    assert 340 < len(tenth.rows) == 4000 - tenth.counts["filtered: --sample"] < 460
    assert select(jsonl, sample=0.1, limit=2000).rows == [r for r in tenth.rows if r["_id"] < 2000]
    assert set(select(csv, sample="1%").keys) < set(tenth.keys)
    in_test = splitting.assign(splitting.hashed(tenth.keys), {"test": 10, "train": 90}) == 0
    assert 0.05 < in_test.mean() < 0.15
    users = select(csv, sample="10%", split_key="user").column("user")
    assert set(collections.Counter(users).values()) == {4}


def test_rows_without_a_key_are_sampled_by_their_content(save, select):
    rows = [{"n": n} for n in range(400)]
    csv, bson = (select(save(f"t.{f}", encoded(rows, f)), sample="25%") for f in ("csv", "bson"))
    assert csv.rows == bson.rows and 70 < len(csv.rows) < 130


def test_a_column_names_the_split(save, select):
    path = save("t.csv", "n,part\n1,train\n2, Train \n3,hold-out\n4,\n5,../x\n6,2.0\n")
    found = select(path, split_by="part", drop="part")
    assert (found.column("n"), found.splits) == ([1, 2, 3, 6], ["train", "train", "hold_out", "2"])
    assert found.rejects == [
        "--split-by part: it has no value",
        "--split-by part: '../x' cannot name a split. Use letters, digits and _",
    ]


def test_bounds_split_by_time(save, select):
    days = ["2023-12-31T23:59", "2024-01-01", "2024/6/30", "2024-07-01", "soon", ""]
    path = save("t.csv", "n,date\n" + "".join(f"1,{day}\n" for day in days))
    found = select(path, split_by="date:train<2024-01-01,val<2024-07-01,test")
    assert (found.splits, len(found.rejects)) == (["train", "val", "val", "test"], 2)
    found = select(path, split_by="date: new >= 2024-06-30T00:00 , old>=2024-01-01")
    assert (found.splits, found.counts["filtered: --split-by"]) == (["old", "new", "new"], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "10"}, "such as 1%"),
        ({"sample": "1"}, "such as 1%"),
        ({"sample": "0%"}, "such as 1%"),
        ({"split_by": "d:a<1,a"}, "each split once"),
        ({"split_by": "d:a,b<1"}, "each split once"),
        ({"split_by": "d:a=1,b"}, "each split once"),
        ({"split_by": "d", "split": "a=100"}, "not both"),
        ({"on": "id"}, "needs one of them"),
        ({"unmatched": "keep"}, "needs --join"),
        ({"join": ["a.csv", "b.csv"]}, "one side table"),
        ({"map": "steps.py"}, "FILE.py:FUNCTION"),
        ({"id": "a", "target": "a"}, "both"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        TableSettings(inputs="t.csv", output="out", **options)


def stratified(folder, keys, labels, chunks=1):
    """The split of each record."""
    folder, names = Storage().folder(folder), []
    for part in np.array_split(np.arange(len(keys)), chunks):
        rows = Examples([b""] * len(part), [labels[at] for at in part])
        batch = Batch(ChunkId(0), 0, rows, RowIds(part, keys=[keys[at] for at in part]), Stats())
        names += stratifying.tally([batch, Batch.closing(ChunkId(0), 1)], folder)
    stratifying.decide(names, SHARES, folder)
    found = stratifying.Decided(folder)(splitting.hashed(keys), np.full(len(keys), 99))
    return np.array(sorted(SHARES))[found]


@pytest.mark.parametrize("at_once", [10**6, 150])
@pytest.mark.parametrize("largest", [1, 5])
def test_each_class_has_its_shares_to_within_a_group(tmp_path, monkeypatch, at_once, largest):
    monkeypatch.setattr(stratifying, "_AT_ONCE", at_once)
    random = np.random.default_rng(largest)
    classes = np.repeat(np.arange(40), [1, 1, 2, 3, *random.integers(1, 80, 36)])
    groups = np.repeat(np.arange(len(classes)), random.integers(1, largest + 1, len(classes)))
    keys, labels = list(map(str, groups)), classes[groups]
    splits = stratified(tmp_path / "one", keys, labels.tolist())
    assert (splits == stratified(tmp_path / "many", keys, labels.tolist(), chunks=7)).all()
    assert len(set(zip(keys, splits, strict=True))) == len(classes)
    for label in range(40):
        own = splits[labels == label]
        assert "train" in own
        for name, share in SHARES.items():
            assert abs((own == name).sum() - len(own) * share / 100) <= largest


def test_a_picture_with_boxes_goes_with_its_rarest_class(tmp_path):
    random = np.random.default_rng(0)
    odds = 0.7 ** np.arange(25)
    boxes = [tuple(random.choice(25, n % 4, p=odds / odds.sum()).tolist()) for n in range(2000)]
    splits = stratified(tmp_path, list(map(str, range(2000))), boxes)
    counts = collections.Counter((c, s) for own, s in zip(boxes, splits, strict=True) for c in own)
    for label, total in collections.Counter(c for own in boxes for c in own).items():
        assert counts[label, "train"]
        assert all(abs(counts[label, n] - total * share / 100) <= 3 for n, share in SHARES.items())


def test_stratifying_needs_classes(tmp_path):
    with pytest.raises(UsageError, match="needs classes"):
        stratified(tmp_path, ["1", "2"], [None, None])
