"""A DAG for Airflow 3.2 or later that rebuilds one recipe every night. See docs/nightly.md."""

import datetime
import json
import os
import subprocess
from typing import Any

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

# Shardwright has an environment of its own, since Beam and Airflow pin different libraries.
COMMAND = os.environ.get("SHARDWRIGHT", "/opt/shardwright/bin/shardwright")
RECIPE = os.environ.get("SHARDWRIGHT_RECIPE", "/etc/shardwright/products.toml")
# A retry mends neither a wrong recipe nor a failed gate.
FINAL_EXIT_CODES = (2, 3)


# The delay is longer than the 300 s that a killed run's lock in a bucket may last.
@task(retries=2, retry_delay=datetime.timedelta(minutes=10))
def rebuild() -> Any:
    """Gives the run's outcome, from which later tasks can take the ``current`` version."""
    command = [COMMAND, "rebuild", RECIPE, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            outcome, _ = process.communicate()
        finally:
            # At a timeout, subprocess.run would kill it, and so leave a cluster's job running.
            process.terminate()
    if process.returncode in FINAL_EXIT_CODES:
        raise AirflowFailException(f"shardwright exited with {process.returncode}")
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return json.loads(outcome)


@dag(schedule="0 3 * * *", catchup=False, max_active_runs=1)
def rebuild_products() -> None:
    rebuild()


rebuild_products()
