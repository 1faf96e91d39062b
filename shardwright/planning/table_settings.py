"""The options of ``shardwright table``."""

import codecs
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PrivateAttr

from shardwright.core import fields
from shardwright.planning.settings import (
    ANY_CASE,
    ONE_OR_MORE,
    BuildSettings,
    Location,
    SourceSettings,
    option,
)
from shardwright.tfrecord.compression import Compression

# As a --feature, it keeps the columns that no other names.
ALL_OTHERS = "*"
_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


def _features(given: tuple[str, ...]) -> tuple[str, ...]:
    names = [fields.parse_feature(text).name for text in given]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two features are named {twice[0]}")
    return given


def _condition(text: str) -> str:
    field, equals, _ = text.partition("=")
    if not (equals and field.strip()) or field[-1] in "!<>" or text.startswith("=", len(field) + 1):
        raise ValueError("give FIELD=VALUE, which keeps the rows that have this value")
    return text


def _delimiter(text: str) -> str:
    text = _DELIMITERS.get(text.lower(), text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise ValueError("give one ASCII character, or tab")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("give a text encoding, such as cp1252 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


Texts = Annotated[tuple[str, ...], ONE_OR_MORE]


class ReadSettings(SourceSettings):
    """How tables are read, and what is taken from them."""

    feature: Annotated[Texts, AfterValidator(_features)] = option(
        (),
        "NAME=PATH[:TYPE]",
        f"select, rename and cast a column, to one of {', '.join(fields.KINDS)}; "
        f"'{ALL_OTHERS}' keeps the others too (repeatable)",
    )
    drop: Texts = option((), "PATH", "leave out a column or a nested document (repeatable)")
    where: Annotated[tuple[Annotated[str, AfterValidator(_condition)], ...], ONE_OR_MORE] = option(
        (), "FIELD=VALUE", "keep only the rows that have this value (repeatable)"
    )
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = option(
        None, "CHAR", "what separates cells (default: detected)"
    )
    quote: Literal['"', "'", "none"] = option('"', "CHAR|none", "what encloses a cell")
    decimal: Literal[".", ","] | None = option(None, ".|,", "the decimal mark (default: detected)")
    header_row: int | None = option(
        None, "N", "the row with the column names, or 0 for none (default: detected)", ge=0, le=100
    )
    encoding: Annotated[str, AfterValidator(_encoding)] = option(
        "utf-8", "NAME", "the encoding of CSV and JSON files"
    )
    null: Texts = option(
        (), "TEXT", "what stands for a missing value, in place of NA and its kin (repeatable)"
    )

    @property
    def selectors(self) -> list[fields.Selector]:
        return [fields.parse_feature(text) for text in self.feature if text != ALL_OTHERS]

    @property
    def conditions(self) -> dict[str, list[str]]:
        """For each field of ``where``, the values of which a row must have one."""
        wanted: dict[str, list[str]] = {}
        for path, _, value in (text.partition("=") for text in self.where):
            wanted.setdefault(path.strip(), []).append(value.strip())
        return wanted

    def drops(self, path: str) -> bool:
        return any(fields.is_below(path, dropped) for dropped in self.drop)

    def takes(self, path: str) -> bool:
        """Whether a column is wanted although no ``feature`` names it."""
        return (not self.feature or ALL_OTHERS in self.feature) and not self.drops(path)


class TableSettings(ReadSettings, BuildSettings):
    """The options of ``shardwright table``. ``inputs`` may be a list of dicts or a DataFrame."""

    compression: Annotated[Compression, ANY_CASE] = option(
        "none", "zlib|gzip|none", "how shards are compressed"
    )
    schema_from: Location | None = option(
        None, "DIR", "take the columns and their types from this dataset"
    )
    _rows: Any = PrivateAttr(None)

    def __init__(self, **options: Any) -> None:
        rows = options.get("inputs")
        in_memory = hasattr(rows, "columns") or (
            isinstance(rows, list | tuple) and any(isinstance(row, Mapping) for row in rows)
        )
        super().__init__(**{**options, "inputs": os.devnull} if in_memory else options)
        self._rows = rows if in_memory else None

    @property
    def rows(self) -> Any:
        """What was given in place of files, if anything."""
        return self._rows

    @property
    def suffixes(self) -> tuple[str, ...]:
        from shardwright.sources import formats

        return formats.SUFFIXES

    @property
    def locations(self) -> list[str]:
        return super().locations[self.rows is not None :]
