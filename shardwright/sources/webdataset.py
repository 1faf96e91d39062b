"""Reads WebDataset: tar archives in which neighbouring files with one name make a sample."""

import collections
import dataclasses
import io
import itertools
import json
import tarfile
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from shardwright.core import checksums
from shardwright.core.chunk import InputFile, Span
from shardwright.core.errors import ReadError
from shardwright.core.fields import PICTURE, Unreadable
from shardwright.sources import archives, row_copies
from shardwright.sources.archives.tar import Tar
from shardwright.sources.documents import Decoded, DocumentRows
from shardwright.sources.pictures import file_names
from shardwright.sources.source import Found, Opener, ReadOptions, Source
from shardwright.storage.folders import Folder
from shardwright.tfrecord.compression import StreamError, decompressed

_BATCH_BYTES = 8 * 1024 * 1024
_BATCH_SAMPLES = 512
# `looks_like` judges by this many files.
_HEAD = 100
_AS_FOLDER = "To read it as a folder of pictures, pass --format pictures."
# The suffixes that WebDataset's own reader decodes in these ways.
_NUMBERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
_TEXTS = ("txt", "text", "transcript")


class _File(NamedTuple):
    key: str
    """Its path, up to the first dot in its name."""
    field: str
    """The rest."""
    header: tarfile.TarInfo

    @property
    def is_picture(self) -> bool:
        return file_names.is_picture(f".{self.field}".removesuffix(".gz"))


def looks_like(stream: IO[bytes], size: int) -> bool:
    """Whether most of a tar's first pictures have a file of another kind under their key.

    Not if that is Pascal VOC's XML, or if dots in their names would make many pictures one sample.
    """
    files = list(itertools.islice(filter(_is_data, _files(Tar(stream, size), 0)), _HEAD))
    pictures = [file for file in files if file.is_picture]
    others = {file.key for file in files if not (file.is_picture or file.field == "xml")}
    paired = {file.key for file in pictures if "." not in file.field} & others
    in_samples = sum(file.key in paired for file in pictures)
    return any(file.field == "cls" for file in files) or 2 * in_samples > len(pictures)


class WebDatasetSource(Source):
    name = "webdataset"
    suffixes = archives.TAR
    measure = "offset"

    def __init__(
        self, file: InputFile, stream: IO[bytes], options: ReadOptions, opener: Opener
    ) -> None:
        super().__init__(file, stream, options, opener)
        self._tar = Tar(stream, file.size)
        self.packed = self._tar.is_gzipped

    def align(self, spans: Sequence[Span], scratch: Folder | None) -> list[Span]:
        """In a plain archive, only the headers are read."""
        if self.packed:
            return row_copies.align(self, spans, scratch)
        starts, edges = (start for start, _, _ in self._samples(0, self.file.extent)), [0]
        for span in spans[1:]:
            later = (start for start in starts if start >= span.start)
            edges.append(edges[-1] if edges[-1] >= span.start else next(later, self.file.extent))
        collections.deque(starts, maxlen=0)  # Only this walk sees all keys, so it checks them all.
        pairs = itertools.pairwise([*edges, self.file.extent])
        return [Span(self.file, start, stop) for start, stop in pairs]

    def read(self, span: Span) -> Iterator[Found]:
        stop = self.file.head if self.packed else span.stop
        begin, held = span.start, list[Decoded]()
        self._digest, self._folder = 0, ""
        for offset, key, files in self._samples(span.start, stop):
            if held and (offset - begin >= _BATCH_BYTES or len(held) == _BATCH_SAMPLES):
                yield self._found(Span(self.file, begin, offset), held)
                begin, held = offset, []
            held.append((offset, self._sample(key, files)))
        end = self._tar.tell() if stop is None else stop
        is_last = self.packed or end == self.file.extent
        yield self._found(Span(self.file, begin, end, is_last=is_last), held)

    def _samples(self, start: int, stop: int | None) -> Iterator[tuple[int, str, Iterator[_File]]]:
        """Each one's offset, key and files. Raises if a key comes with and without a picture."""
        has_picture: dict[str, bool] = {}
        files = filter(self._is_counted, _files(self._tar, start))
        for key, group in itertools.groupby(files, lambda file: file.key):
            own, again = itertools.tee(group)
            first = next(again)
            if stop is not None and first.header.offset >= stop:
                return
            yield first.header.offset, key, own
            found = first.is_picture or any(file.is_picture for file in again)
            if has_picture.setdefault(key, found) != found:
                raise ReadError(
                    f"the files of the sample {key} are not next to each other. "
                    f"Pack the WebDataset again, with tar --sort=name. {_AS_FOLDER}"
                )

    def _found(self, span: Span, decoded: list[Decoded]) -> Found:
        keys = [found["key"] for _, found in decoded if isinstance(found, dict)]
        span, self._digest = dataclasses.replace(span, digest=self._digest), 0
        return span, [DocumentRows(decoded, self.options.null, keys)]

    def _is_counted(self, file: _File) -> bool:
        if not (is_data := _is_data(file)):
            self.warn("hidden files, and those without a suffix, are part of no sample.")
        return is_data

    def _sample(self, key: str, files: Iterator[_File]) -> dict[str, Any] | Unreadable:
        sample: dict[str, Any] = {"key": key}
        fault, size = None, 0
        for _, field, header in files:
            name, size = field.removesuffix(".gz"), size + header.size
            try:
                if name in sample:
                    raise ValueError("the sample has two of these")
                sample[name] = _decoded(name, self._content(header, name != field, size))
            except (ValueError, RecursionError, StreamError) as error:
                fault = fault or Unreadable(f"{key}.{field}: {error}")
        pictures = [name for suffix in file_names.SUFFIXES if (name := suffix[1:]) in sample]
        if pictures := pictures or list(filter(file_names.is_picture, sample)):
            sample[PICTURE] = sample[pictures[0]]
        self._warn_of(key, sample)
        return fault or sample

    def _warn_of(self, key: str, sample: dict[str, Any]) -> None:
        """Of signs that the tar is a folder of pictures, with files beside them."""
        if any(name.partition(".")[0].isdecimal() for name in sample):
            self.warn(f"files that differ only after a dot were made one sample. {_AS_FOLDER}")
        folder = "".join(key.rpartition("/")[:2])
        if self._folder not in ("", folder) and "cls" not in sample:
            self.warn(f"it was read as a WebDataset, whose folders are no classes. {_AS_FOLDER}")
        self._folder = folder

    def _content(self, header: tarfile.TarInfo, is_gzipped: bool, sample_size: int) -> bytes:
        if fault := archives.too_large(sample_size):
            raise ValueError(fault)
        if not header.isfile() or header.issparse():
            raise ValueError("the archive has only a link to it")
        data = self._tar.content(header.offset_data, header.size)
        self._digest += checksums.document_hash(data, header.offset)
        if is_gzipped:
            data = decompressed(io.BytesIO(data), "gzip").read(archives.MAX_MEMBER + 1)
            archives.check_unpacked_size(len(data), 0)
        return data


def _files(tar: Tar, start: int) -> Iterator[_File]:
    for header in tar.headers(start):
        if not header.isdir():
            folder, slash, name = archives.relative(header.name).rpartition("/")
            stem, _, field = name.partition(".")
            yield _File(folder + slash + stem, field.lower(), header)


def _is_data(file: _File) -> bool:
    return bool(file.field) and not file_names.clutter(f"{file.key}.{file.field}")


def _decoded(field: str, data: bytes) -> Any:
    """Raises `ValueError`."""
    kind = field.rpartition(".")[2]
    if kind in _NUMBERS:
        try:
            return int(data.decode("utf-8-sig"))
        except ValueError:
            raise ValueError(f"{data[:40]!r} is not a whole number") from None
    if kind in _TEXTS:
        return data.decode("utf-8-sig")
    return json.loads(data) if kind == "json" else data
