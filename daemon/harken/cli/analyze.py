"""`harken analyze`: files and folders in, a store or tables out."""

import argparse
import signal
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli.options import add_analysis_arguments, positive_int, with_arguments
from harken.config import Config
from harken.formats.tables import FORMATS
from harken.runtime.heap import reuse_working_buffers

if TYPE_CHECKING:
    from harken.archive.job import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    add_analysis_arguments(parser)
    add("--state", type=Path, metavar="DIR", help="keep the results here, and skip what it has")
    add("--format", choices=FORMATS, help="default: by the output's name, or jsonl")
    add(
        "--type",
        choices=["ranking", "detection", "cluster", "level", "all"],
        help="write only these",
    )
    add("-o", "--output", help="a file, or a folder for a table for each recording")
    add("--report", type=Path, metavar="DIR", help="write DIR/index.html too")
    add("--workers", type=positive_int, metavar="N", help="processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def run(arguments: argparse.Namespace) -> int:
    from harken.archive.job import analyse_archive

    reuse_working_buffers()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the journal is closed
    return 0 if analyse_archive(request_of(arguments)) else 1


def request_of(arguments: argparse.Namespace) -> "Request":
    from harken.archive.job import Request

    names = ("paths", "format", "type", "output", "report", "workers", "scheduler")
    settings = {name: getattr(arguments, name) for name in names}
    return Request(
        config=with_arguments(Config(levels=arguments.type == "level"), arguments), **settings
    )
