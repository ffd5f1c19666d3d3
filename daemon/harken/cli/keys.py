"""`harken keys`: allow subscribers on other machines."""

import argparse
from pathlib import Path

from harken.access import add_subscribers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the station's key folder")
    parser.add_argument("names", nargs="+", metavar="NAME", help="one for each subscriber")


def run(arguments: argparse.Namespace) -> int:
    for folder in add_subscribers(arguments.folder, arguments.names):
        print(f"{folder.name}: move {folder} to that machine")
    print(f"Here:  harken listen --bind tcp://0.0.0.0:5556 --keys {arguments.folder}")
    print(f"There: harken subscribe tcp://STATION:5556 --keys {arguments.names[0]}")
    return 0
