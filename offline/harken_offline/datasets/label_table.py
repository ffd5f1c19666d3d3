"""Tables that give each file's labels, and tables that name the classes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from harken.errors import HarkenError
from harken.formats.delimited import Table, TableRow, column_key, is_number, read_table
from harken.species import SoundClass
from harken_offline.datasets.events import FILE_COLUMNS, find_label_column
from harken_offline.datasets.spelling import is_missing

_CLASS_COLUMNS = ("label", "class name", "class", "labels", "code", "Species Code")
_COMMON_COLUMNS = ("common_name", "English name", "common")
_SCIENTIFIC_COLUMNS = ("scientific_name", "Latin name", "scientific")
_TICKED = re.compile(r"1|t(rue)?|y(es)?|present|[x+\u2713\u2714]", re.IGNORECASE)
_UNTICKED = re.compile(r"(0|f(alse)?|no?|absent|-)?", re.IGNORECASE)
_COUNT = re.compile(r"[1-9]\d{0,8}")
# Columns that describe a file rather than name a sound, whatever they hold.
_NOT_A_CLASS = re.compile(
    r"(.*_)?(fold|group|site|split|train|test|channel|count)|card_.*|year|month|day|hour|minute|"
    r"(duration|length)(_.*)?|recorder|observer|plot|visit|treatment|quality|rating|checked|"
    r"verified|reviewed|validated|usable|comments?|remarks?|notes?"
)
_PLAIN_TICK = re.compile(r"1|0|true|false|yes|no|x|", re.IGNORECASE)
# With one of these words or units in its name, only a column of plain ticks is a class.
_DESCRIBING_NAME = re.compile(
    r"(.*_)?(id|index|number|total|richness|abundance|individuals|score|confidence|kfold|folds|"
    r"cv|batch|segment|offset|overlap|start|end|week|year|month|duration|station|transect|device|"
    r"recorder|observer|plot|visit|channels|stereo|gain|snr|level|clipped|quality|rating|grade|"
    r"checked|verified|reviewed|weather|wind|beaufort|rain|cloud|temp|temperature|humidity|"
    r"habitat|elevation|altitude|depth|distance|sex|age)(_.*)?|"
    r"(n|num|species|any)_[a-z]+|.*_(mm|cm|m|km|c|db|hz|khz|s|ms|sec|min)"
)
_MOST_SMALLEST_COUNT = 9  # a column whose numbers all lie above this holds years, heights or such


def table_labels(
    table: Table, *, label_column: str | None = None
) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Each row's file, labels and cells. Labels stand in one column, or tick a column each."""
    file = table.column(FILE_COLUMNS)
    rows = table.rows
    for row in rows:
        if not row[file]:
            raise HarkenError(f"{table.path}, line {row.line}: names no audio file")
    label = find_label_column(table, label_column)
    ticked = _tick_columns(table) if label is None else {}
    if label is None and not ticked and rows:
        raise HarkenError(f"{table.path}: found no 'labels' column; name it with --label-column")
    for row in rows:
        labels = [name for column, name in ticked.items() if _is_mark(_plain(row[column]))]
        labels += [name.strip() for name in re.split(r"[;,|\n]", row[label]) if name.strip()]
        cells = {title: row[at] for at, title in enumerate(table.header) if at not in ticked}
        yield row[file], labels, cells


def read_classes(path: Path) -> list[SoundClass]:
    """A table of `label`, and optionally `common_name` and `scientific_name`."""
    table = read_table(path, known_by=_CLASS_COLUMNS)
    label, common, scientific = map(
        table.column, (_CLASS_COLUMNS, _COMMON_COLUMNS, _SCIENTIFIC_COLUMNS)
    )
    classes: dict[str, SoundClass] = {}
    for row in table.rows:
        if not row[label]:
            raise HarkenError(f"{path}, line {row.line}: has no label")
        named = SoundClass(
            label=row[label],
            common_name=row[common] or None,
            scientific_name=row[scientific] or None,
        )
        if classes.setdefault(named.label, named) != named:
            raise HarkenError(f"{path}, line {row.line}: {named.label!r} already has other names")
    if not classes:
        raise HarkenError(f"{path}: lists no classes")
    return list(classes.values())


def _tick_columns(table: Table) -> dict[int, str]:
    """The columns of classes. A numbered one takes its name from a row above it."""
    above = max([TableRow(0, []), *table.above_header], key=lambda row: len(set(row.cells)))
    names = [(is_number(title) and above[at]) or title for at, title in enumerate(table.header)]
    return {
        column: name
        for column, name in enumerate(names)
        if name
        and not _NOT_A_CLASS.fullmatch(column_key(name))
        and _is_of_a_class(table, column, name)
    }


def _is_of_a_class(table: Table, column: int, name: str) -> bool:
    """Whether the column holds ticks or counts. Raises `HarkenError` if that is in doubt."""

    def doubt(cell: str, cause: str) -> HarkenError:
        line = next(row.line for row in table.rows if _plain(row[column]) == cell)
        return HarkenError(
            f"{table.path}, line {line}: {cell!r} under {name!r} {cause}; write 1 or 0 in that "
            f"column, or name it '{name} group' if it is no class"
        )

    cells = [_plain(row[column]) for row in table.rows]
    is_plain = all(map(_PLAIN_TICK.fullmatch, cells))
    if not is_plain and _DESCRIBING_NAME.fullmatch(column_key(name)):
        return False
    missing = list(filter(is_missing, cells))
    filled = [cell for cell in cells if not (_UNTICKED.fullmatch(cell) or is_missing(cell))]
    marks, others = list(filter(_is_mark, filled)), list(filterfalse(_is_mark, filled))
    counts = list(filterfalse(_TICKED.fullmatch, marks))
    if not marks:
        return not (others or missing)
    if counts and not _may_be_counts(marks, n_rows=len(cells), n_filled=len(filled)):
        return False
    if others:
        # One word beside ticks may be a way to write 0. Many are notes, and decimals are measures.
        if len(others) < len(marks) or (len(set(others)) == 1 and not is_number(others[0])):
            raise doubt(others[0], "is neither 1 nor 0")
        return False
    if missing and any(cell and _UNTICKED.fullmatch(cell) for cell in cells):
        raise doubt(missing[0], "may mean absent or not checked")
    if counts and len(marks) > len(cells) / 2:  # most classes are absent from most files
        raise doubt(counts[0], "may be a count or may describe the file")
    return True


def _plain(cell: str) -> str:
    """A whole number in its digits, however it is written: NumPy saves 1 as 1.000e+00."""
    with suppress(ValueError):
        if (number := float(cell.replace(",", "."))).is_integer():
            return str(int(number))
    return cell


def _is_mark(cell: str) -> bool:
    return bool(_TICKED.fullmatch(cell) or _COUNT.fullmatch(cell))


def _may_be_counts(marks: list[str], *, n_rows: int, n_filled: int) -> bool:
    """Counts of a sound are 0 in some files and small in some, and do not number the rows."""
    numbers = {int(mark) if _COUNT.fullmatch(mark) else 1 for mark in marks}
    is_row_number = len(numbers) == n_rows - 1  # pandas writes these, from 0
    return n_filled < n_rows and min(numbers) <= _MOST_SMALLEST_COUNT and not is_row_number
