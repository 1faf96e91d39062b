"""Shows how far a cluster's job has got, from the notes that its workers stage."""

import contextlib
import threading
import time
from collections.abc import Iterator

from pipelines import terminal
from pipelines.terminal import Progress
from shardwright.dataset import staged_progress
from shardwright.storage.folders import Folder

_SECONDS_TO_END = 1.0


class JobProgress:
    """It looks from a thread of its own, so that a slow store delays no news of the job."""

    def __init__(self, staging: Folder | None = None, total: int = 0) -> None:
        """Make it before the job starts: an earlier job of the run may have left notes."""
        self._staging, self._total = staging if total else None, total
        self._counts: dict[str, int] = {}
        self._look()
        self._before = sum(self._counts.values())
        self._bar: Progress | None = None
        self._lock, self._ended = threading.Lock(), threading.Event()

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        thread = threading.Thread(target=self._watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            with self._lock:
                self._close_bar()
            thread.join(_SECONDS_TO_END)

    def start_again(self, line: str) -> None:
        """Says ``line``, and counts from zero, for a job that reads all its input again."""
        self._look()
        with self._lock, contextlib.suppress(OSError):
            self._close_bar()
            self._before = sum(self._counts.values())
            terminal.say(line)

    def _watch(self) -> None:
        started = time.monotonic()
        while not self._ended.wait(staged_progress.pause_after(time.monotonic() - started)):
            self._look()
            with self._lock, contextlib.suppress(OSError):
                done = sum(self._counts.values()) - self._before
                # The bar starts with the work, so that waiting for workers lowers no rate.
                if done > 0 and not self._ended.is_set():
                    self._bar = self._bar or Progress(self._total, already=done)
                    self._bar.show(done)

    def _look(self) -> None:
        if self._staging:
            with contextlib.suppress(Exception):  # The next look may do better.
                # A listing misses a note that is being renamed, and all after the commit.
                self._counts = self._counts | staged_progress.counts(self._staging)

    def _close_bar(self) -> None:
        if self._bar:
            self._bar.close()
        self._bar = None
