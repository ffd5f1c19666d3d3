"""Delimited text as people save it: the one place where tables are parsed."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harken.errors import HarkenError
from harken.text import MAX_TEXT_BYTES, read_text

MAX_ROWS_ABOVE_HEADER = 50
SEPARATORS = "\t,;|"

_INVISIBLE = {0x00: None, 0x200B: None, 0xFEFF: None, 0xA0: " "}
# A cell of a tab-separated line that starts with a quote. Group 1 is set unless it is quoted whole.
_STARTS_WITH_QUOTE = re.compile(
    r"""(?<![^\t\n]) *+(?:"(?:(?:[^"\n]|"")*+|(?:[^"\t]|"")*+)" *(?![^\t\n])|("[^\t\n]*))"""
)
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_GROUPED_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?")


@dataclass(frozen=True, slots=True)
class TableRow:
    line: int
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        """The cell, which is empty when the table or this row lacks the column."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True, slots=True)
class Table:
    path: Path
    header: list[str]
    rows: list[TableRow]
    above_header: list[TableRow]

    def column(self, names: Iterable[str]) -> int | None:
        """The column with the earliest of `names`, whatever its case and punctuation."""
        keys = [column_key(cell) for cell in self.header]
        for name in map(column_key, names):
            if keys.count(name) > 1:
                title = self.header[keys.index(name)]
                raise HarkenError(f"{self.path}: two columns are named {title!r}; rename one")
            if name in keys:
                return keys.index(name)
        return None


def column_key(name: str) -> str:
    """`Begin Time (s)` and `begin_time_s` name the same column."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


def split_rows(path: Path, text: str, separator: str) -> Iterator[TableRow]:
    """The rows that hold anything, with spaces trimmed from each cell."""
    if separator == "\t" and '"' in text:
        text = _STARTS_WITH_QUOTE.sub(_quoted, text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.translate(_INVISIBLE).strip() for cell in cells]
            if any(cells):
                yield TableRow(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise HarkenError(f"{path}, line {line}: {error}; is a quote left open?") from error


def _quoted(cell: re.Match[str]) -> str:
    """Audacity and Raven quote nothing, so a quote that opens a label is part of it."""
    return '"' + cell[1].replace('"', '""') + '"' if cell[1] else cell[0]


def data_rows(path: Path, text: str, separator: str) -> list[TableRow]:
    """Like `split_rows`, without comments, code fences and rows of totals."""
    rows = []
    for row in split_rows(path, text, separator):
        if any("\n" in cell and separator in cell.partition("\n")[2] for cell in row.cells):
            raise HarkenError(f"{path}, line {row.line}: a quote is left open")
        is_remark = row[0].startswith(("#", "```")) and not any(row.cells[1:])
        is_total = next(filter(None, row.cells)).casefold().rstrip(":") in ("total", "totals")
        if not is_remark and not is_total:
            rows.append(row)
    return rows


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_ungrouped(cell)))


def read_table(
    path: Path,
    *,
    known_by: Collection[str],
    optional: Collection[str] = (),
    max_bytes: int = MAX_TEXT_BYTES,
) -> Table:
    """Read the table whose header has one of the columns `known_by`."""
    table = find_table(
        path, read_text(path, max_bytes=max_bytes), known_by=known_by, optional=optional
    )
    if table is None:
        raise HarkenError(f"{path}: found no header with a {next(iter(known_by))!r} column")
    return table


def find_table(
    path: Path, text: str, *, known_by: Collection[str], optional: Collection[str] = ()
) -> Table | None:
    """Like `read_table`, but None when there is no such header.

    Of the rows near the top that name such a column, the header is the one with the most `optional`
    columns, and then the widest. That also settles the separator and passes over titles.
    """
    keys, optional_keys = set(map(column_key, known_by)), set(map(column_key, optional))

    def likeness(row: TableRow) -> tuple[int, int]:
        n_optional = len(optional_keys.intersection(map(column_key, row.cells)))
        return n_optional, sum(map(bool, row.cells))

    top = "\n".join(text.split("\n", MAX_ROWS_ABOVE_HEADER + 1)[: MAX_ROWS_ABOVE_HEADER + 1])
    candidates = [
        (separator, row)
        for separator in SEPARATORS
        for row in split_rows(path, top, separator)
        if keys.intersection(map(column_key, row.cells))
    ]
    if not candidates:
        return None
    separator, header = max(candidates, key=lambda found: likeness(found[1]))
    rows = data_rows(path, text, separator)
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    for row in body:
        if any(row.cells[len(header.cells) :]):
            raise HarkenError(
                f"{path}, line {row.line}: more cells than the header has columns; "
                f"put quotes around text that holds {separator!r}"
            )
    return Table(path, header.cells, body, [row for row in rows if row.line < header.line])


class NumberReader:
    """Reads a table's numbers, taking the decimal mark from those that leave no doubt."""

    def __init__(self, path: Path, cells: Iterable[str]) -> None:
        self._path = path
        numbers = [text for text in map(_ungrouped, cells) if _NUMBER.fullmatch(text)]
        marks = {_decimal_mark(text) for text in numbers} - {None}
        self._mark = marks.pop() if len(marks) == 1 else None

    def number(self, cell: str, *, line: int, meaning: str) -> float:
        """A finite number, or a time written as m:ss or h:mm:ss."""
        if clock := _CLOCK_TIME.fullmatch(cell):
            hours, minutes, seconds = clock.groups("0")
            return int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
        text = _ungrouped(cell)
        where = f"{self._path}, line {line}: {meaning} {cell!r}"
        mark = _decimal_mark(text) or self._mark
        if mark is None and _GROUPED_OR_DECIMAL.fullmatch(text) and "," in text:
            raise HarkenError(f"{where} may be thousands or a decimal; write it with a point")
        grouping = "." if mark == "," else ","
        if grouping in text and not re.fullmatch(r"[+-]?\d{1,3}([.,]\d{3})+([.,]\d*)?", text):
            raise HarkenError(f"{where} is not a number")
        try:
            value = float(text.replace(grouping, "").replace(",", "."))
        except ValueError:
            raise HarkenError(f"{where} is not a number") from None
        if not math.isfinite(value):
            raise HarkenError(f"{where} is not a finite number")
        return value


def _ungrouped(cell: str) -> str:
    return re.sub(r"[\s'\u2019]", "", cell).replace("\u2212", "-")


def _decimal_mark(text: str) -> str | None:
    """The decimal mark, if this number alone shows it."""
    marks = re.findall(r"[.,]", text)
    if not marks or _GROUPED_OR_DECIMAL.fullmatch(text):
        return None
    if len(marks) > 1 and len(set(marks)) == 1:
        return "." if marks[0] == "," else ","
    return marks[-1]


def required_column(table: Table, name: str) -> int:
    """The index of the column that a user has named, or that a format must have."""
    if (column := table.column([name])) is None:
        raise HarkenError(f"{table.path}: no column {name!r}; it has {', '.join(table.header)}")
    return column
