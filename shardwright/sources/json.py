"""Reads JSON Lines, with MongoDB's Extended JSON. Other layouts are first made into lines."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from bson import json_util
from bson.codec_options import DatetimeConversion
from bson.errors import BSONError

from shardwright.core.chunk import InputFile
from shardwright.core.errors import ReadError
from shardwright.core.fields import Unreadable
from shardwright.sources import documents, lines
from shardwright.sources.blocks import Block
from shardwright.sources.csv import quoting
from shardwright.sources.rows import Rows
from shardwright.sources.source import Opener, ReadOptions
from shardwright.sources.window import Window, stream_of

_OPTIONS = json_util.JSONOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
_PLAIN = json.JSONDecoder()
_LINE_BREAK = re.compile(r"\r\n?|\n")
_SPACE = re.compile(r"\s*")
_BOM = "\ufeff"


def _extended(fields: dict[str, Any]) -> Any:
    return json_util.object_hook(fields, _OPTIONS)


_EXTENDED = json.JSONDecoder(object_hook=_extended)


def looks_like_json(head: bytes) -> bool:
    return bool(re.match(rb'\{\s*"|\[\s*\{', head.removeprefix(codecs.BOM_UTF8).lstrip()))


def is_lines(head: bytes) -> bool:
    """Whether ``head`` starts a JSON Lines file, and not an array or pretty-printed documents."""
    text = head.decode(errors="replace").lstrip(_BOM).lstrip()
    first, *rest = _LINE_BREAK.split(text, maxsplit=1)
    try:
        return not (text.startswith("[") or _PLAIN.raw_decode(text)[1] != len(first.rstrip()))
    except (ValueError, RecursionError):  # The first document is broken, or longer than the head.
        return not rest or rest[0].lstrip("\r\n").startswith("{") or not rest[0]


def as_lines(stream: IO[bytes]) -> Iterator[bytes]:
    """Each element of a top-level array, or each of a series of documents, on a line."""
    text = _Text(stream)
    if text.take("["):
        while not text.take("]"):
            if text.row > 1 and not text.take(","):
                raise text.broken("a comma or the end of the array is missing")
            if text.ahead() != "]":
                yield text.value()
        if text.ahead():
            raise text.broken("something follows the end of the array")
    while text.ahead():
        yield text.value()


class _Text:
    """JSON that is read in order, with only one value in memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._parts = codecs.iterdecode(lines.parts(stream), "utf-8-sig")
        self._text, self._at, self.row = "", 0, 1

    def ahead(self) -> str:
        """The next character that is not a space. Empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.ahead() == character
        self._at += found
        return found

    def value(self) -> bytes:
        while True:
            try:
                end = _PLAIN.raw_decode(self._text, self._at)[1]
                if end < len(self._text) or not self._extend():
                    break
            except RecursionError:
                raise self.broken("it is nested too deeply") from None
            except ValueError as error:
                if len(self._text) - self._at > lines.MAX_ROW or not self._extend():
                    raise self.broken(getattr(error, "msg", str(error))) from None
        value, self._at = self._text[self._at : end], end
        self.row += 1
        return value.encode().translate(None, b"\r\n") + b"\n"

    def broken(self, cause: str) -> ReadError:
        return ReadError(
            f"row {self.row}: the JSON is cut short, broken or past the limit of "
            f"{lines.MAX_ROW >> 20} MiB a row: {cause}. Mend it, or export the file again."
        )

    def _extend(self) -> bool:
        """Reads more text. Doubling the unparsed part limits how often a long value is retried."""
        more, wanted = "", len(self._text) - self._at
        while len(more) <= wanted and (part := next(self._parts, "")):
            more += part
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


class JsonSource(lines.TextSource):
    name = "json"
    suffixes = (".json", ".jsonl", ".ndjson")

    def __init__(
        self, file: InputFile, stream: IO[bytes], options: ReadOptions, opener: Opener
    ) -> None:
        super().__init__(file, stream, options, opener)
        self._is_lines = is_lines(self.first_bytes)
        self.packed |= not self._is_lines

    def content(self) -> IO[bytes]:
        return super().content() if self._is_lines else stream_of(as_lines(super().content()))

    def blocks(self, window: Window, offset: int, row: int) -> Iterator[Block]:
        return lines.cut(
            window, offset, row, lines.BLOCK_SIZE, quoting.Quoting(b"", b"").whole_rows
        )

    def rows(self, block: Block) -> Iterator[Rows]:
        texts = enumerate(_LINE_BREAK.split(lines.decoded(block)), block.row)
        stripped = ((row, text.lstrip(_BOM).strip()) for row, text in texts)
        decoded = ((row, _decode(text)) for row, text in stripped if text)
        return documents.to_rows(decoded, self.options.null)


def _decode(text: str) -> dict[str, Any] | Unreadable:
    try:
        document = (_EXTENDED if '"$' in text else _PLAIN).decode(text)
    except json.JSONDecodeError as error:
        return Unreadable(f"it is not valid JSON: {error.msg} at character {error.pos + 1}")
    except RecursionError:
        return Unreadable("it is nested too deeply")
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        BSONError,
    ) as error:
        return Unreadable(f"it is not valid Extended JSON: {error}")
    return document if isinstance(document, dict) else Unreadable("it is not a JSON object")
