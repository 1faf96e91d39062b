"""Tells numbers and booleans from text, in files that have no types."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.core import strings
from shardwright.core.batch import Indexes
from shardwright.core.cells import NO_CELLS, Cells
from shardwright.core.example import INT64_RANGE
from shardwright.sources.csv import amounts
from shardwright.sources.source import ReadOptions

# The texts that mean a missing value by default: those of pandas, and database dumps' \N.
NULLS = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "#N/A N/A", "<NA>", "NULL", "null", "None", "\\N"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
# A number. Texts with a leading zero (007) or an exponent of 100 or more (12E345) do not
# match: they are codes, such as product ids, and stay text.
NUMBER = (
    r"[+-]?(?:(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE](?:-\d+|\+?0*\d?\d))?|(?i:inf|infinity))"
)
BOOLEAN = "(?i:true|false)"
# A number such as 1,234, which means 1234 or 1.234 depending on the locale.
AMBIGUOUS = r"[+-]?[1-9]\d{0,2},\d{3}"

WHOLE = r"[+-]?\d+"
_GROUPING = "'\u2019\u00a0\u202f"
# A number with each decimal mark, and with or without thousands separators.
WITH_MARK = {
    mark: rf"[+-]?(?:\d+|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?"
    for mark, groups in ((".", "," + _GROUPING), (",", ". " + _GROUPING))
}
_MINUS = "\u2212"
# In `Cells.notes`: some text was rewritten to be read as a number, and some of that had a decimal
# comma or thousands separators.
RESPELLED, SEPARATORS = "respelled", "separators"


@dataclasses.dataclass(frozen=True)
class Style:
    """How one file spells its values, as far as its head and the options tell."""

    nulls: Sequence[str] = NULLS
    mark: str | None = None
    """The decimal mark. None if the head shows neither, or both."""
    is_stated: bool = False
    """Whether ``--decimal`` gave it."""
    has_points: bool = False
    """Whether some column of the head has decimal points."""
    delimiter: str = ","
    amounts: bool = False


def style(columns: Iterable[Sequence[str]], delimiter: str, options: ReadOptions) -> Style:
    """From the columns of a file's first rows."""
    if options.amounts:
        columns = (amounts.bare(pa.array(c, pa.large_string())).to_pylist() for c in columns)
    nulls = options.null or NULLS
    marks = {options.decimal} if options.decimal else _marks(columns)
    mark = min(marks) if len(marks) == 1 else None
    return Style(nulls, mark, bool(options.decimal), "." in marks, delimiter, options.amounts)


def _marks(columns: Iterable[Sequence[str]]) -> set[str]:
    """The decimal marks that some column can only be read with."""
    marks = set[str]()
    point, comma = (re.compile(WITH_MARK[mark]).fullmatch for mark in ".,")
    for column in columns:
        together = "".join(column)
        has_comma = "," in together
        if has_comma or ("." in together and "." not in marks):
            cells = set(column).difference(NULLS, [""])
            by_point, by_comma = all(map(point, cells)), all(map(comma, cells))
            if by_point != by_comma and (by_point or has_comma):
                marks.add("." if by_point else ",")
    return marks


def read(texts: pa.Array, style: Style) -> Cells:
    """A column of cells as numbers or as booleans if all of them are, and otherwise as text."""
    data, lengths = strings.uncut(texts)
    bare, notes = _is_bare(data), set()
    if not bare or style.nulls is not NULLS:
        texts = pc.utf8_trim_whitespace(texts)
        marked = pc.is_in(texts, pa.array(style.nulls, texts.type))
        if style.nulls is NULLS and marked.true_count:
            notes = {f"null:{text}" for text in texts.filter(marked).unique().to_pylist()}
        lengths = np.where(marked, 0, strings.uncut(texts)[1])
    rows = np.arange(len(texts)) if lengths.all() else np.flatnonzero(lengths)
    if not len(rows):
        return NO_CELLS
    plain = texts = texts if len(rows) == len(texts) else texts.take(rows)
    if not bare or style.mark == ",":
        numbers = amounts.bare(texts) if style.amounts else texts
        plain = _respell(numbers, style.mark)
        if plain is not numbers and not plain.equals(numbers):
            notes.add(SEPARATORS)
        if numbers is not texts:
            plain = amounts.scaled(plain, texts)
        if SEPARATORS in notes or numbers is not texts:
            notes.add(RESPELLED)
    return Cells(rows, _typed(plain), spelled=texts, notes=frozenset(notes), style=style)


def value(text: str) -> Any:
    """What `read` makes of a cell that is alone in its column."""
    if re.fullmatch(BOOLEAN, text, re.ASCII):
        return text.lower() == "true"
    if not re.fullmatch(NUMBER, text, re.ASCII):
        return text
    if not re.fullmatch(WHOLE, text):
        return float(text)
    return int(text) if len(text) <= 20 and int(text) in INT64_RANGE else text


def _respell(texts: pa.Array, mark: str | None) -> pa.Array:
    """Rewrites numbers with a decimal point and no thousands separators, unless ambiguous."""
    data = strings.uncut(texts)[0].tobytes()
    if _MINUS.encode() in data:
        texts = pc.replace_substring_regex(texts, f"^{_MINUS}", "-")
    signs = "," + _GROUPING + (". " if mark == "," else "")
    if not any(sign.encode() in data for sign in signs):
        return texts
    point, comma = (strings.matches(texts, WITH_MARK[style]) for style in ".,")
    if mark is None:
        either = strings.matches(texts, AMBIGUOUS)
        comma &= ~point & np.asarray(pc.match_substring(texts, ","))
        point &= ~either
    elif mark == ".":
        comma[:] = False
    if not (point.any() or comma.any()):
        return texts
    pointed = pc.replace_substring_regex(texts, f"[,{_GROUPING}]", "") if point.any() else texts
    bare = pc.replace_substring_regex(texts, f"[. {_GROUPING}]", "") if comma.any() else texts
    return pc.if_else(
        comma, pc.replace_substring(bare, ",", "."), pc.if_else(point, pointed, texts)
    )


def _is_bare(data: NDArray[np.uint8]) -> bool:
    """Whether there are only digits, signs and points, as in most columns of numbers."""
    within = data.min(initial=255) >= ord("+") and data.max(initial=0) <= ord("9")
    return bool(within and b"," not in (content := data.tobytes()) and b"/" not in content)


def _typed(texts: pa.Array) -> pa.Array:
    # Check before casting: a failing Arrow cast is slow, and Arrow reads 007 and 0x7 as numbers.
    if isinstance(first := value(texts[0].as_py()), str):
        return texts
    if isinstance(first, bool):
        every = strings.matches(texts, BOOLEAN).all()
        return pc.equal(pc.ascii_lower(texts), "true") if every else texts
    data, lengths = strings.uncut(texts)
    bare = _is_bare(data)
    if _has_code(data, lengths) if bare else not strings.matches(texts, NUMBER).all():
        return texts
    with contextlib.suppress(pa.ArrowInvalid):
        if bare and type(first) is int and b"." not in (content := data.tobytes()):
            return (_unsigned(texts) if b"+" in content else texts).cast(pa.int64())
        numbers = texts.cast(pa.float64())
        # An integer beyond int64 is an id: the cast below then fails, and the column stays text.
        if np.abs(numbers.to_numpy()).max() >= 2.0**63:
            _unsigned(texts.filter(strings.matches(texts, WHOLE))).cast(pa.int64())
        return numbers
    return texts


def _unsigned(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"^\+(\d)", r"\1")


def _has_code(data: NDArray[np.uint8], lengths: Indexes) -> bool:
    """Whether any cell has a leading zero, as 007 does. The cells must pass `_is_bare`."""
    starts = np.zeros(len(data), bool)
    starts[lengths[:-1].cumsum()] = starts[0] = True
    leading = starts[:-1].copy()
    leading[1:] |= data[:-2] < ord(".")  # After a sign.
    return bool((leading & (data[:-1] == ord("0")) & (data[1:] >= ord("0")) & ~starts[1:]).any())
