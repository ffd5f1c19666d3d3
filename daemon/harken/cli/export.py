"""`harken export`: what a daemon has stored, as a table. Safe while the daemon runs."""

import argparse
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import closing, nullcontext
from pathlib import Path

from harken.atomic import replacing
from harken.cli.options import utc_time
from harken.errors import HarkenError
from harken.messages import encode
from harken.outputs.store import queries
from harken.outputs.store.database import open_for_reading
from harken.outputs.tables import EFFORT_COLUMNS, EVENT_COLUMNS, csv_line, csv_row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, required=True, metavar="DIR", help="the daemon's state folder")
    add("--format", choices=["jsonl", "csv"], default="jsonl")
    add("--type", choices=["detection", "cluster", "effort"], help="default: all but effort")
    add("--since", type=utc_time, metavar="TIME", help="from this time (UTC unless it says)")
    add("--until", type=utc_time, metavar="TIME", help="up to, but not including, this time")
    add("-o", "--output", type=Path, help="write here, not to standard output")


def run(arguments: argparse.Namespace) -> int:
    try:
        if not (database := open_for_reading(arguments.state)):
            raise HarkenError(f"{arguments.state}: no daemon has stored anything here")
        with closing(database):
            _write(database, arguments)
    except sqlite3.Error as error:
        raise HarkenError(f"{arguments.state}: cannot read the store: {error}") from error
    return 0


def _write(database: sqlite3.Connection, arguments: argparse.Namespace) -> None:
    records: Iterable[object]
    if arguments.type == "effort":
        records = queries.effort_between(database, arguments.since, arguments.until)
    else:
        events = queries.events_between(database, arguments.since, arguments.until)
        records = (each for each in events if each.topic.startswith(arguments.type or ""))
    columns = EFFORT_COLUMNS if arguments.type == "effort" else EVENT_COLUMNS
    with replacing(arguments.output) if arguments.output else nullcontext(sys.stdout.buffer) as out:
        if arguments.format == "csv":
            out.write(csv_line(columns))
            out.writelines(csv_row(record, columns) for record in records)
        else:
            out.writelines(encode(record) + b"\n" for record in records)
