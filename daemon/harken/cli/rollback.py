"""`harken rollback`: go back to the model before the last retraining."""

import argparse
import logging
from pathlib import Path

from harken.errors import HarkenError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        nargs="?",
        type=Path,
        metavar="STATE|MODEL",
        help="the station's state folder, or the model file that retraining wrote",
    )
    add(
        "--state",
        type=Path,
        metavar="DIR",
        help="with MODEL: the state folder of the station (default: the model's folder)",
    )


def run(arguments: argparse.Namespace) -> int:
    from harken.model import swap
    from harken.model.file import load_model
    from harken.service.reload import reload_station

    if not (target := arguments.target or arguments.state):
        raise HarkenError("name the station's state folder, or a model file")
    if arguments.state and not arguments.state.is_dir():
        raise HarkenError(f"{arguments.state}: no such state folder")
    state = target if target.is_dir() else arguments.state or target.parent
    path = _last_retrained(state) if target.is_dir() else target
    if swap.is_rolled_back(path):
        log.info("the last retraining is already undone, so nothing was changed")
        return 0
    copies = _copies_in(state, path)
    for each in (*copies, path):
        swap.roll_back(each)
    log.info(
        "undid the last retraining; that model is kept as %s, and `train` will not bring it back "
        "until there are new names or reviews",
        swap.rolled_back_path(path),
    )
    if copies or _is_used_by(state, path):
        log.info("%s", reload_station(state, load_model(copies[0] if copies else path)))
    else:
        log.info("no station was changed; for that, run: harken rollback STATE")
    return 0


def _models_of(state: Path) -> list[Path]:
    """The files that retraining may have replaced for this station."""
    from harken.model.station import last_loaded, retrained_paths

    given = map(Path, note.names) if (note := last_loaded(state)) else ()
    return [*retrained_paths(state), *filter(Path.is_file, given)]


def _is_used_by(state: Path, path: Path) -> bool:
    return any(path.samefile(each) for each in _models_of(state))


def _last_retrained(state: Path) -> Path:
    from harken.model.swap import retrained_ns

    if not (retrained := list(filter(retrained_ns, _models_of(state)))):
        raise HarkenError(f"{state}: has not been retrained, so there is nothing to go back to")
    return max(retrained, key=retrained_ns)


def _copies_in(state: Path, path: Path) -> list[Path]:
    """The station's own copies of the retraining that wrote `path`."""
    from harken.model.station import retrained_paths
    from harken.model.swap import can_roll_back, learnt_from

    return [
        each
        for each in retrained_paths(state)
        if can_roll_back(path)
        and can_roll_back(each)
        and learnt_from(each) == learnt_from(path)
        and each.resolve() != path.resolve()
    ]
