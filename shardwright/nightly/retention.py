"""Changes to the versions that need no build: pins, rollbacks and the clean-up."""

from contextlib import AbstractContextManager

from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import some
from shardwright.dataset import manifest, runs, versions
from shardwright.dataset.versions import Pointer
from shardwright.nightly import locks
from shardwright.nightly.locks import Claim
from shardwright.storage.folders import Folder


def published(root: Folder) -> Pointer:
    if not (pointer := versions.read(root)).versions:
        raise ShardwrightError(
            f"{root.location} has no versions. Name the output of a shardwright rebuild."
        )
    return pointer


def claimed(root: Folder) -> AbstractContextManager[Claim]:
    """The claim for a change to versions that exist."""
    published(root)
    return locks.claimed(root, runs.new_id())


def pin(claim: Claim, name: str | None, pinned: bool) -> Pointer:
    """Keeps a version, by default the current one, from the clean-up. Or stops keeping it."""
    pointer = published(claim.root)
    pointer.find(name or pointer.current or "").pinned = pinned
    claim.point(pointer)
    return pointer


def roll_back(claim: Claim, name: str | None) -> Pointer:
    """Makes a version current, by default the one before the current one, and holds it there."""
    pointer = published(claim.root)
    earlier = [
        version.name for version in pointer.versions if version.name < (pointer.current or "")
    ]
    if not (name or earlier):
        raise ShardwrightError(f"{pointer.current} is the oldest version, so there is no way back.")
    chosen = pointer.find(name or earlier[-1]).name
    _require_whole(claim.root, chosen)
    claim.point(pointer := pointer.moved(chosen, True, versions.now()))
    return pointer


def release(claim: Claim) -> Pointer:
    """Ends a rollback. The newest version becomes current."""
    pointer = published(claim.root)
    _require_whole(claim.root, pointer.versions[-1].name)
    claim.point(pointer := pointer.moved(pointer.newest, False, versions.now()))
    return pointer


def clean_up(claim: Claim, keep: int, keep_days: float) -> list[str]:
    """Takes expired versions out of the pointer. Their folders go when the claim ends."""
    pointer = versions.read(claim.root)
    if expired := pointer.expired(keep, keep_days, versions.now()):
        for version in expired:
            claim.mark(version.name)
            pointer.versions.remove(version)
        claim.point(pointer)
    return [version.name for version in expired]


def _require_whole(root: Folder, name: str) -> None:
    folder = versions.folder_of(root, name)
    sizes = folder.list()
    if lost := [s.name for s in manifest.read(folder).shards if sizes.get(s.name) != s.bytes]:
        raise ShardwrightError(f"{name} cannot be current: {some(lost)} is missing or has changed.")
