"""`harken export`: what a store holds, as a table. Safe while its daemon runs."""

import argparse
import logging
from pathlib import Path

from harken.cli.options import add_filter_arguments, utc_time
from harken.errors import HarkenError
from harken.formats.destination import format_of
from harken.formats.tables import FORMATS, chosen_types
from harken.outputs.export import write_effort, write_results
from harken.species_list import listed_places, read_species
from harken.store.database import Database, reading
from harken.store.labels import Labels
from harken.store.results import Query, Results, omissions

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
    form, threshold = arguments.format or format_of(arguments.output), arguments.threshold
    with reading(arguments.state) as database:
        has_species = Labels(database).has_classes()
        query = Query(
            types=chosen_types(FORMATS[form], arguments.type, has_species=has_species),
            since=arguments.since,
            until=arguments.until,
            reviews=arguments.reviews,
            rethreshold=threshold and (lambda _: threshold),
        )
        results = Results(database, query)
        for warning in results.check_thresholds() + omissions(database, query):
            log.warning("%s", warning)
        if arguments.type != "effort":
            labels = _listed_labels(database, arguments.species)
            write_results(results, FORMATS[form], arguments.output, labels=labels)
        elif form in ("jsonl", "csv"):
            write_effort(results.effort(), form, arguments.output)
        else:
            raise HarkenError("effort comes as jsonl or csv")
    return 0


def _listed_labels(database: Database, species: list[str] | None) -> set[str] | None:
    if not species:
        return None
    known = Labels(database).known()
    return {
        known[at].label for at in listed_places(known, read_species(species), owner="the store")
    }
