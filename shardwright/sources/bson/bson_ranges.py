"""Reads the documents of a unit, and walks files when boundaries must be known beforehand."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from bson.errors import InvalidBSON

from shardwright.core import checksums, progress
from shardwright.core.chunk import Part, Piece, Place, Unit
from shardwright.core.errors import ShardwrightError
from shardwright.core.ledger import Ledger
from shardwright.sources import blocks
from shardwright.sources.bson import archives, bson_framing
from shardwright.sources.bson.bson_framing import FramingError, Window
from shardwright.sources.coverage import Span
from shardwright.sources.inputs import InputFile, Opener
from shardwright.storage.folders import Folder
from shardwright.tfrecord.compression import decompressed

SUFFIXES = (".bson", ".bson.gz")

Document = tuple[Place, dict[str, Any]]


def content(stored: IO[bytes], file: InputFile) -> IO[bytes]:
    """The documents of a file, end to end."""
    if file.collection:
        return blocks.stream_of(archives.documents(stored, file.collection))
    return decompressed(stored, "gzip" if file.gzipped else "none")


@contextlib.contextmanager
def _window(stream: IO[bytes], part: Part, offset: int = 0) -> Iterator[Window]:
    """A file's content from an offset. A framing error that escapes gets the file's name."""
    file = part.file
    with contextlib.closing(stream):
        try:
            if part.copy:
                yield Window(stream, part.start, part.stop)
            elif file.packed:
                yield Window(content(stream, file), 0, file.head)
            else:
                stream.seek(offset)
                yield Window(stream, offset, file.extent)
        except FramingError as error:
            raise ShardwrightError(f"{file.path}: {error}") from None


def _is_one_stream(part: Part) -> bool:
    return part.file.packed and not part.copy


@dataclasses.dataclass
class UnitReader:
    """Reads a unit from ``piece.start`` on, for as long as its claims succeed.

    Positions count the bytes of the unit's parts, laid end to end. A document belongs to whoever
    claims the position of its first byte, and a packed file to whoever claims its first.
    """

    opener: Opener
    ledger: Ledger
    piece: Piece
    claim: Callable[[int], bool]
    _refused: bool = False

    def read(self, unit: Unit) -> Iterator[Document]:
        base = 0
        for part in unit.parts:
            skipped = max(0, self.piece.start - base)
            if part.start + skipped < part.stop and not (skipped and _is_one_stream(part)):
                yield from self._read_part(part, part.start + skipped, base - part.start)
            if self._refused:
                return
            base += part.stop - part.start
        self.claim(unit.size)

    def _read_part(self, part: Part, start: int, shift: int) -> Iterator[Document]:
        file, whole = part.file, _is_one_stream(part)
        if whole and not self._claim(shift):
            return
        stream = progress.watched(self.opener(part.copy or file.path), part.weight)
        with _window(stream, part, part.start if part.aligned else start) as window:
            first = start if whole else _first_document(window, part, start)
            if first is None:
                return
            span = Span(file.path, first, first)
            entry = self.ledger.entry(self.piece)
            entry.spans.append(span)
            try:
                for offset, raw in bson_framing.frames(window, first, None if whole else part.stop):
                    if not (whole or self._claim(offset + shift)):
                        return
                    span.stop = offset + len(raw)
                    span.digest += checksums.document_hash(raw, offset)
                    entry.taken += 1
                    place = Place(file.path, offset, self.piece)
                    try:
                        fields = bson_framing.decode(raw)
                    except InvalidBSON as error:
                        self.ledger.reject(place, f"the document is not valid BSON: {error}")
                    else:
                        entry.given += 1
                        yield place, fields
                span.last = whole or (part.last and first < span.stop)
            except FramingError as error:
                if part.aligned:
                    raise
                span.error = str(error)  # The guess may be at fault. The tiling will tell.

    def _claim(self, position: int) -> bool:
        self._refused = not self.claim(position)
        return not self._refused


def _first_document(window: Window, part: Part, start: int) -> int | None:
    if not part.aligned:
        return bson_framing.guess_start(window, start, part.stop)
    first = part.start
    for offset, raw in bson_framing.frames(window, part.start, start):
        first = offset + len(raw)
    return first


def align(units: Sequence[Unit], opener: Opener, scratch: Folder | None = None) -> Iterator[Unit]:
    """Moves the edges of the ranges of one file, given in order, onto document boundaries.

    A packed file is unpacked into ``scratch`` on the way.
    """
    if len(units) == 1:
        yield from units
        return
    part = units[0].parts[0]
    assert scratch or not part.file.packed, "unpacking needs a scratch folder"
    stored = opener(part.file.path)
    with _window(stored, part) as window:
        found = itertools.starmap(blocks.Block, bson_framing.frames(window, 0))
        unpacking = (stored.tell, scratch) if scratch and part.file.packed else None
        yield from blocks.settle(units, found, unpacking)


def take(files: Sequence[InputFile], documents: int, opener: Opener) -> list[InputFile]:
    """The files, or heads of files, that hold the first ``documents`` documents."""
    taken: list[InputFile] = []
    for file in files:
        stop = 0
        with _window(opener(file.path), Part(file, 0, file.extent)) as window:
            for offset, raw in itertools.islice(bson_framing.frames(window, 0), documents):
                stop = offset + len(raw)
                documents -= 1
        if documents == 0:
            return [*taken, dataclasses.replace(file, head=stop)]
        taken.append(file)
    return taken
