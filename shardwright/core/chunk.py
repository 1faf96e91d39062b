"""How the input is divided: files into spans, and spans into chunks of work."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Self

from shardwright.core.members import Members

# How a position in a file is counted: in bytes from 0, or in rows from 1.
Measure = Literal["offset", "row"]


class KeyRange(NamedTuple):
    """The documents of a live collection that have a key in ``[start, stop)``."""

    format: str
    """The name of the source that reads it."""
    address: str
    """Without secrets."""
    collection: str
    identity: str
    """What tells the collection from a later one of the same name."""
    query: str | None = None
    start: str = ""
    stop: str = ""
    """In hex. An empty one leaves the range open."""
    documents: int = 0
    """How many there were when the inputs were listed."""


@dataclasses.dataclass(frozen=True)
class InputFile:
    path: str
    size: int
    modified: float = 0.0
    index: int = 0
    """Its place among the inputs of a build."""
    head: int | None = None
    """Under ``--limit``: how many bytes of the (unpacked) content to read."""
    last_position: int | None = None
    """Under ``--limit``: the position of the last row to take from those bytes."""
    collection: str | None = None
    """In a ``mongodump`` archive: the ``database.collection`` that is the file's content."""
    revision: str | None = None
    digest: str | None = None
    """For ``rebuild``: the file's `Storage.revision`, and a hash of its content."""
    partition: str = ""
    """The partition folders that it lies in, such as ``year=2024/label=cat``."""
    members: Members | None = None
    """For an archive of pictures, or some pictures in a folder: the files that are its content."""
    weight: float = 1.0
    """How many bytes of work one of its bytes stands for. More, if its rows name pictures."""
    batch_rows: int | None = None
    """If its rows name pictures: how many of them a batch may have."""
    split: str | None = None
    """If the input comes divided by files: the split that all its rows are in."""
    key_range: KeyRange | None = None
    """For a part of a live collection, whose ``size`` is an estimate."""
    listed_revision: str = ""
    """The revision of the file at ``path`` when it was found. No other is read."""
    is_gzip_encoded: bool = False
    """Whether its store keeps it packed, which its name does not say."""

    @property
    def is_stored(self) -> bool:
        """Whether there is a file at ``path``. That of a group or a range only names it."""
        return not (self.key_range or (self.members and self.members.folder is not None))

    @property
    def gzipped(self) -> bool:
        # By name, since gzip's signature is also the length of a 560 kB document.
        return (self.is_gzip_encoded or self.path.lower().endswith(".gz")) and not self.members

    @property
    def packed(self) -> bool:
        """Whether the content can only be read from its start."""
        return self.gzipped or self.collection is not None or self.key_range is not None

    @property
    def extent(self) -> int:
        """How many of the stored bytes, or of the members', are read, as far as is known."""
        size = self.members.size if self.members else self.size
        return size if self.head is None else min(size, self.head)

    @property
    def work(self) -> int:
        """About how many bytes a build reads for it."""
        return round(self.extent * self.weight)

    def within(self, start: int, stop: int) -> Self:
        """Without the members that a span has no use for. It stays equal to the whole."""
        if not self.members:
            return self
        end = self.members.size if stop == self.extent else stop  # Also those past a limit.
        return dataclasses.replace(self, members=self.members.within(start, end))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Undoes `within`."""
        first, *others = parts
        if not (first.members and others):
            return first
        members = first.members.with_pages_of(p.members for p in (first, *others) if p.members)
        return dataclasses.replace(first, members=members)

    def place(self, measure: Measure, position: int, name: object) -> dict[str, Any]:
        """Where a row is, for the user. ``name`` is from `RowIds.names`."""
        if self.members and self.members.folder is not None and name:
            return {"file": f"{self.members.folder}/{name}"}
        return {"file": self.path, measure: position}

    def to_json(self) -> list[Any]:
        return list({**vars(self), "members": self.members and self.members.to_json()}.values())

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        given: dict[str, Any] = dict(zip(cls.__dataclass_fields__, values, strict=True))
        given["members"] = given["members"] and Members.from_json(given["members"])
        given["key_range"] = given["key_range"] and KeyRange(*given["key_range"])
        return cls(**given)


@dataclasses.dataclass(frozen=True)
class Span:
    """The rows of a file that start at an offset in ``[start, stop)``.

    A chunk has the spans that are to be read. A batch has the span that really was.
    """

    file: InputFile
    start: int
    stop: int
    aligned: bool = True
    """Whether a row is known to start at ``start``."""
    row: int = 1
    """The number of the row at ``start``, in a format whose positions are row numbers."""
    is_last: bool = False
    """Whether the content was seen to end at ``stop``. A packed file's size does not tell."""
    copy: str | None = None
    """A file with just this span, unpacked. The offsets then count unpacked bytes."""
    weight: float = 1.0
    """How many bytes of work one of the span's bytes stands for."""
    digest: int = 0
    """A hash of what was read. Those of neighbouring spans add up."""
    error: str | None = None
    """What stopped a read that began at a guess. It is the file's fault if the guess was right."""

    @classmethod
    def whole(cls, file: InputFile) -> Self:
        return cls(file, 0, file.extent, weight=file.weight)

    @property
    def work(self) -> int:
        return round((self.stop - self.start) * self.weight)

    def to_json(self) -> list[Any]:
        file, *rest = vars(self).values()
        return [file.to_json(), *rest]

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        return cls(InputFile.from_json(values[0]), *values[1:])


@dataclasses.dataclass(frozen=True)
class Chunk:
    """What one worker reads at a time: one span of a large file, or several whole small files."""

    index: int
    spans: tuple[Span, ...]

    @property
    def size(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    @property
    def work(self) -> int:
        return sum(span.work for span in self.spans)


class ChunkId(NamedTuple):
    """Names what one worker read of a chunk. Ids sort in input order.

    ``start`` is 0, unless the runner gave the rest of a running chunk to another worker. It counts
    the bytes of the chunk's spans, laid end to end.
    """

    chunk: int
    start: int = 0
