"""`harken export`: what a store holds, as a table. Safe while its daemon runs."""

import argparse
import logging
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harken.cli.options import add_filter_arguments, utc_time
from harken.errors import HarkenError
from harken.formats.destination import format_of, is_folder
from harken.formats.tables import FORMATS, Csv, JsonLines, TableWriter, chosen_types, level_table
from harken.outputs.export import write_effort, write_results
from harken.result_files import check_unprotected
from harken.species_list import chosen_indices, read_species
from harken.store.database import Database, reading
from harken.store.labels import Labels
from harken.store.levels import has_levels
from harken.store.query import Query, Rethreshold, omissions
from harken.store.results import Results
from harken.survey.attribution import Attribution
from harken.survey.export import SURVEY_FORMATS, export_clips, export_survey, prepare_folder
from harken.survey.record import recorded, store_record
from harken.thresholds import read_threshold_table, thresholds_by_index

_OWNER = "the store"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, required=True, metavar="DIR", help="the state folder")
    add(
        "--format",
        choices=[*FORMATS, *SURVEY_FORMATS],
        help="default: by the output's name, or jsonl",
    )
    add(
        "--type",
        choices=["detection", "cluster", "level", "all", "effort"],
        help="write only these",
    )
    add("--since", type=utc_time, metavar="TIME", help="from this time (UTC unless it says)")
    add("--until", type=utc_time, metavar="TIME", help="up to, but not including, this time")
    add(
        "--reviews",
        choices=["apply", "all", "only", "ignore"],
        default="apply",
        help="apply people's reviews and names (the default), do that but keep what they have "
        "rejected, write only what they have reviewed, or ignore them",
    )
    add_filter_arguments(parser)
    add("-o", "--output", help="a file, or a folder for a table for each recording")
    add("--clips", type=Path, metavar="DIR", help="write the audio of each result here too")
    add = parser.add_argument_group("what a Darwin Core archive says of itself").add_argument
    add("--title", type=str.strip, metavar="TEXT", help="default: its sites and dates")
    add("--owner", type=str.strip, metavar="NAME", help="the person whose data it is")
    add("--organisation", "--organization", type=str.strip, metavar="NAME")
    add("--email", type=str.strip, metavar="ADDRESS", help="for questions about it")
    add("--licence", "--license", type=str.strip, help="CC0-1.0, CC-BY-4.0, CC-BY-NC-4.0 or a text")


def run(arguments: argparse.Namespace) -> int:
    output = arguments.output
    is_zip = (output or "").lower().endswith(".zip")
    format_name = arguments.format or ("dwc" if is_zip else format_of(output))
    kind = level_table(format_name) if arguments.type == "level" else FORMATS.get(format_name, Csv)
    if arguments.type == "level" and arguments.clips:
        raise HarkenError("sound levels have no clips")
    attribution = Attribution(*(getattr(arguments, name) for name in Attribution._fields))
    if format_name != "dwc" and (
        stated := [name for name, text in attribution._asdict().items() if text]
    ):
        raise HarkenError(f"--{stated[0]} is for --format dwc")
    if output and not is_folder(output):
        lists = [*(arguments.species or ()), *(arguments.exclude or ()), arguments.thresholds]
        check_unprotected(Path(output), inputs=lists)
    with reading(arguments.state) as database:
        query, results, labels, notes = choose_results(database, arguments, kind)
        options = _recorded_options(arguments) | {"format": format_name}
        record = cache(lambda: store_record(database, query, "export", options, notes=notes))
        if arguments.type == "effort" and (format_name not in ("jsonl", "csv") or arguments.clips):
            raise HarkenError("effort comes as jsonl or csv, and has no clips")
        if arguments.clips:
            prepare_folder(arguments.clips, output)
        if format_name in SURVEY_FORMATS:
            are_listed = bool(arguments.species)
            export_survey(
                database,
                query,
                format_name,
                output,
                labels=labels,
                are_listed=are_listed,
                record=record(),
                attribution=attribution,
            )
        else:
            with recorded(output, record):
                if arguments.type == "effort":
                    write_effort(results.effort(), format_name, output)
                else:
                    write_results(results, kind, output, labels=labels)
        if arguments.clips:
            # Units are far more than detections, so they get clips only when they are asked for.
            types = chosen_types(Csv, arguments.type, has_species=Labels(database).has_classes())
            folder, query = arguments.clips, replace(query, types=types)
            export_clips(database, arguments.state, query, folder, labels=labels, record=record())
    return 0


class Chosen(NamedTuple):
    """`labels` are those to keep, if not all, and `notes` say what the results lack."""

    query: Query
    results: Results
    labels: set[str] | None
    notes: list[str]


def choose_results(
    database: Database, arguments: argparse.Namespace, kind: type[TableWriter]
) -> Chosen:
    has_species = Labels(database).has_classes()
    query = Query(
        types=chosen_types(kind, arguments.type, has_species=has_species),
        since=arguments.since,
        until=arguments.until,
        reviews=arguments.reviews,
        rethreshold=_rethreshold(database, arguments),
        each_window=kind.each_window,
        follow_merges=kind is not JsonLines,
    )
    results, labels = Results(database, query), _chosen_labels(database, arguments)
    notes = results.check_thresholds() + omissions(database, query)
    if arguments.type == "level" and not has_levels(database):
        notes.append("the store has no sound levels; analyse the audio with --levels")
    for warning in notes:
        log.warning("%s", warning)
    return Chosen(query, results, labels, notes)


def _recorded_options(arguments: argparse.Namespace) -> dict[str, object]:
    """The options for the record. It holds the names in a species list, as the file may change."""
    same = {name: getattr(arguments, name) for name in ("type", "since", "until", "reviews")}
    lists = {name: read_species(getattr(arguments, name) or ()) for name in ("species", "exclude")}
    return same | lists


def _chosen_labels(database: Database, arguments: argparse.Namespace) -> set[str] | None:
    if not (arguments.species or arguments.exclude):
        return None
    known = Labels(database).known()
    species, exclude = (read_species(each or ()) for each in (arguments.species, arguments.exclude))
    return {known[at].label for at in chosen_indices(known, species, exclude, owner=_OWNER)}


def _rethreshold(database: Database, arguments: argparse.Namespace) -> Rethreshold | None:
    own: dict[str, float] = {}
    if arguments.thresholds:
        known, table = Labels(database).known(), read_threshold_table(arguments.thresholds)
        by_index = thresholds_by_index(known, table, owner=_OWNER)
        own = {known[at].label: threshold for at, threshold in by_index.items()}
    if not (own or arguments.threshold):
        return None
    return lambda each: own.get(each.label, arguments.threshold)
