"""`harken rollback`: go back to the model before the last retraining."""

import argparse
import logging
from pathlib import Path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="the file that retraining wrote")
    parser.add_argument(
        "--state",
        type=Path,
        metavar="DIR",
        help="the state folder of the daemon to reload (default: the model's folder)",
    )


def run(arguments: argparse.Namespace) -> int:
    from harken.model.swap import roll_back
    from harken.store.folder import reload_daemon

    roll_back(arguments.model)
    reloaded = reload_daemon(arguments.state or arguments.model.parent)
    log.info("%s is the earlier model again; the same command undoes this", arguments.model)
    log.info("the daemon is reloading it" if reloaded else "a daemon that runs it needs a SIGHUP")
    return 0
