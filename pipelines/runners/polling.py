"""Asks a cluster about a job, through the short outages that any service has."""

import time
from collections.abc import Callable
from typing import TypeVar

from pipelines import terminal
from shardwright.core.errors import LostJobError
from shardwright.core.wording import first_line

# Longer than a JobManager takes to fail over, and than a quota of requests a minute lasts.
SECONDS_OF_PATIENCE = 600.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
# A shorter outage is not worth a word.
_SECONDS_OF_SILENCE = 10.0
_Answer = TypeVar("_Answer")


def patiently(ask: Callable[[], _Answer], job: str, has_said: bool = False) -> _Answer:
    """Repeats ``ask`` with backoff until it does not raise, or raises `LostJobError`.

    ``job`` says where the user can look, as in "the Flink job at http://...". If the caller
    ``has_said`` what it is waiting for, no notice is added.
    """
    deadline, pause = time.monotonic() + SECONDS_OF_PATIENCE, _FIRST_PAUSE
    while True:
        try:
            return ask()
        except Exception as error:
            cause = first_line(str(error)) or type(error).__name__
            if (left := deadline - time.monotonic()) <= 0:
                raise LostJobError(
                    f"there is no news of {job} ({cause}). It may still be running and publish, "
                    "so its files are kept. Look at it there before you build again."
                ) from error
        if not has_said and SECONDS_OF_PATIENCE - left >= _SECONDS_OF_SILENCE:
            has_said = True
            terminal.say(f"No news of {job} ({cause}). Trying for {left / 60:.0f} minutes.")
        time.sleep(min(pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE)
