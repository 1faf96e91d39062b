"""How the input is divided: files into spans, and spans into chunks of work."""

import dataclasses
from typing import Any, Literal, NamedTuple, Self

# How a position in a file is counted: in bytes from 0, or in rows from 1.
Measure = Literal["offset", "row"]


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

    @property
    def gzipped(self) -> bool:
        # By name, since gzip's signature is also the length of a 560 kB document.
        return self.path.lower().endswith(".gz")

    @property
    def packed(self) -> bool:
        """Whether the content can only be read from its start."""
        return self.gzipped or self.collection is not None

    @property
    def extent(self) -> int:
        """How many of the stored bytes are read, as far as that is known beforehand."""
        return self.size if self.head is None else min(self.size, self.head)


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
    """How many stored bytes one of the span's bytes stands for."""
    digest: int = 0
    """A hash of what was read. Those of neighbouring spans add up."""
    error: str | None = None
    """What stopped a read that began at a guess. It is the file's fault if the guess was right."""

    @classmethod
    def whole(cls, file: InputFile) -> Self:
        return cls(file, 0, file.extent)

    def to_json(self) -> list[Any]:
        file, *rest = vars(self).values()
        return [list(vars(file).values()), *rest]

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        return cls(InputFile(*values[0]), *values[1:])


@dataclasses.dataclass(frozen=True)
class Chunk:
    """What one worker reads at a time: one span of a large file, or several whole small files."""

    index: int
    spans: tuple[Span, ...]

    @property
    def size(self) -> int:
        return sum(span.stop - span.start for span in self.spans)


class ChunkId(NamedTuple):
    """Names what one worker read of a chunk. Ids sort in input order.

    ``start`` is 0, unless the runner gave the rest of a running chunk to another worker. It counts
    the bytes of the chunk's spans, laid end to end.
    """

    chunk: int
    start: int = 0
