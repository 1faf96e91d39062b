"""Files that one worker writes to the scratch folder, and in which all look things up.

They are mapped into memory, so the workers of a machine share one copy, which the system may drop.
"""

import shutil
import tempfile
import threading

import pyarrow as pa

from shardwright.storage.folders import Folder, is_remote

# As many as a build reads at once: a list, a side table with its keys, and the stratified splits.
_DOWNLOADS_KEPT = 5
_DOWNLOADING = threading.Lock()
_downloads: dict[str, pa.Buffer] = {}


def read(folder: Folder, name: str) -> pa.Buffer:
    """From a bucket, a process downloads the file once. So it must never change."""
    if not is_remote(path := folder.path(name)):
        return read_once(folder, name)
    with _DOWNLOADING:
        if path not in _downloads:
            _downloads[path] = read_once(folder, name)
            if len(_downloads) > _DOWNLOADS_KEPT:
                del _downloads[next(iter(_downloads))]
        return _downloads[path]


def read_once(folder: Folder, name: str) -> pa.Buffer:
    if not is_remote(folder.location):
        return _mapped(folder.path(name))
    with folder.open(name) as stored, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(stored, copy)
        copy.flush()
        return _mapped(copy.name)


def _mapped(path: str) -> pa.Buffer:
    with pa.memory_map(path) as file:  # The buffer stays valid, and holds no file descriptor.
        return file.read_buffer()
