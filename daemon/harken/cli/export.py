"""`harken export`: what a store holds, as a table. Safe while its daemon runs."""

import argparse
import logging
from pathlib import Path

from harken.cli.options import add_filter_arguments, utc_time
from harken.errors import HarkenError
from harken.formats.destination import format_of, is_folder
from harken.formats.tables import FORMATS, chosen_types
from harken.outputs.export import write_effort, write_results
from harken.results import check_unprotected
from harken.species_list import chosen_places, read_species
from harken.store.database import Database, reading
from harken.store.labels import Labels
from harken.store.results import Query, Results, Rethreshold, omissions
from harken.thresholds import read_thresholds, thresholds_by_place

_OWNER = "the store"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, required=True, metavar="DIR", help="the state folder")
    add("--format", choices=FORMATS, help="default: by the output's name, or jsonl")
    add("--type", choices=["detection", "cluster", "all", "effort"], help="write only these")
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
    form = arguments.format or format_of(arguments.output)
    if arguments.output and not is_folder(arguments.output):
        lists = [*(arguments.species or ()), *(arguments.exclude or ()), arguments.thresholds]
        check_unprotected(Path(arguments.output), inputs=lists)
    with reading(arguments.state) as database:
        has_species = Labels(database).has_classes()
        query = Query(
            types=chosen_types(FORMATS[form], arguments.type, has_species=has_species),
            since=arguments.since,
            until=arguments.until,
            reviews=arguments.reviews,
            rethreshold=_rethreshold(database, arguments),
            each_window=FORMATS[form].each_window,
        )
        results = Results(database, query)
        for warning in results.check_thresholds() + omissions(database, query):
            log.warning("%s", warning)
        if arguments.type != "effort":
            labels = _chosen_labels(database, arguments)
            write_results(results, FORMATS[form], arguments.output, labels=labels)
        elif form in ("jsonl", "csv"):
            write_effort(results.effort(), form, arguments.output)
        else:
            raise HarkenError("effort comes as jsonl or csv")
    return 0


def _chosen_labels(database: Database, arguments: argparse.Namespace) -> set[str] | None:
    if not (arguments.species or arguments.exclude):
        return None
    known = Labels(database).known()
    species, exclude = (read_species(each or ()) for each in (arguments.species, arguments.exclude))
    return {known[at].label for at in chosen_places(known, species, exclude, owner=_OWNER)}


def _rethreshold(database: Database, arguments: argparse.Namespace) -> Rethreshold | None:
    own: dict[str, float] = {}
    if arguments.thresholds:
        known, table = Labels(database).known(), read_thresholds(arguments.thresholds)
        by_place = thresholds_by_place(known, table, owner=_OWNER)
        own = {known[at].label: threshold for at, threshold in by_place.items()}
    if not (own or arguments.threshold):
        return None
    return lambda each: own.get(each.label, arguments.threshold)
