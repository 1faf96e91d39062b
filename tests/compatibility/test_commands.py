"""A script that reads the commands' exit codes and ``--json`` keeps working."""

import fcntl
import json
import os
import re
import shutil

import h5py
import pytest

from pipelines.cli import main
from tests.compatibility.released import STORED, differences, recorded

SCRIPT = (
    "sample drawn.bson --products 3",
    "images dumps -o pictures --compression none --split train=60,val=40",
    "images dumps -o pictures",
    "images dumps -o other --shard-size big",
    "images dumps -o locked",
    "table tables -o rows --target kind --max-rejects 1",
    "table tables -o other",
    "table tables -o other --target nonesuch",
    "inspect pictures",
    "inspect rows -n 2",
    "inspect dataset/train-*",
    "verify dataset",
    "verify tables",
    "report dataset -o page.html",
    "diff products/versions/20261227T053537Z products",
    "versions products",
    "pin products",
    "rollback products",
    "rollback products --release",
    "rebuild orders.toml --plan --full",
    "rebuild orders.toml --full",
    "rebuild orders.toml",
    "rebuild orders.toml --input tables/tuesday.csv",
    "weights model.h5 --format safetensors",
)
# Only the type of these is fixed: they depend on the time, the place or a library's version.
_VARYING = {"seconds", "run", "started", "superseded", "versions"}
_VARYING_BY_COMMAND = {"sample": {"bytes"}, "report": {"bytes"}}
_NEW_VERSION = re.compile(r"(?!20261227T0535)\d{8}T\d{6}Z")


def steady(value, varying):
    if isinstance(value, dict):
        return {
            steady(key, varying): type(item).__name__
            if key in varying and not isinstance(item, list)
            else steady(item, varying)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [steady(item, varying) for item in value]
    if isinstance(value, str):
        return _NEW_VERSION.sub("NEW", value.replace(os.getcwd(), "."))
    return value


def run_script(capsys):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    with h5py.File("model.h5", "w") as file:
        file.attrs["layer_names"] = ["dense"]
        file.create_group("dense").attrs["weight_names"] = ["bias"]
        file["dense/bias"] = [0.5, 2]
    os.mkdir("locked")
    fcntl.flock(lock := os.open("locked", os.O_RDONLY), fcntl.LOCK_EX)
    results = {}
    for line in SCRIPT:
        code = main([*line.split(), "--json"])
        printed = json.loads(capsys.readouterr().out or "null")
        varying = _VARYING | _VARYING_BY_COMMAND.get(line.split()[0], set())
        results[line] = {"exit code": code, "printed": steady(printed, varying)}
    os.close(lock)
    return results


@pytest.mark.usefixtures("runner")
def test_exit_codes_and_json(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    expected = recorded("commands")
    # The first release left this empty for a night that a gate had stopped.
    expected["rebuild orders.toml --input tables/tuesday.csv"]["printed"]["records"] = 2
    assert not list(differences(expected, run_script(capsys)))
