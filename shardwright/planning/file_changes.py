"""Detects changed input files, and hashes a file only if its revision has changed."""

import concurrent.futures
import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence

from shardwright.core import checksums
from shardwright.core.chunk import InputFile
from shardwright.core.errors import ChangedError, naming
from shardwright.core.members import Members, Page
from shardwright.core.wording import some
from shardwright.dataset import checked_json, manifest
from shardwright.dataset.checked_json import DamagedError
from shardwright.sources import registry
from shardwright.sources.reader import Reader
from shardwright.sources.source import ReadOptions
from shardwright.storage import Storage
from shardwright.storage.folders import INODE, Folder, is_remote, without_identity

_CACHE = manifest.STAGING + "digests.json"
# Threads help, since hashing releases the GIL and requests to a bucket mostly wait.
_THREADS = 8
# An image root is listed unless it has more keys than this and the tables' bytes together. Then
# a request for each picture that they name is cheaper.
_KEYS_LISTED_ANYWAY = 10_000


@dataclasses.dataclass(frozen=True)
class Watcher:
    """An input is its own file, or else its `Source.digest`, and its `Reader.side_files`.

    It looks at a bucket once, by listings where it can. So each look takes a new one.
    """

    storage: Storage
    options: ReadOptions
    output: str = ""
    """It may lie in an image root, and changes every night."""
    _in_buckets: dict[str, str | None] = dataclasses.field(default_factory=dict)
    """The revisions that are known, by path. None for a file that is not there."""
    _roots: dict[str, str] = dataclasses.field(default_factory=dict)
    """For each image root that was listed: a hash of all the revisions below it."""

    def revisions(self, files: Sequence[InputFile]) -> dict[str, str]:
        """By path, for files that were just listed: text that changes whenever one may have."""
        listed = (file for file in files if file.listed_revision and is_remote(file.path))
        self._in_buckets.update((file.path, file.listed_revision) for file in listed)
        self._look_up(files)
        return _for_each(files, self._revision)

    def require_unchanged(self, files: Sequence[InputFile]) -> None:
        """Raises unless each input still has its ``revision``."""

        def change(file: InputFile) -> str:
            with contextlib.suppress(FileNotFoundError):
                now, before = self._revision(file), file.revision or ""
                if now == before:
                    return ""
                # A bucket that is mounted as a disk may give the same file another inode, and an
                # image root may have gained other files.
                same_times = now.partition(INODE)[0] == before.partition(INODE)[0]
                if same_times and self._combined(file, self._digest) == file.digest:
                    return ""
            return file.path

        self._look_up(files)
        if changed := list(filter(None, _for_each(files, change).values())):
            raise ChangedError.at(some(changed))

    def digests(
        self, files: Iterable[InputFile], revisions: Mapping[str, str], root: Folder
    ) -> dict[str, str]:
        """A digest of each input's content, by path.

        An input is hashed, unless `remember` has cached a digest for the same revision.
        """
        known = _remembered(root)

        def digest(file: InputFile) -> str:
            if known.get(file.path, [None])[0] == revisions[file.path]:
                return known[file.path][1]
            return self._combined(file, self._digest)

        return _for_each(files, digest)

    def _look_up(self, files: Sequence[InputFile]) -> None:
        """Finds the revisions of all that the inputs have in buckets."""
        roots = {self.options.root_of(file) for file in files} if self.options.image_path else set()
        for root in filter(is_remote, roots):
            most = _KEYS_LISTED_ANYWAY + sum(file.size for file in files) // len(roots)
            if (below := self.storage.revisions_below(root, most, self.output)) is not None:
                self._in_buckets.update(below)
                self._roots[root] = checksums.Checksum(json.dumps(below).encode()).hexdigest()
        paths = [file.path for file in files if file.is_stored]
        for file in files:
            if file.members and is_remote(file.members.folder or ""):
                paths += self._reader.side_files(file, with_pictures=False)
        paths = [path for path in dict.fromkeys(paths) if is_remote(path)]
        paths = [path for path in paths if path not in self._in_buckets]
        found = (file and file.revision for file in self.storage.look_up(paths))
        self._in_buckets.update(zip(paths, found, strict=True))

    def _revision_of(self, path: str) -> str:
        if path not in self._in_buckets:
            return self.storage.revision(path)
        if (revision := self._in_buckets[path]) is None:
            raise FileNotFoundError(f"{path} does not exist")
        return revision

    def _digest(self, path: str) -> str:
        if self.storage.has_checksum(path):
            return without_identity(self._revision_of(path))
        return self.storage.digest(path)

    def _revision(self, file: InputFile) -> str:
        """The sizes and times of the input's files and then, on a disk, their inodes.

        In a bucket, the listing of the image root stands for the pictures that a table names. So
        the table is read only once something there has changed.
        """
        root = self._roots.get(self.options.root_of(file), "")
        inodes = [root] if root else []

        def without_inode(path: str) -> str:
            revision = self._revision_of(path)
            inodes.append(revision.partition(INODE)[2])
            return without_identity(revision)

        rest = self._combined(file, without_inode, with_pictures=not root)
        if not any(inodes):
            return rest
        return rest + INODE + checksums.Checksum(" ".join(inodes).encode()).hexdigest()[:16]

    def _combined(
        self, file: InputFile, describe: Callable[[str], str], with_pictures: bool = True
    ) -> str:
        """For a plain file, just what ``describe`` says of it. It does not depend on a folder."""
        if file.is_stored:
            own = describe(file.path) + (file.split or "")
        else:
            source = registry.by_name(file, self.options.format)
            with naming(file.path):
                own = source.digest(file) if source else ""
        if not (file.members or self.options.image_path):
            return own
        checksum = checksums.Checksum(own.encode())
        if members := file.members:
            checksum.update(json.dumps([_pages(members), members.levels], sort_keys=True).encode())
        for path in self._reader.side_files(file, with_pictures):
            try:
                checksum.update(f"{describe(path)}\n".encode())
            except (FileNotFoundError, NotADirectoryError):
                checksum.update(b"missing\n")
        return checksum.hexdigest()

    @property
    def _reader(self) -> Reader:
        return Reader(self.options, self.storage.open)


def _pages(members: Members) -> Sequence[Page]:
    """Without revisions, since the same picture has another once it is uploaded again."""
    if not is_remote(members.folder or ""):
        return members.pages
    plain = [member[:2] if isinstance(member.place, str) else member for member in members]
    return Members.of(plain, members.folder).pages


def _for_each(files: Iterable[InputFile], function: Callable[[InputFile], str]) -> dict[str, str]:
    """What the function gives for each input, by its path. It is found in several threads."""
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        return dict(pool.map(lambda file: (file.path, function(file)), files))


def remember(root: Folder, revisions: Mapping[str, str], found: Mapping[str, str]) -> None:
    """Caches each file's revision and digest for the next run's `Watcher.digests`."""
    known = {path: [revisions[path], found[path]] for path in revisions}
    root.write(_CACHE, checked_json.to_bytes(known))


def cache_warnings(root: Folder) -> list[str]:
    """One if what `remember` wrote is missing or damaged."""
    try:
        content = checked_json.load(root, _CACHE)
        # The first release wrote no checksum, but only a list for each path.
        if checked_json.matches(content) or all(type(each) is list for each in content.values()):
            return []
        raise checked_json.damaged(root, _CACHE)
    except DamagedError as error:
        return [f"{error}, so each input is hashed again."]


def _remembered(root: Folder) -> dict[str, list[str]]:
    with contextlib.suppress(DamagedError):
        return checked_json.read(root, _CACHE)
    return {}
