"""What the launcher asks of a Flink cluster, through the JobManager's REST API."""

import contextlib
import dataclasses
import http.client
import json
import time
import urllib.error
import urllib.request
from typing import Any, NamedTuple

from pipelines.runners import polling
from shardwright.core.errors import LostJobError, StoreError

ENDED = ("FINISHED", "FAILED", "CANCELED")
SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_TO_ANSWER = 20
# Flink gives a task 180 s to stop, and then ends its TaskManager.
_SECONDS_TO_CANCEL = 200.0
# Values of execution.target on a cluster that starts TaskManagers as jobs need them.
_ON_DEMAND = ("kubernetes-session", "yarn-session")


class Slots(NamedTuple):
    for_job: int
    of_task_manager: int
    reason: str | None = None
    """Where ``for_job`` comes from, unless it is simply what the cluster has."""


@dataclasses.dataclass(frozen=True)
class JobManager:
    url: str

    def ask(self, path: str, method: str = "GET") -> Any:
        request = urllib.request.Request(f"{self.url}/{path}", method=method)
        try:
            with urllib.request.urlopen(request, timeout=_SECONDS_TO_ANSWER) as response:
                return json.load(response)
        except (OSError, ValueError, http.client.HTTPException) as error:
            status = f"HTTP {error.code} " if isinstance(error, urllib.error.HTTPError) else ""
            raise StoreError(f"{status}{getattr(error, 'reason', error)}") from None

    def version(self) -> str:
        return ".".join(self.ask("config")["flink-version"].split(".")[:2])

    def slots(self) -> Slots:
        managers = self.ask("taskmanagers")["taskmanagers"]
        sizes = [manager["slotsNumber"] for manager in managers]
        free = sum(manager["freeSlots"] for manager in managers)
        settings = {}
        with contextlib.suppress(StoreError):  # A proxy may hide this page.
            settings = {each["key"]: each["value"] for each in self.ask("jobmanager/config")}
        if sizes and settings.get("execution.target") not in _ON_DEMAND:
            return Slots(free or sum(sizes), max(sizes))
        size = max(sizes, default=int(settings.get("taskmanager.numberOfTaskSlots", 1)))
        choices = {
            "parallelism.default": int(settings.get("parallelism.default", 1)),
            "taskmanager.numberOfTaskSlots": size,
            "free slots": free,
        }
        source = max(choices, key=choices.__getitem__)
        state = "starts TaskManagers on demand" if sizes else "has no TaskManagers yet"
        chosen = f"the job gets parallelism {choices[source]}, from its {source}"
        return Slots(choices[source], size, f"The cluster {state}, so {chosen}.")

    def find(self, name: str) -> "Job | None":
        jobs = self.ask("jobs/overview")["jobs"]
        return next((Job(self, job["jid"]) for job in jobs if job["name"] == name), None)


@dataclasses.dataclass(frozen=True)
class Job:
    """A method that asks the cluster raises nothing but `LostJobError`."""

    manager: JobManager
    id: str

    @property
    def page(self) -> str:
        return f"{self.manager.url}/#/job/running/{self.id}/overview"

    def state(self) -> str:
        return polling.patiently(self._state, f"the Flink job at {self.page}")

    def latest_failure(self) -> tuple[int, str] | None:
        """The time and the stack traces of what last made the job restart, if Flink tells."""
        with contextlib.suppress(Exception):
            entry = self._ask("/exceptions?maxExceptions=1")["exceptionHistory"]["entries"][0]
            entries = [*entry.get("concurrentExceptions", ()), entry]
            return entry["timestamp"], "\n".join(each["stacktrace"] for each in entries)
        return None

    def cause(self) -> str:
        """The stack trace of a job that has failed."""
        with contextlib.suppress(Exception):
            result = self._ask("/execution-result")["job-execution-result"]
            return str(result["failure-cause"]["stack-trace"])
        return f"{self.page} has the cause"

    def cancel(self) -> None:
        """Returns once the job has ended."""
        deadline, state = time.monotonic() + _SECONDS_TO_CANCEL, None
        while True:
            if state != "CANCELLING":
                with contextlib.suppress(StoreError):  # Flink refuses if the job has ended.
                    self._ask("?mode=cancel", "PATCH")
            try:
                if (state := self._state()) in ENDED:
                    return
                cause = f"it is {state}"
            except Exception as error:
                cause = str(error)
            if time.monotonic() >= deadline:
                raise LostJobError(
                    f"the Flink job at {self.page} is not known to have stopped ({cause}), so its "
                    "files are kept. Cancel it there before you build again."
                )
            time.sleep(SECONDS_BETWEEN_LOOKS)

    def _state(self) -> str:
        return str(self._ask("/status")["status"])

    def _ask(self, path: str, method: str = "GET") -> Any:
        return self.manager.ask(f"jobs/{self.id}{path}", method)
