"""`harken notify`: send a test notification to each address of a station."""

import argparse
from pathlib import Path

from harken.config import read_config
from harken.errors import HarkenError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "the station's settings, with a [notify] table"
    parser.add_argument("--config", type=Path, metavar="FILE", required=True, help=meaning)


def run(arguments: argparse.Namespace) -> int:
    if not (config := read_config(arguments.config).notify):
        raise HarkenError(f"{arguments.config}: has no [notify] table with addresses")
    from harken.outputs.notifications.address import addresses_of

    n_failures = 0
    for address in addresses_of(config):
        failure = address.send("A test from harken", "This station's notifications will come here.")
        print(f"{'FAIL' if failure else 'ok  '}  {address.name}: {failure or 'sent'}", flush=True)
        n_failures += bool(failure)
    return 1 if n_failures else 0
