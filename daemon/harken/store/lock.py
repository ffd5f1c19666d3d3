"""The lock that gives a state folder one writer, and the request that its daemon should reload."""

import os
import sqlite3
import time
from contextlib import ExitStack
from pathlib import Path

from harken.errors import HarkenError
from harken.state_folder import LOCK_NAME, RELOAD_REQUEST, make_private

_RETRY_S = 0.05


def lock_state(state: Path, *, timeout_s: float = 1.0) -> ExitStack:
    """Claim a state folder until the result is closed, or its `with` block ends."""
    make_private(state)
    # `reload_daemon` holds the lock for an instant, and so do the workers of a run that was killed.
    deadline = time.monotonic() + timeout_s
    while (lock := try_lock(state)) is None:
        if time.monotonic() >= deadline:
            raise HarkenError(f"{state}: another harken daemon or run is using this state folder")
        time.sleep(_RETRY_S)
    take_reload_request(state)  # meant for a daemon that has gone
    return lock


def reload_daemon(state: Path) -> bool:
    """Have this folder's daemon do what SIGHUP asks. False if none runs, as in a copy.

    The request is a file, since a process number could be stale or from another container.
    """
    if not state.is_dir():
        return False
    if (lock := try_lock(state)) is not None:
        lock.close()
        return False
    (state / RELOAD_REQUEST).touch()
    return True


def take_reload_request(state: Path) -> bool:
    try:
        (state / RELOAD_REQUEST).unlink()
    except OSError:
        return False
    return True


def try_lock(folder: Path) -> ExitStack | None:
    """None if the folder is locked already."""
    try:
        import fcntl
    except ImportError:
        return _lock_file(folder / LOCK_NAME)
    # The folder itself: this works on a full disk, and every release on Unix locks it so.
    with ExitStack() as lock:
        descriptor = os.open(folder, os.O_RDONLY)
        lock.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        return lock.pop_all()


def _lock_file(path: Path) -> ExitStack | None:
    """Windows cannot lock a folder. SQLite's lock on an empty file also ends with its process."""
    with ExitStack() as lock:
        try:
            holder = sqlite3.connect(path, timeout=0, check_same_thread=False)
            lock.callback(holder.close)
            holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return None
            raise HarkenError(f"{path}: cannot be locked: {error}") from error
        return lock.pop_all()
