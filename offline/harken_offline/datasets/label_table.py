"""Tables that give each file's labels, and tables that name the classes."""

import re
from collections.abc import Iterator
from pathlib import Path

from harken.errors import HarkenError
from harken.formats.delimited import Table, TableRow, column_key, is_number, read_table
from harken.species import SoundClass
from harken_offline.datasets.events import FILE_COLUMNS, find_label_column

_CLASS_COLUMNS = ("label", "class name", "class", "labels", "code", "Species Code")
_COMMON_COLUMNS = ("common_name", "English name", "common")
_SCIENTIFIC_COLUMNS = ("scientific_name", "Latin name", "scientific")
_TICKED = re.compile(r"1([.,]0+)?|true|yes|x", re.IGNORECASE)
_UNTICKED = re.compile(r"(0([.,]0+)?|false|no)?", re.IGNORECASE)
# Columns of ones and zeros that describe a file rather than name a sound.
_NOT_A_CLASS = re.compile(r"(.*_)?(fold|group|site|split|train|test|channel|count)|card_.*")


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
    ticked = _tick_columns(table, rows) if label is None else {}
    if label is None and not ticked and rows:
        raise HarkenError(f"{table.path}: found no 'labels' column; name it with --label-column")
    for row in rows:
        labels = [name for column, name in ticked.items() if _TICKED.fullmatch(row[column])]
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


def _tick_columns(table: Table, rows: list[TableRow]) -> dict[int, str]:
    """Columns that hold only ticks. A numbered one takes its name from a row above it."""
    above = max([TableRow(0, []), *table.above_header], key=lambda row: len(set(row.cells)))
    ticked = {}
    for column, title in enumerate(table.header):
        name = (is_number(title) and above[column]) or title
        if not name or _NOT_A_CLASS.fullmatch(column_key(name)):
            continue
        marks = [row for row in rows if not _UNTICKED.fullmatch(row[column])]
        others = [row for row in marks if not _TICKED.fullmatch(row[column])]
        if not others:
            ticked[column] = name
        elif len(others) < len(marks) / 2 and not any(row[column].isdigit() for row in others):
            raise HarkenError(
                f"{table.path}, line {others[0].line}: {others[0][column]!r} under {name!r} "
                "is neither 1 nor 0"
            )
    return ticked
