"""`harken backup`: a whole, consistent copy of a state folder."""

import argparse
import logging
from pathlib import Path

from harken.store.backup import back_up

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, required=True, metavar="DIR", help="the state folder to copy")
    add("destination", type=Path, metavar="COPY", help="a new folder, which becomes a state folder")


def run(arguments: argparse.Namespace) -> int:
    copy = back_up(arguments.state, arguments.destination)
    log.info("copied %d events and %d clips to %s", *copy, arguments.destination)
    return 0
