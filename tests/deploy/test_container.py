"""No Docker engine is assumed, so the Dockerfile's steps are replayed in a clean environment."""

import json
import os
import shutil
import venv

import apache_beam as beam
import pytest

from tests.deploy.test_packaging import call
from tests.helpers import ROOT


def instructions(kind):
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    return [line.removeprefix(kind).strip() for line in lines if line.startswith(f"{kind} ")]


def copies():
    return [copy.split() for copy in instructions("COPY") if not copy.startswith("--from")]


def test_the_image_keeps_beams_contract_and_gets_what_it_copies():
    assert json.loads(*instructions("ENTRYPOINT")) == ["/opt/apache/beam/boot"]
    assert "RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1" in instructions("ENV"), "for any user but root"
    allowed = (ROOT / ".dockerignore").read_text().split()
    assert all(f"!{source}" in allowed for *sources, _ in copies() for source in sources)


@pytest.mark.install
def test_the_install_steps_give_a_working_command_line(tmp_path, dump):
    workdir, binaries = tmp_path / "workdir", tmp_path / "python" / "bin"
    workdir.mkdir()
    venv.create(binaries.parent, with_pip=True)
    for *sources, target in copies():
        for source in sources:
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, workdir / target)
    path = f"{binaries}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "BEAM_VERSION": beam.__version__}
    for step in instructions("RUN"):
        call("sh", "-c", step, cwd=workdir, env=environment)
    shutil.rmtree(workdir)

    built = call(binaries / "shardwright", "images", dump, "-o", "out", "--json", cwd=tmp_path)
    assert json.loads(built)["records"] == 60
    worker = "import apache_beam.runners.worker.sdk_worker_main, boto3, transforms"
    call(binaries / "python", "-c", worker, cwd=tmp_path)
