"""Each scheduler's files, checked by that scheduler's own tool. Run by ``make deploy-test``."""

import json
import os
import venv

import pytest

from tests.deploy.test_packaging import call
from tests.helpers import COMMAND, ROOT
from tests.nightly.test_rebuild import IMAGES, pointer, put

pytestmark = pytest.mark.install

DEPLOY = ROOT / "deploy"
RUN_THE_TASK = """
import json
from rebuild_products import rebuild_products
[task] = rebuild_products().tasks
try:
    print(json.dumps(task.python_callable()))
except Exception as error:
    print(json.dumps(type(error).__name__))
"""


def environment_with(requirement, folder):
    venv.create(folder, with_pip=True)
    call(folder / "bin" / "pip", "install", "--no-compile", requirement)
    return folder / "bin"


def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/shardwright/bin/shardwright", COMMAND)
        (tmp_path / unit.name.replace("@", "@products")).write_text(text)
    assert call("systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.iterdir()) == ""


def test_the_cron_job_fits_the_schema_of_kubernetes(tmp_path):
    binaries = environment_with("kubernetes-validate", tmp_path / "python")
    said = call(binaries / "kubernetes-validate", "--strict", DEPLOY / "kubernetes/cronjob.yaml")
    assert "passed for resource cronjob/rebuild-products" in said


def test_airflow_imports_the_dag_and_its_task_rebuilds(tmp_path):
    python = environment_with("apache-airflow>=3.2,<4", tmp_path / "python") / "python"
    recipe = tmp_path / "recipe.toml"
    recipe.write_text("\n".join(IMAGES))
    settings = {"AIRFLOW_HOME": tmp_path, "SHARDWRIGHT": COMMAND, "SHARDWRIGHT_RECIPE": recipe}

    def night(products):
        put(tmp_path, "a", range(products))
        options = {"cwd": DEPLOY / "airflow", "env": {**os.environ, **settings}}
        return json.loads(call(python, "-c", RUN_THE_TASK, **options).splitlines()[-1])

    assert night(9)["current"] == pointer(tmp_path).current
    assert night(3) == "AirflowFailException"
