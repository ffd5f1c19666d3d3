"""Messages as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import datetime

_WHERE = ("type", "source", "file", "channel", "start_s", "end_s", "time", "time_source", "model")
EVENT_COLUMNS = (
    *_WHERE,
    *("label", "scientific_name", "common_name", "score"),
    *("cluster", "probability", "new", "low_hz", "high_hz", "change", "other", "mixture"),
)
EFFORT_COLUMNS = ("source", "file", "channels", "start_s", "end_s", "time", "model")


def cell(value: object) -> object:
    """A value as a spreadsheet should see it: text that starts like a formula stays text."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def csv_line(values: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(cell, values))
    return text.getvalue().encode()


def csv_row(record: object, columns: Sequence[str]) -> bytes:
    """A column that this kind of record lacks is left empty."""
    return csv_line(getattr(record, column, None) for column in columns)
