"""`harken keys`: allow subscribers on other machines."""

import argparse
from pathlib import Path

from harken.access import DASHBOARD_SUBSCRIBER, add_subscribers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the station's key folder")
    parser.add_argument("names", nargs="+", metavar="NAME", help="one for each subscriber")


def run(arguments: argparse.Namespace) -> int:
    for folder in add_subscribers(arguments.folder, arguments.names):
        if folder.name == DASHBOARD_SUBSCRIBER:
            print(f"{folder.name}: leave {folder} where it is, for this station's dashboard")
        else:
            print(f"{folder.name}: move {folder} to that machine")
    print(f"Here:  harken listen --bind tcp://0.0.0.0:5556 --keys {arguments.folder}")
    if remote := [name for name in arguments.names if name != DASHBOARD_SUBSCRIBER]:
        print(f"There: harken subscribe tcp://STATION:5556 --keys {remote[0]}")
    return 0
