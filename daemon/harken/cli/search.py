"""`harken search`: examples in, the sounds most like them out."""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from harken.archive.searching import coverage_of, plan_search, search_files, searched_state
from harken.cli.options import add_expansion_argument, positive_int, with_arguments
from harken.config import Config
from harken.errors import HarkenError
from harken.formats.destination import check_not_audio, format_of
from harken.model.file import Model
from harken.model.station import given_model
from harken.result_files import check_replaceable, writing
from harken.retrieval.answers import HitAnswer, read_answers
from harken.retrieval.example import Example, Limits, read_example
from harken.retrieval.hits import DEFAULT_TOP, Hit, Search
from harken.retrieval.query import SearchQuery
from harken.retrieval.tables import HIT_FORMATS, hits_table

BOX_OPTIONS = ("start", "end", "low", "high", "channel")

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("examples", nargs="+", type=Path, metavar="EXAMPLE", help="a file that holds the sound")
    each = "; once for all examples, or once for each"
    add("--start", type=float, action="append", metavar="S", help=f"where the sound starts{each}")
    add("--end", type=float, action="append", metavar="S", help="where it ends")
    add("--low", type=float, action="append", metavar="HZ", help="its lowest frequency")
    add("--high", type=float, action="append", metavar="HZ", help="its highest frequency")
    add("--channel", type=positive_int, action="append", metavar="N", help="default: the loudest")
    add(
        "--in",
        dest="paths",
        nargs="+",
        action="extend",
        type=Path,
        metavar="PATH",
        help="search these files and folders",
    )
    add("--state", type=Path, metavar="DIR", help="search what this store has heard")
    add("--top", type=positive_int, metavar="N", help=f"hits to give (default: {DEFAULT_TOP})")
    add(
        "--answers",
        type=Path,
        action="append",
        metavar="FILE",
        help="earlier hits, with yes or no under `answer`; may be repeated",
    )
    add("--format", choices=HIT_FORMATS, help="default: by the output's name, or jsonl")
    add("-o", "--output", type=Path, metavar="FILE")
    add("--model", help="whose embedding to use (default: the store's, or birds)")
    add("--sites", type=Path, metavar="FILE", help="a table of folders, names, places and zones")
    add("--timezone", metavar="ZONE", help="of file times that lack one: Europe/Paris, UTC+2")
    add_expansion_argument(parser)
    add("--workers", type=positive_int, metavar="N", help="threads (default: one for each core)")


def run(arguments: argparse.Namespace) -> int:
    paths, output = arguments.examples, arguments.output
    format_name = arguments.format or format_of(output and str(output))
    if format_name not in HIT_FORMATS:
        raise HarkenError(f"{output}: hits come only as {', '.join(HIT_FORMATS)}; give --format")
    examples = read_examples(paths, arguments)
    answers = [each for path in arguments.answers or () for each in read_answers(path)]
    search, hits = find(arguments, examples, answers, format_name=format_name)
    if not output:
        sys.stdout.buffer.write(hits_table(hits, format_name, search.durations_s))
    return 1 if search.problems else 0


def read_examples(paths: Sequence[Path], arguments: argparse.Namespace) -> list[Example]:
    return [
        read_example(path, limits, time_expansion=arguments.time_expansion)
        for path, limits in zip(paths, limits_of(arguments, len(paths)), strict=True)
    ]


def limits_of(arguments: argparse.Namespace, n_examples: int) -> list[Limits]:
    columns = []
    for name in BOX_OPTIONS:
        values = getattr(arguments, name) or [None]
        if len(values) not in (1, n_examples):
            raise HarkenError(f"give {name} once, or once for each of the {n_examples} example(s)")
        columns.append(values * (n_examples // len(values)))
    return list(map(Limits._make, zip(*columns, strict=True)))


def find(
    arguments: argparse.Namespace,
    examples: Sequence[Example],
    answers: Sequence[HitAnswer],
    *,
    model: Model | None = None,
    format_name: str = "jsonl",
) -> tuple[Search, list[Hit]]:
    """Run the search, and write its hits to the output if one is named."""
    state, output, top = arguments.state, arguments.output, arguments.top or DEFAULT_TOP
    if bool(state) == bool(arguments.paths):
        raise HarkenError("say where to search: either files and folders (--in), or --state")
    if state and (arguments.sites or arguments.timezone):
        raise HarkenError("a store has its sites and times already; give them to `harken analyze`")
    model = model or given_model(arguments.model, state)
    sites = argparse.Namespace(
        sites=arguments.sites, timezone=arguments.timezone, time_expansion=arguments.time_expansion
    )
    plan = None if state else plan_search(arguments.paths, with_arguments(Config(), sites), model)
    coverage = coverage_of(plan) if plan else None
    if output:
        check_not_audio(output)
        inputs = [*arguments.examples, *(arguments.answers or ()), arguments.sites]
        check_replaceable(output, coverage, inputs=inputs)
    query = SearchQuery(examples, model.species, gets_answers=bool(answers))
    log.info("searching for %s", "; ".join(each.describe() for each in examples))
    with ExitStack() as stack:
        file = output and stack.enter_context(writing(output, coverage))
        if plan:
            search = search_files(
                query, plan, top=top, workers=arguments.workers, coverage=coverage
            )
        else:
            search = stack.enter_context(searched_state(query, state, top=top))
        search.answer(filter(None, (each.as_answer() for each in examples)))
        if n_unplaced := search.answer(answers):
            log.warning("%d of %d answers fit no hit of this search", n_unplaced, len(answers))
        hits = search.hits(top)
        for problem in search.problems:
            log.error("%s", problem)
        if file:
            file.write(hits_table(hits, format_name, search.durations_s))
    return search, hits
