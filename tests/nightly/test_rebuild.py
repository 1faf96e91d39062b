"""Nights of ``shardwright rebuild``, each judged by what TensorFlow reads afterwards."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st

import shardwright
from pipelines import cli as command_line
from shardwright.dataset import manifest, versions
from shardwright.steps.pictures.extract import ExtractPictures
from shardwright.storage.disk import LocalFolder
from shardwright.tools import verification
from tests.helpers import cli, listed, parse, product, raw_records, rows, write_dump
from tests.nightly.damage import kept_beside_versions
from tests.pipelines.test_images import expected_rows

IMAGES = 'pipeline = "images"', 'inputs = ["dumps/*.bson"]', 'output = "root"'
TABLE = 'pipeline = "table"', 'inputs = ["*.csv"]', 'output = "root"', 'target = "y"'
NO_GATES = "[gates]", "max_shrink = false", "max_growth = false", "max_class_drift = false"


def put(tmp_path, name, numbers, **fields):
    return write_dump(tmp_path / "dumps" / f"{name}.bson", [product(n, **fields) for n in numbers])


def pointer(tmp_path):
    return versions.read(LocalFolder(str(tmp_path / "root")))


def current(tmp_path):
    return tmp_path / "root" / "versions" / pointer(tmp_path).current


def described(folder):
    return manifest.read(LocalFolder(str(folder)))


def in_dumps(tmp_path):
    return [row for path in sorted(tmp_path.glob("dumps/*.bson")) for row in expected_rows(path)]


def assert_holds(tmp_path, expected):
    root = tmp_path / "root"
    assert not verification.verify(str(root)).problems
    assert rows(current(tmp_path)) == expected == list(shardwright.records(root))
    assert sorted(os.listdir(root / "versions")) == [v.name for v in pointer(tmp_path).versions]
    assert set(os.listdir(root / ".shardwright")) == kept_beside_versions(root)


def run(capsys, *arguments):
    code = command_line.main(list(map(str, arguments)))
    return code, "".join(capsys.readouterr())


def test_a_week_of_nights(tmp_path, rebuild):
    def night(status, *converted, **orders):
        outcome = rebuild(*IMAGES, "[gates]", 'max_shrink = "40%"', workers=6, **orders)
        assert outcome.status == status, outcome.error
        assert [Path(path).stem for path in outcome.converted] == list(converted)
        kept = json.loads((tmp_path / "root" / "runs" / f"{outcome.run}.json").read_text())
        assert (kept["status"], kept["exit_code"]) == (status, outcome.exit_code)
        return outcome

    for name, first in zip("abc", (0, 10, 20), strict=True):
        put(tmp_path, name, range(first, first + 10))
    night("published", "a", "b", "c")
    assert_holds(tmp_path, in_dumps(tmp_path))
    first, training = current(tmp_path), shardwright.records(tmp_path / "root")

    put(tmp_path, "a", range(10))
    night("unchanged")
    assert current(tmp_path) == first

    put(tmp_path, "d", range(30, 40))
    assert night("published", "d").reason == "1 file new (d.bson)"
    assert_holds(tmp_path, in_dumps(tmp_path))
    assert next(first.glob("train-00000*")).samefile(next(current(tmp_path).glob("train-00000*")))

    before = (changed := tmp_path / "dumps" / "b.bson").stat()
    write_dump(changed, [product(n) for n in reversed(range(10, 20))])
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changed.stat().st_size == before.st_size
    night("published", "b")
    assert_holds(tmp_path, in_dumps(tmp_path))

    (tmp_path / "dumps" / "a.bson").unlink()
    night("published")
    assert_holds(tmp_path, yesterday := in_dumps(tmp_path))

    changed.write_bytes(changed.read_bytes()[:-7])
    failed = night("failed", "b")
    assert failed.exit_code == 1 and "b.bson: offset" in failed.error
    assert_holds(tmp_path, yesterday)

    for name, start in zip("bcd", (10, 20, 30), strict=True):
        put(tmp_path, name, range(start, start + 5))
    gated = night("gated", "b", "c", "d")
    assert gated.exit_code == 3 and "fell by 50.0%, from 30 to 15" in gated.error
    assert_holds(tmp_path, yesterday)

    assert "published by force" in night("published", "b", "c", "d", force=True).warnings[0]
    assert_holds(tmp_path, in_dumps(tmp_path))
    assert [row["product_id"] for row in training] == list(range(30))
    assert len(shardwright.load(tmp_path / "root", version=first.name)) == 30


def variant(number):
    """Some files are cut into spans, some share a chunk, one is empty and some have a reject."""
    documents = [product(number * 100 + n, category_id=number + n % 2) for n in range(number**2)]
    return [*documents, product(99, [b"no picture"])] if number % 2 else documents


@hypothesis.settings(max_examples=5, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(
    st.lists(
        st.dictionaries(st.sampled_from("abcde"), st.none() | st.integers(0, 5), min_size=1),
        min_size=3,
        max_size=3,
    ),
    st.randoms(use_true_random=False),
)
def test_reuse_gives_the_build_from_scratch(tmp_path, rebuild, build, nights, random):
    for folder in "dumps", "root":
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
    write_dump(tmp_path / "dumps" / "cc.bson", variant(2))
    options = 'split = "a=50,b=50"', 'max_rejects = "100%"'
    for changes in nights:
        for name, number in changes.items():
            (path := tmp_path / "dumps" / f"{name}.bson").unlink(missing_ok=True)
            if number is not None:
                write_dump(path, variant(number))
        outcome = rebuild(*IMAGES, *options, *NO_GATES, workers=random.randint(1, 6))
        assert outcome.exit_code == 0, outcome.error
        fresh = build(tmp_path / "dumps", split="a=50,b=50", max_rejects="100%", overwrite=True)
        reused = described(current(tmp_path))
        for field in "fingerprint", "features", "statistics", "lists":
            assert repr(getattr(reused, field)) == repr(getattr(fresh, field))  # 1.0 is not 1.
        for split, counts in fresh.classes.counts.items():
            own = reused.classes.counts[split]
            assert [own[reused.classes.index(label)] for label in fresh.classes.values] == counts
            assert sum(own) == sum(counts)
        assert raw_records(current(tmp_path)) == raw_records(tmp_path / "out")
        assert listed(current(tmp_path) / "rejects.jsonl") == listed(tmp_path / "out/rejects.jsonl")


@pytest.mark.parametrize("option", ["shuffle = true", "dedupe = true", "limit = 50"])
def test_where_reuse_cannot_be_right_all_is_converted(tmp_path, rebuild, option):
    put(tmp_path, "a", range(9))
    rebuild(*IMAGES)
    name = option.split()[0]
    assert rebuild(*IMAGES, option).reason == f"{name} changed"
    assert rebuild(*IMAGES, option).status == "unchanged"
    put(tmp_path, "b", range(9, 12))
    outcome = rebuild(*IMAGES, option)
    assert (len(outcome.converted), outcome.records) == (2, 12)
    assert f"under {name} every shard depends on all files" in outcome.reason


def stored_ranges(folder):
    """As the manifest spells them."""
    features = json.loads((folder / "manifest.json").read_text(), parse_float=str)["features"]
    return {name: feature["range"] for name, feature in features.items()}


def test_a_version_that_reuses_shards_keeps_exact_ranges_and_loads(tmp_path, rebuild):
    large = 2**62 + 1
    put(tmp_path, "a", range(large, large + 9))
    rebuild(*IMAGES)
    for night, name in enumerate("bc", 1):
        put(tmp_path, name, [large + 8 + night])
        assert rebuild(*IMAGES, workers=1).reused == night
        ranges = stored_ranges(current(tmp_path))
        assert (ranges["product_id"], ranges["width"]) == ([large, large + 8 + night], [24, 24])
        pictures, _ = next(iter(shardwright.load(tmp_path / "root", supervised=True, batch_size=8)))
        assert pictures.shape == (8, 16, 24, 3)


def test_a_range_that_was_stored_rounded_is_not_reused(tmp_path, rebuild):
    large = 2**62 + 1
    put(tmp_path, "a", [large])
    rebuild(*IMAGES)
    notes = current(tmp_path) / "reuse.jsonl"
    notes.write_text(notes.read_text().replace(str(large), str(float(large))))
    assert rebuild(*IMAGES).reason == "the last version has no usable reuse.jsonl"
    assert stored_ranges(current(tmp_path))["product_id"] == [large, large]


def test_a_damaged_version_is_mended(tmp_path, rebuild):
    put(tmp_path, "a", range(9))
    rebuild(*IMAGES)
    next(current(tmp_path).glob("train-*")).unlink()
    assert rebuild(*IMAGES).reason == "the last version is damaged"
    assert_holds(tmp_path, in_dumps(tmp_path))


def test_a_night_without_changes_imports_no_beam(tmp_path, rebuild):
    put(tmp_path, "a", range(3))
    rebuild(*IMAGES)
    script = "import sys, pipelines.cli as c; c.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "rebuild", tmp_path / "recipe.toml"]
    said = subprocess.check_output(command, text=True)
    assert said.startswith("Nothing has changed.") and "apache_beam" not in said.split()


def test_the_commands_look_after_the_versions(tmp_path, rebuild, capsys):
    root, recipe = tmp_path / "root", tmp_path / "recipe.toml"
    put(tmp_path, "a", range(9))
    recipe.write_text("\n".join([*IMAGES, *NO_GATES]))
    assert run(capsys, "rebuild", recipe, "--plan")[1].startswith("Would convert 1 of 1 file: ")
    assert not root.exists()
    first = json.loads(cli("rebuild", recipe, "--json", cwd="/").stdout)["version"]
    put(tmp_path, "b", [20], category_id=7)
    second = rebuild(*IMAGES, *NO_GATES).version

    said = run(capsys, "diff", root / "versions" / first, root)[1]
    assert "~ in all: 9 -> 10 (+1)" in said and "+ 7: 1" in said and "b.bson" in said
    assert f"{first}  9 records" in run(capsys, "rollback", root)[1]
    (tmp_path / "dumps" / "b.bson").unlink()
    put(tmp_path, "c", [21], category_id=5)
    assert rebuild(*IMAGES, *NO_GATES).status == "held"
    assert "9 records" in run(capsys, "inspect", root)[1]
    assert run(capsys, "rollback", root, "--release")[0] == 0
    assert shardwright.classes(root).values == [1000, 1001, 1002, 7, 5]

    assert run(capsys, "pin", root, second)[0] == 0
    assert not rebuild(*IMAGES, "keep = 1").removed
    assert not rebuild(*IMAGES, "keep = 3", "keep_days = 0").removed
    assert rebuild(*IMAGES, "keep = 1", "keep_days = 0").removed == [first]
    assert [line.split()[-1] for line in run(capsys, "versions", root)[1].splitlines()] == [
        "pinned",
        "current",
    ]
    assert_holds(tmp_path, in_dumps(tmp_path))
    assert run(capsys, "rollback", root, first)[0] == 1


def test_a_table_keeps_its_schema(tmp_path, rebuild):
    (tmp_path / "a.csv").write_text("x,y\n" + "1,m\n2,n\n" * 100)
    rebuild(*TABLE)
    (tmp_path / "b.csv").write_text("y,x,z\na,3,0\nm,3.5,0\n")
    outcome = rebuild(*TABLE)
    assert (outcome.status, outcome.reused, outcome.records) == ("published", 1, 201)
    assert outcome.warnings == ["column z is not in the schema, and was left out."]
    assert listed(current(tmp_path) / "rejects.jsonl")[0]["column"] == "x"
    assert parse(raw_records(current(tmp_path), "")[-1]) == {"x": [3], "y": [b"a"]}
    assert shardwright.classes(tmp_path / "root").values == ["m", "n", "a"]
    assert rebuild(*TABLE).status == "unchanged"
    assert "x was int64 and is float" in rebuild(*TABLE, new_schema=True).error
    assert rebuild(*TABLE, new_schema=True, force=True).records == 202
    assert list(described(current(tmp_path)).features) == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("documents", "lines", "message"),
    [
        ([product(n) for n in range(19)], [], "grew by 111.1%, from 9 to 19 (max_growth 100%)"),
        ([product(n, category_id=1000) for n in range(9)], [], "1000 from 33.3% to 100.0%"),
        ([product(n, category_id=None) for n in range(9)], [], "no record has category_id"),
        (
            [*map(product, range(9)), product(9, [b"?"])],
            [],
            "1 of 10 were rejected, which is 10",
        ),
        ([*map(product, range(9))], ['split = "a=50,b=50"'], "split changed from None to"),
    ],
)
def test_a_gate_keeps_yesterdays_version(tmp_path, rebuild, documents, lines, message):
    dump = put(tmp_path, "a", range(9))
    first, yesterday = rebuild(*IMAGES).version, in_dumps(tmp_path)
    write_dump(dump, documents)
    outcome = rebuild(*IMAGES, *lines)
    assert outcome.exit_code == 3
    assert message in outcome.error and f"{first} stays" in outcome.error
    assert_holds(tmp_path, yesterday)


def test_a_dump_that_stopped_coming_is_noticed(tmp_path, rebuild):
    dump, lines = put(tmp_path, "a", range(3)), [*IMAGES, "[gates]", 'max_age = "36h"']
    assert rebuild(*lines).status == "published"
    os.utime(dump, (0, time.time() - 48 * 3600))
    outcome = rebuild(*lines)
    assert outcome.exit_code == 3 and "48.0 hours old" in outcome.error


def test_an_input_that_changes_while_it_is_read_fails_the_run(tmp_path, rebuild, monkeypatch):
    dump, convert = put(tmp_path, "a", range(3)), ExtractPictures.__call__

    def meddling(*arguments):
        with dump.open("r+b") as file:
            file.write(dump.read_bytes())
        return convert(*arguments)

    monkeypatch.setattr(ExtractPictures, "__call__", meddling)
    assert "a.bson changed while it was being read" in rebuild(*IMAGES, force=True).error
    assert not pointer(tmp_path).versions


def test_the_newest_ready_folder_is_taken(tmp_path, rebuild):
    lines = 'pipeline = "images"', 'output = "root"', 'newest_folder = "dumps/*"', *NO_GATES
    for day, count in ("09", 3), ("10", 4), ("11", 5):
        put(tmp_path, f"2026-12-{day}/products", range(count))
    assert "holds _SUCCESS" in rebuild(*lines).error
    for day in "09", "10":
        (tmp_path / "dumps" / f"2026-12-{day}" / "_SUCCESS").touch()
    assert rebuild(*lines).records == 4
    assert rebuild(*lines, inputs=[str(tmp_path / "dumps" / "2026-12-09")]).records == 3


def test_nights_in_a_bucket(bucket, tmp_path, rebuild):
    root = f"{bucket.url}/root"
    lines = IMAGES[0], f'inputs = "{bucket.url}/dumps"', f'output = "{root}"', "keep_days = 0"
    bucket.put("dumps/a.bson", put(tmp_path, "a", range(9)).read_bytes())
    first = rebuild(*lines, workers=1)
    assert rebuild(*lines).status == "unchanged", first.error
    bucket.put("dumps/b.bson", put(tmp_path, "b", range(9, 12)).read_bytes())
    outcome = rebuild(*lines, "keep = 1")
    assert (outcome.reused, outcome.removed) == (1, [first.version]), outcome.error
    assert not verification.verify(root).problems
    assert list(shardwright.records(root)) == in_dumps(tmp_path)
    assert not [name for name in bucket.names() if f"versions/{first.version}" in name]
