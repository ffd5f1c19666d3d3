"""`harken export`: what a daemon has stored, as a table. Safe while the daemon runs."""

import argparse
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from itertools import islice
from pathlib import Path

from harken.atomic import replacing
from harken.cli.options import add_filter_arguments, utc_time
from harken.errors import HarkenError
from harken.formats.destination import check_not_audio, format_of, is_folder, open_destination
from harken.formats.tables import EFFORT_COLUMNS, FORMATS, Csv, JsonLines, csv_lines
from harken.messages import Detection, Event, encode
from harken.outputs.store import queries
from harken.outputs.store.corrections import Corrections
from harken.outputs.store.database import open_for_reading
from harken.species_list import listed_places, read_species

_BATCH_EVENTS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, required=True, metavar="DIR", help="the daemon's state folder")
    add("--format", choices=FORMATS, help="default: by the output's name, or jsonl")
    add("--type", choices=["detection", "cluster", "effort"], help="write only these")
    add("--since", type=utc_time, metavar="TIME", help="from this time (UTC unless it says)")
    add("--until", type=utc_time, metavar="TIME", help="up to, but not including, this time")
    add(
        "--reviews",
        choices=["apply", "only", "ignore"],
        default="apply",
        help="apply people's reviews and names (the default), write only what they have "
        "reviewed, or ignore them",
    )
    add_filter_arguments(parser)
    add("-o", "--output", help="a file, or a folder for a table for each recording")


def run(arguments: argparse.Namespace) -> int:
    arguments.format = arguments.format or format_of(arguments.output)
    try:
        if not (database := open_for_reading(arguments.state)):
            raise HarkenError(f"{arguments.state}: no daemon has stored anything here")
        with closing(database):
            (_write_effort if arguments.type == "effort" else _write_events)(database, arguments)
    except sqlite3.Error as error:
        raise HarkenError(f"{arguments.state}: cannot read the store: {error}") from error
    return 0


def _write_events(database: sqlite3.Connection, arguments: argparse.Namespace) -> None:
    kind, span = FORMATS[arguments.format], (arguments.since, arguments.until)
    batches = _chooser(database, arguments)
    recordings = queries.events_by_recording(database, *span)
    with open_destination(kind, arguments.output, [each[0] for each in recordings]) as sink:
        if isinstance(sink, JsonLines | Csv):  # their rows stand alone, so sources may interleave
            for batch in batches(queries.events_between(database, *span)):
                sink.write(batch)
            return
        for recording, duration_s, events in recordings:
            sink.begin(recording)
            for batch in batches(events()):
                sink.write(batch)
            sink.end(duration_s)


def _chooser(
    database: sqlite3.Connection, arguments: argparse.Namespace
) -> Callable[[Iterator[Event]], Iterator[list[Event]]]:
    """A function from stored events to batches of those to write."""
    types = (arguments.type,) if arguments.type else FORMATS[arguments.format].default_types
    corrections = Corrections(database)
    known = list(corrections.labels.values())
    species = read_species(arguments.species or ())
    labels = {known[place].label for place in listed_places(known, species, owner="the store")}

    def is_wanted(event: Event) -> bool:
        if isinstance(event, Detection) and (
            event.score < (arguments.threshold or 0) or (species and event.label not in labels)
        ):
            return False
        return event.type.startswith(types)

    def batches(events: Iterator[Event]) -> Iterator[list[Event]]:
        if arguments.reviews == "only":
            events = filter(corrections.is_reviewed, events)
        if arguments.reviews != "ignore":
            events = filter(None, map(corrections.apply, events))
        wanted = filter(is_wanted, events)
        return iter(lambda: list(islice(wanted, _BATCH_EVENTS)), [])

    return batches


def _write_effort(database: sqlite3.Connection, arguments: argparse.Namespace) -> None:
    if arguments.format not in ("jsonl", "csv"):
        raise HarkenError("effort comes as jsonl or csv")
    spans = queries.effort_between(database, arguments.since, arguments.until)
    if path := arguments.output and Path(arguments.output):
        if is_folder(arguments.output):
            path.mkdir(parents=True, exist_ok=True)
            path /= f"effort.{arguments.format}"
        check_not_audio(path)
    with replacing(path) if path else nullcontext(sys.stdout.buffer) as out:
        if arguments.format == "jsonl":
            out.writelines(encode(span) + b"\n" for span in spans)
        else:
            rows = ([getattr(span, column) for column in EFFORT_COLUMNS] for span in spans)
            out.write(csv_lines([EFFORT_COLUMNS, *rows]))
