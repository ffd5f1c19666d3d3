"""`harken doctor`: test a station from microphone to subscriber."""

import argparse
import logging

from harken.cli.listen import add_station_arguments, station_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from harken.service.doctor import examine

    if not arguments.verbose:
        logging.getLogger("harken.service").setLevel(logging.ERROR)  # the trial's own chatter
    healthy = True
    for part, ok, detail in examine(station_config(arguments)):
        print(f"{'ok  ' if ok else 'FAIL'}  {part}: {detail}", flush=True)
        healthy &= ok
    return 0 if healthy else 1
