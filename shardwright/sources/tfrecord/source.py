"""Reads TFRecord files. One walk over a large one finds where each worker's records start."""

import codecs
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from shardwright.core import checksums, example_reading
from shardwright.core.chunk import InputFile, Span
from shardwright.core.errors import ReadError
from shardwright.sources import blocks, lines
from shardwright.sources.bson.source import BATCH_BYTES
from shardwright.sources.documents import ROWS_AT_ONCE
from shardwright.sources.rows import MAX_ROW
from shardwright.sources.source import Found, Opener, ReadOptions, Source
from shardwright.sources.tfrecord import file_names
from shardwright.sources.tfrecord.rows import ExampleRows
from shardwright.storage.folders import Folder
from shardwright.tfrecord import framing
from shardwright.tfrecord.compression import StreamError, decompressed

# This much of a file must be text, for one with the name of a TFRecord to be read as text.
_TEXT_JUDGED = 256


class _Record(NamedTuple):
    offset: int
    stop: int
    number: int
    """Its place in the file, from 1."""
    frame: framing.Frame


class TFRecordSource(Source):
    name = "tfrecord"
    suffixes = file_names.SUFFIXES
    shares_names = True  # Beam names its shards of text train-00000-of-00004 too.
    measure = "offset"

    def __init__(
        self, file: InputFile, stream: IO[bytes], options: ReadOptions, opener: Opener
    ) -> None:
        super().__init__(file, stream, options, opener)
        self._compression = framing.compression_of(stream)
        self.packed |= self._compression != "none"

    @classmethod
    def is_named(cls, path: str) -> bool:
        return file_names.is_named(path)

    @classmethod
    def recognizes(cls, file: InputFile, stream: IO[bytes], options: ReadOptions) -> bool:
        """Also one whose start is damaged, if it is named as one and is no text."""
        if framing.starts_with_record(stream):
            return True
        return cls.is_named(file.path) and not _is_text(file, stream, options.encoding)

    def dialect(self) -> dict[str, str | int]:
        return {} if self._compression == "none" else {"compressed": self._compression}

    def read(self, span: Span) -> Iterator[Found]:
        with contextlib.ExitStack() as stack:
            if span.copy:
                copy = stack.enter_context(contextlib.closing(self.opener(span.copy)))
                records = self._records(copy, span.start, span.stop, span.row)
            elif self.packed:
                records = self._all_records()
            else:
                self.stream.seek(span.start)
                records = self._records(self.stream, span.start, span.stop, span.row)
            stop = span.start
            for group in self._grouped(records):
                start, stop = group[0].offset, group[-1].stop
                digest = checksums.document_hash(_block(group).data, start)
                yield Span(self.file, start, stop, digest=digest), [self._rows(group)]
        if span.is_last or (self.packed and not span.copy):
            yield Span(self.file, stop, stop, is_last=True), ()

    def align(self, spans: Sequence[Span], scratch: Folder | None) -> list[Span]:
        if self.packed and not scratch:
            return super().align(spans, scratch)
        found = map(_block, self._grouped(self._all_records()))
        unpacking = blocks.Unpacking(self.stream.tell, scratch) if self.packed and scratch else None
        return list(blocks.align(spans, found, unpacking))

    def head(self, count: int) -> tuple[InputFile, int]:
        """Parses nothing, and does not look past the last record that it takes."""
        taken = stop = 0
        for record in itertools.islice(self._all_records(), count):
            taken, stop = record.number, record.stop
        return dataclasses.replace(self.file, head=stop) if taken == count else self.file, taken

    def _all_records(self) -> Iterator[_Record]:
        content = decompressed(self.stream, self._compression)
        return self._records(content, 0, self.file.head or math.inf, 1)

    def _records(
        self, content: IO[bytes], offset: int, stop: float, number: int
    ) -> Iterator[_Record]:
        """``content`` stands at ``offset``, where the record with this ``number`` starts."""
        try:
            while offset < stop and (head := content.read(framing.HEADER_SIZE)):
                frame = framing.read_frame(content, head, number == 1, MAX_ROW)
                end = offset + len(frame[1]) + framing.OVERHEAD
                yield _Record(offset, end, number, frame)
                offset, number = end, number + 1
        except framing.TooLongError as error:
            raise ReadError(f"{self._place(offset)}: {error}.") from None
        except StreamError as error:
            sound = f", or read it alone with --limit {number - 1}" if number > 1 else ""
            advice = f"Fetch or write the file again{sound}."
            raise ReadError(f"{self._place(offset)}: {error}. {advice}") from None

    def _grouped(self, records: Iterable[_Record]) -> Iterator[list[_Record]]:
        """Those of a batch. The groups are the same from whichever of them one starts."""
        # Each column of a batch has a fixed cost, so batches that become columns are larger.
        size = lines.BLOCK_SIZE if self.options.typed else BATCH_BYTES
        group: list[_Record] = []
        for record in records:
            group.append(record)
            if record.stop - group[0].offset >= size or len(group) == ROWS_AT_ONCE:
                yield group
                group = []
        if group:
            yield group

    def _rows(self, group: Sequence[_Record]) -> ExampleRows:
        offsets, examples, unreadable = [], [], []
        for offset, _, _, frame in group:
            if (record := framing.checked(frame)) is None:
                unreadable.append((offset, framing.MISMATCH))
                continue
            try:
                example = example_reading.normalized(record)
            except ReadError as error:
                place = self._place(offset)
                raise ReadError(f"{place}: {error}. Convert the file to Examples first.") from None
            if example is None:
                unreadable.append((offset, "the record is not a tf.train.Example"))
            else:
                offsets.append(offset)
                examples.append(example)
        positions = np.array(offsets, np.int64)
        return ExampleRows(positions, examples, unreadable, named=not self.options.typed)

    def _place(self, offset: int) -> str:
        return f"offset {offset}" + " once unpacked" * (self._compression != "none")


def _block(group: Sequence[_Record]) -> blocks.Block:
    data = b"".join(itertools.chain.from_iterable(record.frame for record in group))
    return blocks.Block(group[0].offset, data, group[0].number)


def _is_text(file: InputFile, stream: IO[bytes], encoding: str) -> bool:
    """Checksums are seldom text, and every length has NUL bytes."""
    try:
        head = decompressed(stream, "gzip" if file.gzipped else "none").read(_TEXT_JUDGED)
        text = codecs.getincrementaldecoder(encoding)().decode(head)
    except (StreamError, UnicodeError):
        return False
    finally:
        stream.seek(0)
    return bool(text) and "\0" not in text[: framing.HEADER_SIZE]
