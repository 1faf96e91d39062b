"""The proof that the ranges of each file, some of which began at a guess, read it exactly once."""

import collections
import dataclasses
from collections.abc import Iterable

from shardwright.core.errors import ShardwrightError, WrongGuessError
from shardwright.sources.inputs import InputFile


@dataclasses.dataclass
class Span:
    """Where a reader really started and stopped, and the framing error that stopped it, if any."""

    path: str
    start: int
    stop: int
    digest: int = 0
    error: str | None = None
    last: bool = False
    """Whether the content ends here. Only a reader can know that of a packed file."""


def prove(files: Iterable[InputFile], spans: Iterable[Span]) -> None:
    """Raises unless the spans of each file follow one another from byte 0 to its end.

    Byte 0 starts a document, so a span that starts there ends on a boundary, and so on.
    """
    by_path = collections.defaultdict(list)
    for span in spans:
        by_path[span.path].append(span)
    for file in files:
        if file.gzipped and file.size == 0:
            raise ShardwrightError(
                f"{file.path}: offset 0: the gzip stream is cut short. "
                "Fetch or dump the file again."
            )
        _prove_ranges(file, by_path[file.path])


def _prove_ranges(file: InputFile, spans: list[Span]) -> None:
    proven = 0
    read = [span for span in spans if span.stop > span.start or span.error]
    for span in sorted(read, key=lambda span: (span.start, span.stop)):
        if span.start != proven:
            raise _wrong_guess(file, min(proven, span.start))
        if span.error:
            raise ShardwrightError(f"{file.path}: {span.error}")
        proven = span.stop
    ends = [span.stop for span in spans if span.last]
    if (ends or ([] if file.packed else [file.extent])) != [proven]:
        raise _wrong_guess(file, proven)


def _wrong_guess(file: InputFile, offset: int) -> WrongGuessError:
    return WrongGuessError(
        f"{file.path}: offset {offset}: the ranges that were read do not meet. "
        "Run again with --exact-split."
    )
