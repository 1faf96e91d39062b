"""Detects a CSV file's delimiter, header and decimal mark from its head, but not its types."""

import collections
import contextlib
import csv
import dataclasses
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shardwright.core.errors import ReadError
from shardwright.sources.csv import spelling
from shardwright.sources.rows import check_width, distinct
from shardwright.sources.source import ReadOptions

_DELIMITERS = ",;\t|"
_QUOTED_NAMES = re.compile(rb'"[^"]*"([,;\t| ])"[^"]*"(?:\1"[^"]*")*\s*')
_SAMPLE_ROWS = 120
_SNIFFED_BYTES = 128 * 1024


@dataclasses.dataclass(frozen=True)
class Dialect:
    """How a CSV file is laid out: its delimiter, decimal mark and header."""

    delimiter: str
    style: spelling.Style
    names: list[str]
    unnamed: set[str]
    """The generated names, such as ``column_3``, of columns without a name in the header."""
    header_row: int
    start: int
    """The offset of what follows the header."""
    skipped: int
    """How many rows above the header are not blank."""
    header_cells: int
    """How many cells the header has, with the one that row names lack."""
    has_row_names: bool


class _Row(NamedTuple):
    number: int
    stop: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """How many cells it has, without the empty ones at its end."""
        if self.cells and self.cells[-1]:
            return len(self.cells)
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)


def sniff(head: bytes, options: ReadOptions) -> Dialect | None:
    """Detects the dialect from ``head``, which is whole lines of UTF-8. None if all are blank."""
    lines = head.splitlines(keepends=True)
    delimiter = options.delimiter or _delimiter(lines, options.quote_character)
    if not (rows := _sample(lines, delimiter, options.quote_character)):
        return None
    has_row_names = options.row_names or _is_from_r(head, rows)
    if options.header_row == 0:
        header = _Row(0, 0, [""] * len(rows[0].cells))
    elif options.header_row:
        header = next((row for row in rows if row.number == options.header_row), _Row(0, 0, []))
        if not header.cells:
            raise ReadError(f"row {options.header_row} is blank, so it is not the header.")
    else:
        header = rows[0] if has_row_names or _lacks_one_name(rows, delimiter) else _header(rows)
    body = [row for row in rows if row.number > header.number]
    if has_row_names := has_row_names and header.number > 0:
        header = header._replace(cells=["", *header.cells])
    check_width(len(cells := _widened(header, body)))
    _check_cells(header, len(cells), body, options.row_names)
    names = distinct(cell or f"column_{at}" for at, cell in enumerate(cells, 1))
    columns = zip(*(row.cells for row in body if len(row.cells) == len(cells)), strict=True)
    return Dialect(
        delimiter=delimiter,
        style=spelling.style(columns, delimiter, options),
        names=names,
        unnamed={name for name, cell in zip(names, cells, strict=True) if not cell},
        header_row=header.number,
        start=header.stop,
        skipped=sum(row.number < header.number for row in rows),
        header_cells=len(header.cells),
        has_row_names=has_row_names,
    )


def _is_from_r(head: bytes, rows: Sequence[_Row]) -> bool:
    """Whether this is what R's ``write.table`` writes by default.

    Each row starts with its own name, in quotes. The header is in quotes too, and one cell shorter.
    """
    header, *body = rows
    names, counting = [row.cells[0] for row in body], [str(n) for n in range(1, len(rows))]
    return (
        {len(row.cells) for row in body} == {len(header.cells) + 1}
        and (header.number, body[0].number) == (1, 2)
        and head.count(b'"', 0, header.stop) >= 2 * len(header.cells)
        and all(head.startswith(b'"', start) for start in (0, *(row.stop for row in rows[:-1])))
        and len(set(names)) == len(names)
        # Rows may also just end in a delimiter.
        and (any(row.cells[-1] for row in body) or names == counting)
        # One cell above two columns may be a title.
        and (len(header.cells) > 1 or all(map(str.isdecimal, names)))
    )


def _lacks_one_name(rows: Sequence[_Row], delimiter: str) -> bool:
    """Whether the first row is a short header, and not a title, which may have commas."""
    first, *body = rows
    return (
        delimiter != ","
        and {len(row.cells) for row in body} == {first.extent + 1}
        and first.extent == len(first.cells) > 1
        and body[0].number == first.number + 1
    )


def _check_cells(header: _Row, width: int, body: Sequence[_Row], row_names: bool) -> None:
    if any("\0" in cell for cell in header.cells):
        raise ReadError(f"row {header.number}, the header, has a NUL byte. Remove it.")
    widths = [len(row.cells) for row in body]
    if row_names and body and max(widths) < width:
        raise ReadError("no row has a cell more than the header, so leave out --row-names.")
    if body and min(widths) > width:
        one_more = _most_common(widths) == width + 1 and not row_names
        advice = "If each starts with its row name, as R writes them, pass --row-names. Else, name"
        raise ReadError(
            f"the rows all have more cells than the {width:,} of the header, row {header.number}. "
            f"{advice if one_more else 'Name'} each column in the header, or pass --header-row."
        )


def _sample(lines: Sequence[bytes], delimiter: str, quote: str) -> list[_Row]:
    """The first rows that are not blank."""
    reader = csv.reader(
        (line.decode(errors="replace") for line in lines),
        delimiter=delimiter,
        quotechar=None if quote == "none" else quote,
        quoting=csv.QUOTE_NONE if quote == "none" else csv.QUOTE_MINIMAL,
        skipinitialspace=delimiter != " ",
    )
    stops = [0, *itertools.accumulate(map(len, lines))]
    rows: list[_Row] = []
    with contextlib.suppress(csv.Error):  # A cell too large for `csv` only ends the sample.
        for number, cells in enumerate(reader, 1):
            if any(stripped := list(map(str.strip, cells))):
                rows.append(_Row(number, stops[reader.line_num], stripped))
            if len(rows) == _SAMPLE_ROWS:
                break
    return rows


def _delimiter(lines: Sequence[bytes], quote: str) -> str:
    """The delimiter under which most rows have as many cells as the header.

    If several candidates occur in the sample, the one that DuckDB's sniffer proposes wins a tie.
    """
    sample = re.sub(rb'"[^"]*"', b"x", b"".join(lines[:_SAMPLE_ROWS]))
    present = [delimiter for delimiter in _DELIMITERS if delimiter.encode() in sample]
    # A space, which is the default of R's write.table, is otherwise never taken for a delimiter.
    quoted = _QUOTED_NAMES.fullmatch(b"".join(lines[:1]))
    if quoted and quote == '"' and not (present and quoted[1] == b" "):
        return quoted[1].decode()
    if present in ([], [","]):
        return ","
    if len(present) == 1:
        return present[0] if _is_table(lines, present[0], quote) else ","

    def agreement(delimiter: str) -> tuple[bool, int]:
        rows = _sample(lines, delimiter, quote)
        width = len(rows[_titles(rows)].cells) if rows else 0
        return width > 1, sum(len(row.cells) == width for row in rows[_titles(rows) :])

    return max([*_proposals(lines), *present], key=agreement)


def _is_table(lines: Sequence[bytes], delimiter: str, quote: str) -> bool:
    """False for a single column, only some of whose values hold the delimiter."""
    rows = _sample(lines, delimiter, quote)
    return 2 * sum(len(row.cells) > 1 for row in rows) >= len(rows)


def _proposals(lines: Sequence[bytes]) -> Iterator[str]:
    import duckdb  # Imported late: most files have only one candidate delimiter.

    head = b"".join(lines[:_SAMPLE_ROWS])[:_SNIFFED_BYTES].decode(errors="replace")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as file:
        print(*head.splitlines(), sep="\n", file=file, flush=True)
        query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true)"
        with contextlib.suppress(duckdb.Error), duckdb.connect(config={"threads": 1}) as database:
            yield from (row[0] for row in database.execute(query, [file.name]).fetchall())


def _titles(rows: Sequence[_Row]) -> int:
    """How many rows stand above the header, which is the first to span most of the table."""
    extents = [row.extent for row in rows]
    usual = max(_most_common(extents), min(2, _most_common(len(row.cells) for row in rows)))
    for at, (row, below) in enumerate(itertools.zip_longest(rows, rows[1:])):
        apart = below and (below.number > row.number + 1 or _could_be_names(below))
        if row.extent >= usual or (2 * row.extent > usual and not apart):
            return at
    return 0


def _header(rows: Sequence[_Row]) -> _Row:
    header = rows[_titles(rows)]
    values = [spelling.value(cell.replace(",", ".")) for cell in header.cells if cell]
    numbers = [value for value in values if type(value) in (int, float)]
    # pandas names unnamed columns 0, 1, 2, ..., so such a row is a header.
    counting = numbers == list(range(len(numbers))) and len(numbers) > 1
    if not counting and (len(numbers) == len(values) or float in map(type, numbers)):
        raise ReadError(
            f"row {header.number} holds numbers where the names of columns should be. "
            "Pass --header-row 0 if there is no header, or else the number of its row."
        )
    return header


def _could_be_names(row: _Row) -> bool:
    return all(cell and not re.fullmatch(r"[-+\d.,]+", cell) for cell in row.cells[: row.extent])


def _widened(header: _Row, body: Sequence[_Row]) -> list[str]:
    """The header's cells, with trailing empty cells added or removed to match the rows' width."""
    width = _most_common(len(row.cells) for row in body) or len(header.cells)
    wider = (row for row in body if len(row.cells) == width > len(header.cells))
    filled = any(row.extent > len(header.cells) for row in wider)
    return (
        header.cells if filled or width < header.extent else (header.cells + [""] * width)[:width]
    )


def _most_common(numbers: Iterable[int]) -> int:
    counts = collections.Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number), default=0)
