"""The pictures and other small files that a run has read, with what tells if they have changed.

Workers note them as they open them. For the launcher to look at a million files first would delay
every build, and few builds are resumed.
"""

import contextlib
import dataclasses
import functools
import math
import posixpath
import uuid
from collections.abc import Iterable
from typing import IO

from shardwright.dataset import stored_work
from shardwright.dataset.runs import Run
from shardwright.storage import Storage
from shardwright.storage.folders import FileInfo, is_remote

# What is noted in place of a revision. An object's would cost a request, and its time does as well.
_MISSING, _IN_BUCKET = "missing", ""
_FOLDERS_HELD = 64


@dataclasses.dataclass
class OpenedFiles:
    run: Run
    _revisions: dict[str, str] = dataclasses.field(default_factory=dict)

    def open(self, path: str, listed: FileInfo | None = None) -> IO[bytes]:
        storage = self.run.storage
        # The plan has the revision, and a run resumes only with the same plan.
        if path.startswith(self._scratch) or (listed and listed.revision):
            return storage.open(path, listed)
        self._revisions[path] = _MISSING
        revision = _IN_BUCKET if is_remote(path) else storage.revision(path)
        stream = storage.open(path, listed)
        self._revisions[path] = revision
        return stream

    def store(self) -> None:
        """Must come before any work that rests on these files is stored."""
        if self._revisions:
            name = stored_work.OPENED + uuid.uuid4().hex
            stored_work.write(self.run.staging, name, self._revisions)
            self._revisions = {}

    @functools.cached_property
    def _scratch(self) -> str:
        return self.run.scratch.location


def are_unchanged(lists: Iterable[dict[str, str] | None], since: float, storage: Storage) -> bool:
    """``lists`` were stored by a run that began at the time ``since``. None is a damaged one."""

    @functools.lru_cache(_FOLDERS_HELD)
    def times_in(folder: str) -> dict[str, float]:
        return {file.path: file.modified for file in storage.find(f"{folder}/", lambda *_: True)}

    def revision(path: str) -> str | None:
        if is_remote(path):
            if (modified := times_in(posixpath.dirname(path)).get(path)) is not None:
                return _IN_BUCKET if modified < math.floor(since) else None
            return _MISSING
        with contextlib.suppress(OSError):
            return storage.revision(path)
        return _MISSING

    return all(own and all(revision(path) == own[path] for path in sorted(own)) for own in lists)
