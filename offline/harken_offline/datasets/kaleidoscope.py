"""Kaleidoscope's `id.csv`, `cluster.csv` and `meta.csv`, rewritten as an events table."""

from dataclasses import replace
from pathlib import PureWindowsPath

from harken.formats.delimited import NumberReader, Table, TableRow, column_key, required_column

IN_FILE = "IN FILE"
_EVENT_HEADER = ["file", "start_s", "end_s", "channel"]


def is_kaleidoscope(table: Table) -> bool:
    return table.column([IN_FILE]) is not None


def as_events_table(table: Table, *, label_column: str | None) -> Table:
    """A row for each species named. The labels are in `label`, and other columns are kept."""
    file, offset, duration, label = (
        required_column(table, name)
        for name in (IN_FILE, "OFFSET", "DURATION", label_column or "MANUAL ID")
    )
    root, folder, channel = (table.column([name]) for name in ("INDIR", "FOLDER", "CHANNEL"))
    header = [*_EVENT_HEADER, "label"]
    kept = [at for at, title in enumerate(table.header) if column_key(title) not in header]
    cells = (row[column] for row in table.rows for column in (offset, duration))
    numbers = NumberReader(table.path, cells)

    def number(row: TableRow, column: int) -> float:
        return numbers.number(row[column], line=row.line, meaning=table.header[column])

    rows = []
    for row in table.rows:
        name = str(PureWindowsPath(row[root], row[folder], row[file])) if row[file] else ""
        start_s = number(row, offset)
        times = [f"{start_s:.6f}", f"{start_s + number(row, duration):.6f}"]
        # Kaleidoscope counts channels from 0.
        side = str(int(number(row, channel)) + 1) if channel is not None and row[channel] else ""
        for species in map(str.strip, row[label].split(",")):
            named = "" if column_key(species) in ("noid", "no_id") else species
            rows.append(TableRow(row.line, [name, *times, side, named, *(row[at] for at in kept)]))
    return replace(table, header=header + [table.header[at] for at in kept], rows=rows)
