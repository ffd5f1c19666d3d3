"""Events from Audacity's label files, with or without their frequency rows."""

from itertools import dropwhile
from pathlib import Path

from harken.formats.delimited import (
    SEPARATORS,
    NumberReader,
    TableRow,
    data_rows,
    is_number,
    split_rows,
)
from harken_offline.datasets.records import Event, check_times


def audacity_separator(path: Path, text: str) -> str | None:
    """The separator that makes the first row below any title start with two numbers."""
    for separator in f"{SEPARATORS} ":
        rows = split_rows(path, text[:10_000], separator)
        first = next(
            (row for row in rows if row[1] and not row[0].startswith("#")), TableRow(0, [])
        )
        if is_number(first[0]) and is_number(first[1]):
            return separator
    return None


def audacity_events(path: Path, text: str) -> list[Event]:
    separator = audacity_separator(path, text) or "\t"
    rows = list(dropwhile(lambda row: not row[1], data_rows(path, text, separator)))
    numbers = NumberReader(path, (cell for row in rows for cell in row.cells[:2]))
    events: list[Event] = []
    for row in rows:
        if row[0] == "\\" and events:
            low_hz, high_hz = (
                numbers.number(row[column], line=row.line, meaning="frequency") for column in (1, 2)
            )
            last = events[-1]
            band = (low_hz if low_hz >= 0 else None, high_hz if high_hz >= 0 else None)
            events[-1] = Event(last.start_s, last.end_s, last.label, *band)
            continue
        start_s = numbers.number(row[0], line=row.line, meaning="start")
        end_s = numbers.number(row[1], line=row.line, meaning="end")
        check_times(f"{path}, line {row.line}", start_s, end_s)
        # After a tab may come BirdNET's confidence; after a space, more of the label.
        label = " ".join(row.cells[2:]).strip() if separator == " " else row[2]
        events.append(Event(start_s, end_s, label))
    return events
