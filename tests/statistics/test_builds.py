"""The statistics that a build stores are those of the records that it publishes."""

import json
import re
import shutil

import apache_beam as beam
import numpy as np
import pytest

import shardwright
from pipelines import cli
from shardwright import ShardwrightError
from shardwright.dataset import manifest, results
from shardwright.dataset.statistics import stored
from shardwright.dataset.statistics.summary import Summary
from shardwright.loading.datasets import open_dataset
from shardwright.loading.statistics import training_statistics
from shardwright.tools import verification
from tests.compatibility.released import STORED
from tests.helpers import product, run_bare, write_dump
from tests.statistics.judge import check_dataset
from transforms import WriteDataset

RECIPE = ('pipeline = "table"', 'inputs = ["in/*.jsonl"]', 'output = "out"', 'shard_size = "20kB"')


def rows(count, seed=0, scale=1):
    random = np.random.default_rng(seed)
    return [
        {
            "fare": round(random.lognormal() * scale, 2),
            "age": int(random.integers(90)) if n % 5 else None,
            "big": 2**60 + n * 10**15 + 1,
            "port": str(random.choice(["S", "C", "Q"], p=[0.7, 0.2, 0.1])),
            "tags": ["a", "é", "c"][: n % 4],
            "sizes": random.normal(size=n % 3).tolist() if n % 7 else None,
            "late": 1.5 if n == count - 1 else None,
        }
        for n in range(count)
    ]


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def forget(folder):
    """Makes a dataset like one that was built before there were statistics."""
    content = json.loads((folder / manifest.NAME).read_text())
    for name in content.pop("statistics_files"):
        content["extras"].remove(name)
        (folder / name).unlink()
    del content["checksum"], content["checksums"]
    (folder / manifest.NAME).write_text(json.dumps(content))


@pytest.fixture
def no_reading(monkeypatch):
    monkeypatch.setattr(stored, "of_shards", None)


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"dedupe": True, "shards": 2}], ids=str)
def test_a_table_after_its_rejects_and_duplicates(tmp_path, build_table, no_reading, options):
    table = write(tmp_path / "t.jsonl", rows(400) + rows(400)[:150])
    (classes := tmp_path / "classes.csv").write_text("port\nS\nC\n")
    options = {"target": "port", "classes": classes, "max_rejects": "50%", **options}
    built = build_table(
        table, split="train=70,val=29.9999,test=0.0001", shard_size="20kB", **options
    )
    assert built.statistics["rejected"] and not built.splits["test"].records
    check_dataset(tmp_path / "out", built.splits)


def test_pictures_without_their_duplicates(tmp_path, build, no_reading):
    dump = write_dump(tmp_path / "dump.bson", [product(n % 50, 2, _id=n) for n in range(70)])
    build(dump, dedupe=True)
    check_dataset(tmp_path / "out", compression="ZLIB")
    assert shardwright.statistics(tmp_path / "out")["product_id"].max == 49


def test_dicts(tmp_path, no_reading):
    given = [{**row, "blob": bytes([n]), "prose": "long " * 200} for n, row in enumerate(rows(200))]
    out = tmp_path / "out"
    run_bare(beam.Create(given) | WriteDataset(out, split="train=70,val=30"), out)
    check_dataset(out, ["train", "val"])


def test_the_first_releases_datasets_are_read():
    check_dataset(STORED / "dataset", ["train", "val"], "ZLIB")
    current = open_dataset(STORED / "orders")
    assert training_statistics(current) == shardwright.statistics(STORED / "orders")


def test_a_lost_summary_publishes_nothing(tmp_path, build_table, monkeypatch):
    monkeypatch.setattr(results, "summary", lambda *_: Summary())
    with pytest.raises(ShardwrightError, match="statistics are of 0 records, and 9 were written"):
        build_table(rows(9))
    assert not (tmp_path / "out" / manifest.NAME).exists()


def test_a_copy_keeps_them_and_damage_is_found(tmp_path, runner, no_reading):
    out, copy = tmp_path / "out", tmp_path / "copy"
    assert cli.main(["table", str(write(tmp_path / "t.jsonl", rows(50))), "-o", str(out)]) == 0
    assert cli.main(["index", str(out), "-o", str(copy)]) == 0
    assert shardwright.statistics(copy) == shardwright.statistics(out)
    assert manifest.STATISTICS in json.loads((copy / manifest.NAME).read_text())["extras"]
    file = copy / manifest.STATISTICS
    file.write_text(file.read_text().replace('"present":40', '"present":41'))
    [problem] = verification.verify(str(copy)).problems
    assert f"{file} is damaged" in problem
    file.unlink()
    with pytest.raises(ShardwrightError, match="is missing"):
        shardwright.statistics(copy)


def test_children_go_by_the_first_parents_train(tmp_path, build_table):
    def training(name):
        return training_statistics(open_dataset(tmp_path / name))

    build_table(rows(100), "parent", split="train=70,val=30")
    expected = shardwright.statistics(tmp_path / "parent", "train")
    assert training("parent") == expected
    forget(tmp_path / "parent")
    build_table(rows(20, 1), "child", schema_from=tmp_path / "parent")
    forget(shutil.copytree(tmp_path / "child", tmp_path / "older child"))
    assert training("older child") == expected
    shutil.rmtree(tmp_path / "parent")
    build_table(rows(20, 2), "grandchild", schema_from=tmp_path / "child")
    assert training("child") == training("grandchild") == expected
    assert training("grandchild")["port"].commonest == expected["port"].commonest
    assert shardwright.statistics(tmp_path / "grandchild")["fare"].count == 20
    with pytest.raises(ShardwrightError, match="has no copy of the statistics of"):
        training("older child")


def test_a_parent_without_train_still_gives_its_schema(tmp_path, build_table):
    build_table(rows(30), "parent", split="a=50,b=50")
    build_table(rows(5), "child", schema_from=tmp_path / "parent")
    with pytest.raises(ShardwrightError, match="records in a, b, and none in a split 'train'"):
        training_statistics(open_dataset(tmp_path / "child"))


def test_nights_reuse_them_unless_they_are_damaged(tmp_path, rebuild, monkeypatch):
    def night(number, reused):
        write(tmp_path / "in" / f"{number}.jsonl", rows(300, number))
        outcome = rebuild(*RECIPE, 'split = "train=70,val=30"')
        assert (outcome.error, outcome.reused) == (None, reused)
        folder = tmp_path / "out" / "versions" / outcome.version
        check_dataset(folder, ["train", "val"])
        assert training_statistics(open_dataset(folder)) == shardwright.statistics(folder, "train")
        return folder

    night(0, reused=0)
    with monkeypatch.context() as patch:
        patch.setattr(stored, "of_shards", None)
        last = night(1, reused=1)
    index, _, damaged, *others = (last / "reuse.jsonl").read_text().splitlines(keepends=True)
    damaged = damaged.replace('"min":', '"min":1')
    (last / "reuse.jsonl").write_text("".join([index, damaged, *others]))
    night(2, reused=0)


def test_gates_are_off_unless_set(tmp_path, rebuild):
    table = write(tmp_path / "in" / "t.jsonl", rows(300))
    gates = ("[gates]", 'max_drift = "10%"', 'max_missing_rise = "5%"')
    rebuild(*RECIPE, *gates)
    write(table, rows(300, 1))
    assert rebuild(*RECIPE, *gates).status == "published"
    spoilt = [row | {"age": None} if n % 2 else row for n, row in enumerate(rows(300, 2, 100))]
    write(table, spoilt)
    outcome = rebuild(*RECIPE, *gates, 'allow_drift_in = ["port"]')
    assert outcome.status == "gated"
    assert re.match(r"fare drifted by 9\d.\d%, from mean 1.* \(max_drift 10%\); ", outcome.error)
    assert "values of age rose from 20.0% to 60.0% (max_missing_rise 5%). " in outcome.error
    assert rebuild(*RECIPE).status == "published"
    write(table, rows(300))
    assert rebuild(*RECIPE, *gates, 'allow_drift_in = ["fare"]').status == "published"


def test_diff_names_what_drifted_also_in_an_older_dataset(tmp_path, build_table, capsys):
    def diff(*flags):
        assert cli.main(["diff", str(tmp_path / "old"), str(tmp_path / "new"), *flags]) == 0
        return capsys.readouterr().out

    build_table(rows(300), "old", split="train=70,val=30")
    changed = [row | {"port": row["port"].lower(), "age": None} for row in rows(300, 1, 100)]
    build_table(changed, "new", schema_from=tmp_path / "old")
    found = json.loads(diff("--json"))
    assert list(found["drift"]) == ["port", "fare"]
    assert found["more_missing"] == {"age": {"share": 0.8, "old": "20.0%", "new": "100.0%"}}
    forget(tmp_path / "old")
    assert "  ~ age: 20.0% -> 100.0% (by 80.0%)" in diff()
    assert json.loads(diff("--json")) == found
    next((tmp_path / "old").glob("val-*")).unlink()
    assert "The values were not compared" in diff()
