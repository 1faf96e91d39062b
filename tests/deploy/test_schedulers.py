"""Each scheduler's files. ``make deploy-test`` checks them with that scheduler's own tool."""

import json
import os
import re
import venv

import pytest
import yaml

from shardwright.core.errors import LockedError
from shardwright.nightly import locks
from tests.deploy.test_packaging import call
from tests.helpers import COMMAND, ROOT
from tests.nightly.test_rebuild import IMAGES, pointer, put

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


def test_a_retry_outlasts_the_lock_of_a_killed_run():
    job = yaml.safe_load((DEPLOY / "kubernetes/cronjob.yaml").read_text())["spec"]["jobTemplate"]
    rules = job["spec"]["podFailurePolicy"]["rules"]
    actions = {code: rule["action"] for rule in rules for code in rule["onExitCodes"]["values"]}
    assert actions == {2: "FailJob", 3: "FailJob", LockedError.exit_code: "Ignore"}
    assert job["spec"]["activeDeadlineSeconds"] > locks.SECONDS_TO_AWAIT
    for name, minutes in [
        ("systemd/shardwright@.service", r"\nRestart=on-failure\nRestartSec=(\d+)min"),
        ("airflow/rebuild_products.py", r"retry_delay=datetime.timedelta\(minutes=(\d+)"),
    ]:
        assert (
            60 * int(re.search(minutes, (DEPLOY / name).read_text())[1]) > locks.SECONDS_TO_EXPIRE
        )


@pytest.mark.install
def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/shardwright/bin/shardwright", COMMAND)
        (tmp_path / unit.name.replace("@", "@products")).write_text(text)
    assert call("systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.iterdir()) == ""


@pytest.mark.install
def test_the_cron_job_fits_the_schema_of_kubernetes(tmp_path):
    binaries = environment_with("kubernetes-validate", tmp_path / "python")
    said = call(binaries / "kubernetes-validate", "--strict", DEPLOY / "kubernetes/cronjob.yaml")
    assert "passed for resource cronjob/rebuild-products" in said


@pytest.mark.install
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
