import csv
import random
import re
import runpy
import shlex
import sys
import types

import numpy as np

import shardwright
from pipelines import cli
from shardwright.tools import sample
from tests.deploy.test_packaging import call
from tests.helpers import ROOT, product, write_dump


def write_sample(path):
    return write_dump(path, [*sample.draw_products(0, 500, 0), *sample.draw_products(500, 500, 0)])


def assert_learns(python, example, dataset, times_chance=5, **options):
    said = call(python, ROOT / "examples" / example, dataset, **options)
    accuracy, chance = map(int, re.findall(r"(\d+)%", said.splitlines()[-1]))
    assert accuracy > times_chance * chance


def test_a_small_model_learns_a_sample_dump(tmp_path, build):
    build(write_sample(tmp_path / "a.bson"), split="train=80,val=20", shuffle=True)
    assert_learns(sys.executable, "train.py", tmp_path / "out")


def test_a_table_is_learnt_with_no_preprocessing(tmp_path, build_table, monkeypatch, capsys):
    draw, rows = random.Random(0), []
    for number in range(600):
        fare, port = draw.uniform(1e6, 2e6), draw.choice(["S", "C", None])
        label = "yes" if fare > 1.7e6 or port == "C" else "no"
        rows.append({"name": f"n{number}", "fare": fare, "port": port, "y": label})
    build_table(rows, target="y", id="name", split="train=80,val=20")
    monkeypatch.setattr(sys, "argv", ["train_table.py", str(tmp_path / "out")])
    runpy.run_path(str(ROOT / "examples" / "train_table.py"))
    *_, prediction, summary = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"n\d+: (yes|no)", prediction)
    assert int(re.findall(r"(\d+)%", summary)[0]) >= 90


def test_the_cdiscount_page_ends_with_a_line_for_every_product(tmp_path, runner, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dump(tmp_path / "train.bson", map(product, range(40)))
    (tmp_path / "category_names.csv").write_text("category_id,name\n1002,c\n1001,b\n1000,a\n")
    # The last two have no sound picture. One reject is within the 1% that a build allows.
    test = [*(product(n, 1 + n % 4) for n in range(40)), product(40, [b"bad"]), product(41, 0)]
    write_dump(tmp_path / "test.bson", [{"_id": p["_id"], "imgs": p["imgs"]} for p in test])

    page = (ROOT / "docs" / "cdiscount.md").read_text().partition("## Build")[2]
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, {})
        else:
            for command in code.replace("\\\n", "").splitlines():
                assert cli.main(shlex.split(command)[1:]) == 0
    assert len((tmp_path / "submission.csv").read_text().splitlines()) == 1 + len(test)

    # A model that has hardly been trained says the same of every picture. This one does not.
    model = types.SimpleNamespace(
        predict_on_batch=lambda pictures: np.array(pictures)[:, 0, 0] / 255
    )
    monkeypatch.setattr("keras.saving.load_model", lambda _: model)
    exec(code, {})
    pictures = np.stack([row["img_raw"] for row in shardwright.load("cdiscount-test", decode=True)])
    owners = np.array([row["product_id"] for row in shardwright.records("cdiscount-test")])
    scores = model.predict_on_batch(pictures)
    wanted = [1002 - scores[owners == n].mean(axis=0).argmax() for n in range(40)]
    trained_on = [row["category_id"] for row in shardwright.records("cdiscount", "train")]
    wanted += [max([1002, 1001, 1000], key=trained_on.count)] * 2
    header, *lines = csv.reader((tmp_path / "submission.csv").read_text().splitlines())
    assert header == ["_id", "category_id"]
    assert lines == [[str(n), str(category)] for n, category in enumerate(wanted)]
