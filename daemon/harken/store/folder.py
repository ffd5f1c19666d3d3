"""One writer holds a state folder, and other processes reach it through that folder."""

import fcntl
import os
import time
from pathlib import Path

from harken.errors import HarkenError
from harken.state_folder import make_private

_RELOAD_REQUEST = "reload"
_RETRY_S = 0.05


def lock_state(state: Path, *, patience_s: float = 1.0) -> int:
    """Claim a state folder for as long as the returned descriptor is open."""
    make_private(state)
    # `reload_daemon` holds the lock for an instant, and so do the workers of a run that was killed.
    deadline = time.monotonic() + patience_s
    while (descriptor := _lock(state)) is None:
        if time.monotonic() >= deadline:
            raise HarkenError(f"{state}: another harken daemon or run is using this state folder")
        time.sleep(_RETRY_S)
    take_reload_request(state)  # meant for a daemon that has gone
    return descriptor


def reload_daemon(state: Path) -> bool:
    """Have this folder's daemon do what SIGHUP asks. False if none runs, as in a copy.

    The request is a file, since a process number could be stale or from another container.
    """
    if not state.is_dir():
        return False
    if (descriptor := _lock(state)) is not None:
        os.close(descriptor)
        return False
    (state / _RELOAD_REQUEST).touch()
    return True


def take_reload_request(state: Path) -> bool:
    try:
        (state / _RELOAD_REQUEST).unlink()
    except OSError:
        return False
    return True


def _lock(state: Path) -> int | None:
    descriptor = os.open(state, os.O_RDONLY)  # the folder itself: this works on a full disk
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
