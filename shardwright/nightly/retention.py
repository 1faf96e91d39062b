"""Changes to the versions that need no build: pins, rollbacks and the clean-up."""

from contextlib import AbstractContextManager

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import manifest, runs, versions
from shardwright.dataset.versions import Pointer
from shardwright.nightly import locks
from shardwright.nightly.locks import Lock
from shardwright.storage.folders import Folder


def published(root: Folder) -> Pointer:
    """Reads the pointer, and raises `ShardwrightError` if it lists no versions."""
    if not (pointer := versions.read(root)).versions:
        raise ShardwrightError(
            f"{root.location} has no versions. Name the output of a shardwright rebuild."
        )
    return pointer


def locked(root: Folder) -> AbstractContextManager[Lock]:
    """Takes the lock on ``root``, after checking that it has published versions."""
    published(root)
    return locks.held(root, runs.new_id())


def pin(lock: Lock, name: str | None, pinned: bool) -> Pointer:
    """Pins or unpins a version, by default the current one. The clean-up spares pinned ones."""
    pointer = published(lock.root)
    pointer.find(name or pointer.current or "").pinned = pinned
    lock.replace_pointer(pointer)
    return pointer


def roll_back(lock: Lock, name: str | None) -> Pointer:
    """Makes a version current until `release`. The default is the one before the current one."""
    pointer = published(lock.root)
    earlier = [
        version.name for version in pointer.versions if version.name < (pointer.current or "")
    ]
    if not (name or earlier):
        raise ShardwrightError(f"{pointer.current} is the oldest version, so there is no way back.")
    chosen = pointer.find(name or earlier[-1]).name
    _require_whole(lock.root, chosen)
    lock.replace_pointer(pointer := pointer.moved(chosen, True, versions.now()))
    return pointer


def release(lock: Lock) -> Pointer:
    """Ends a rollback. The newest version becomes current."""
    pointer = published(lock.root)
    _require_whole(lock.root, pointer.versions[-1].name)
    lock.replace_pointer(pointer := pointer.moved(pointer.newest, False, versions.now()))
    return pointer


def clean_up(lock: Lock, keep: int, keep_days: float) -> list[str]:
    """Takes expired versions out of the pointer. Their folders go when the lock is released."""
    pointer = versions.read(lock.root)
    if expired := pointer.expired(keep, keep_days, versions.now()):
        for version in expired:
            lock.delete_unless_listed(version.name)
            pointer.versions.remove(version)
        lock.replace_pointer(pointer)
    return [version.name for version in expired]


def _require_whole(root: Folder, name: str) -> None:
    folder = versions.folder_of(root, name)
    sizes = folder.list()
    if lost := [s.name for s in manifest.read(folder).shards if sizes.get(s.name) != s.bytes]:
        raise ShardwrightError(f"{name} cannot be current: {some(lost)} is missing or has changed.")
