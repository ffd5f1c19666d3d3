"""`harken report`: one page that says what a store holds, to hand over."""

import argparse
import logging
from pathlib import Path

from harken.archive.report import report_store

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", type=Path, required=True, metavar="DIR", help="the state folder")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="write DIR/index.html")


def run(arguments: argparse.Namespace) -> int:
    report_store(arguments.state, arguments.output)
    log.info("wrote %s", arguments.output / "index.html")
    return 0
