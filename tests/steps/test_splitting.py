import collections
import decimal

import bson
import pytest

from pipelines import table
from shardwright.core import field_values
from shardwright.core.errors import UsageError
from shardwright.planning.images_settings import ImagesSettings
from shardwright.steps import splitting
from tests.helpers import product, rows, write_dump

SHARES = {"train": 90, "val": 10}


def test_keys_keep_their_splits_in_every_release():
    chosen = splitting.assign(splitting.hashed(map(str, range(60))), SHARES)
    assert chosen.nonzero()[0].tolist() == [2, 16, 24, 27, 28, 41, 59]
    assert (
        splitting.assign(splitting.hashed(map(str, range(60))), {"val": 10, "train": 90}) == chosen
    ).all()


def test_the_shares_are_met():
    shares = {"test": 5, "train": 80, "val": 15}
    counts = collections.Counter(
        splitting.assign(splitting.hashed(map(str, range(100_000))), shares).tolist()
    )
    assert [round(counts[index] / 1000) for index in range(3)] == [5, 80, 15]


def test_a_number_is_one_key_however_it_is_stored():
    keys = 7, 7.0, "7", bson.Int64(7), decimal.Decimal("7.00")
    assert set(map(field_values.key, keys)) == {"7"}


@pytest.mark.parametrize("text", ["train=90,val=10", " train = 90% , val=10% ", "train=.9,val=.1"])
def test_shares_as_people_type_them(text):
    assert ImagesSettings(inputs="a", output="b", split=text).split == SHARES


@pytest.mark.parametrize(
    "text", ["train=90,val=20", "train", "a=50,a=50", "a=50,A=50", "a=100,b=0", "../a=100", "é=100"]
)
def test_other_shares_are_refused(text):
    with pytest.raises(UsageError, match="--split"):
        ImagesSettings(inputs="a", output="b", split=text)


def ids(folder, split, compression="ZLIB", name="product_id"):
    return {row[name] for row in rows(folder, compression, split)}


def test_a_product_stays_in_its_split_as_the_input_grows(tmp_path, dump, build):
    out, split = tmp_path / "out", "train=70,val=30"
    dataset = build(dump, split=split, workers=3)
    train, val = ids(out, "train"), ids(out, "val")
    assert val and not train & val and train | val == set(range(40))
    assert dataset.splits["val"].records == sum(1 + number % 2 for number in val)
    more = write_dump(tmp_path / "more.bson", [product(n) for n in range(40, 60)])
    build(more, dump, split=split, overwrite=True, shuffle=True, seed=5)
    assert ids(out, "val") & set(range(40)) == val

    (tmp_path / "ids.csv").write_text("_id\n" + "\n".join(map(str, range(40))))
    table.run(table.TableSettings(inputs=tmp_path / "ids.csv", output=tmp_path / "t", split=split))
    assert ids(tmp_path / "t", "val", "", "_id") == val


def test_another_key_and_documents_without_one(tmp_path, build):
    documents = [product(n, 2, shop={"name": f"s{n % 6}"}) for n in range(30)] + [product(99, 4)]
    path = write_dump(tmp_path / "a.bson", documents)
    dataset = build(path, split="a=50,b=50", split_key="shop.name")
    a, b = (ids(tmp_path / "out", split) for split in "ab")
    assert not a & b and not {n % 6 for n in a - {99}} & {n % 6 for n in b - {99}}
    assert dataset.statistics["documents_without_split_key"] == 1


def test_an_empty_split_has_no_shard_and_a_lacking_class_is_named(tmp_path, dump, build):
    rare = write_dump(tmp_path / "rare.bson", [product(41, category_id=7)])
    dataset = build(dump, rare, split="train=70,val=29.99,test=0.01")
    assert dataset.splits["test"].shards == []
    assert dataset.warnings[0].endswith("lacks 1 of 4 classes: 7")
    assert dataset.warnings[1:] == ["test got no records"]
