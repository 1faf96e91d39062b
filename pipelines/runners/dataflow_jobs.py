"""Follows and cancels one job, through the Dataflow API.

Beam's own `wait_until_finish` gives up at the first refused request, and its `cancel` returns while
the job is still running.
"""

import contextlib
import time
from collections.abc import Iterable
from typing import Any

from pipelines.runners import polling
from pipelines.runners.base import Reported
from shardwright.core.errors import StoreError

_SECONDS_BETWEEN_LOOKS = 5.0
_SECONDS_TO_ANSWER = 60.0
# A job's last error message may come some 30 seconds after its failure.
_LOOKS_FOR_A_CAUSE = 10
_ENDED = ("DONE", "FAILED", "CANCELLED", "UPDATED", "DRAINED")


class Job:
    def __init__(self, beams_client: Any, project: str, region: str, id: str) -> None:
        # Beam's public methods have no timeout, and retry some errors for minutes.
        self._jobs, self._messages = beams_client._jobs_client, beams_client._messages_client
        self._request = {"project_id": project, "location": region, "job_id": id}
        self._name = f"the Dataflow job at {console(project, region, id)}"

    def wait(self) -> str:
        """Gives the state in which the job has ended, such as DONE, or raises `LostJobError`."""
        while (state := polling.patiently(self._state, self._name)) not in _ENDED:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return state

    def cancel(self) -> None:
        """Returns once the job has ended, or raises `LostJobError`."""

        def stop() -> None:
            if not self._is_ending():
                job = {"requested_state": "JOB_STATE_CANCELLED"}
                self._jobs.update_job({**self._request, "job": job}, timeout=_SECONDS_TO_ANSWER)
            if self._state() not in _ENDED:
                raise StoreError("it was told to stop, and has not yet")

        polling.patiently(stop, self._name, has_said=True)

    def cause(self, reported: Reported) -> str | None:
        """The most telling of a failed job's error messages, unless a worker has ``reported``."""
        for _ in range(_LOOKS_FOR_A_CAUSE):
            with contextlib.suppress(Exception):  # The job has ended, with or without a cause.
                if reported():
                    return None
            with contextlib.suppress(Exception):
                if message := _most_telling(self._errors()):
                    return message
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return None

    def _is_ending(self) -> bool:
        """False if that is not known. A quota for reads may be used up, and leave the others."""
        with contextlib.suppress(Exception):
            return self._state() in (*_ENDED, "CANCELLING")
        return False

    def _state(self) -> str:
        state = self._jobs.get_job(self._request, timeout=_SECONDS_TO_ANSWER).current_state
        # A state that is newer than the client comes as a number.
        return str(getattr(state, "name", state)).removeprefix("JOB_STATE_")

    def _errors(self) -> Iterable[str]:
        request = {**self._request, "minimum_importance": "JOB_MESSAGE_ERROR"}
        found = self._messages.list_job_messages(request, timeout=_SECONDS_TO_ANSWER)
        return (message.message_text for message in found)


def console(project: str, region: str, id: str = "") -> str:
    """The address of a job's page or, without an id, of the list of jobs."""
    job = f"/{region}/{id}" if id else ""
    return f"https://console.cloud.google.com/dataflow/jobs{job}?project={project}"


def _most_telling(messages: Iterable[str]) -> str | None:
    """The latest traceback, or else the latest that says more than that the retries ran out."""

    def rank(numbered: tuple[int, str]) -> tuple[bool, bool, int]:
        number, text = numbered
        return "work item" not in text, "Traceback" in text, number

    return max(enumerate(messages), key=rank, default=(0, None))[1]
