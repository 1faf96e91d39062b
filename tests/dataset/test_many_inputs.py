"""Nothing that is per input file is in the graph, or is parsed to open a dataset."""

import json

import pytest

import shardwright
from pipelines import images, table
from pipelines.cli import main
from shardwright import ShardwrightError
from shardwright.dataset import manifest
from shardwright.loading.datasets import open_dataset
from tests.helpers import InProcessRunner, local_pipeline, product, write_dump


def write_files(folder, count):
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:05}.bson").write_bytes(b"\x05\0\0\0\0")
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    parent = tmp_path_factory.mktemp("many")
    return [write_files(parent / name, count) for name, count in (("few", 20), ("all", 20_000))]


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "dedupe": True}])
@pytest.mark.parametrize(
    ("command", "settings"), [(images, images.ImagesSettings), (table, table.TableSettings)]
)
def test_the_graph_does_not_grow_with_the_files(tmp_path, folders, command, settings, options):
    sizes = []
    for folder in folders:
        pipeline = local_pipeline()
        _ = pipeline | command.pipeline(settings(inputs=folder, output=tmp_path, **options))
        sizes.append(pipeline.to_runner_api().ByteSize())
    assert sizes[1] <= 1.02 * sizes[0]


def test_nor_does_that_of_a_night(folders, rebuild, monkeypatch):
    sizes = []

    def measure(self, pipeline, *others):
        sizes.append(pipeline.to_runner_api().ByteSize())

    monkeypatch.setattr(InProcessRunner, "run", measure)
    for folder in folders:
        rebuild('pipeline = "images"', f'inputs = "{folder}"', 'output = "root"')
    assert sizes[1] <= 1.02 * sizes[0]


@pytest.fixture
def dumps(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_INPUTS_LISTED", 5)
    return [write_dump(tmp_path / "in" / f"{n}.bson", [product(n)]) for n in range(6)]


def test_past_the_limit_the_inputs_are_in_a_side_file(tmp_path, dumps, build):
    few, out = build(*dumps[:5], output=tmp_path / "few"), tmp_path / "out"
    assert few.format_version == 1 and "side_files" not in json.loads(few.to_bytes())
    dataset = build(*dumps, workers=2)
    stored = json.loads((out / "manifest.json").read_text())
    assert stored["format_version"] == 2 and "0.bson" not in json.dumps(stored)
    assert [file.path for file in dataset.inputs] == list(map(str, dumps))
    assert [part.path for unit in dataset.units for part in unit.inputs] == list(map(str, dumps))
    assert dataset.model_dump()["inputs"][:5] == few.model_dump()["inputs"]
    for command in "verify {0}", "diff {1}/few {0}", "report {0} -o {1}/page.html":
        assert main(command.format(out, tmp_path).split()) == 0

    (out / "inputs.jsonl").write_text("damaged")
    assert len(list(shardwright.records(out))) == len(open_dataset(out).manifest.inputs) == 6
    with pytest.raises(ShardwrightError, match=r"inputs\.jsonl does not match"):
        open_dataset(out).manifest.inputs[0]
    assert main(["verify", str(out)]) == 1
    assert build(dumps[0], overwrite=True).files == {path.name for path in out.iterdir()}


def test_a_users_file_is_not_replaced_by_a_side_file(tmp_path, dumps, build):
    mine = write_dump(tmp_path / "out" / "inputs.jsonl", [b"mine"])
    with pytest.raises(ShardwrightError, match=r"inputs\.jsonl, which .* is not ours"):
        build(*dumps, overwrite=True)
    assert [path.read_bytes() for path in mine.parent.iterdir()] == [b"mine"]


def test_a_night_reuses_a_version_with_side_files(tmp_path, dumps, rebuild):
    lines = 'pipeline = "images"', 'inputs = "in"', 'output = "root"'
    rebuild(*lines)
    assert rebuild(*lines).status == "unchanged"
    write_dump(tmp_path / "in" / "9.bson", [product(9)])
    outcome = rebuild(*lines)
    assert (outcome.reused, outcome.records) == (6, 7), outcome.error
    assert len(open_dataset(tmp_path / "root").manifest.inputs) == 7
