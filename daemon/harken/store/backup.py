"""Copy a state folder as it was at one moment, while its daemon runs on."""

import shutil
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from harken.errors import HarkenError
from harken.state_folder import (
    CLIPS_FOLDER,
    DATABASE_NAME,
    LOCK_NAME,
    RELOAD_REQUEST,
    RETRAINED_FOLDER,
)
from harken.store.clips import clip_file
from harken.store.database import connect, reading

_DRAFT_MARK = ".harken-backup"


class Backup(NamedTuple):
    n_events: int
    n_clips: int


def back_up(state: Path, destination: Path) -> Backup:
    """`destination` appears only once it is whole, and must not hold anything before."""
    destination = destination.resolve()
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        raise HarkenError(f"{destination}: exists already; a backup needs a new folder")
    if destination.is_relative_to(state.resolve()):
        raise HarkenError(f"{destination}: lies inside the state folder")
    draft = destination.with_name(f"{destination.name}.partial")
    if (draft / _DRAFT_MARK).exists():  # of a backup that was killed
        shutil.rmtree(draft)
    with reading(state) as source:
        draft.mkdir(mode=0o700, parents=True)
        try:
            (draft / _DRAFT_MARK).touch()
            with closing(connect(draft / DATABASE_NAME, "rwc")) as copy:
                source.backup(copy)
                source.rollback()  # or the daemon's log would grow while the clips are copied
                copy.execute("PRAGMA journal_mode = DELETE")  # one file, which opens anywhere
                n_events = copy.execute("SELECT count(*) FROM events").fetchone()[0]
                paths = copy.execute("SELECT path FROM clips WHERE path IS NOT NULL").fetchall()
            n_clips = sum(_copy_clip(state, draft, path) for (path,) in paths)
            _copy_other_files(state, draft)
            draft.replace(destination)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
    (destination / _DRAFT_MARK).unlink()
    return Backup(n_events, n_clips)


def _copy_clip(state: Path, draft: Path, path: str) -> bool:
    """A clip that the daemon has just deleted for room is left out, as it is in the original."""
    if file := clip_file(state, path):
        (draft / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(file, draft / path)
            return True
    return False


def _copy_other_files(state: Path, draft: Path) -> None:
    """Copy the retrained models and loose files. Other folders may hold the user's recordings."""
    if (state / RETRAINED_FOLDER).is_dir():
        shutil.copytree(state / RETRAINED_FOLDER, draft / RETRAINED_FOLDER)
    left_behind = (DATABASE_NAME, CLIPS_FOLDER, LOCK_NAME, RELOAD_REQUEST)
    for path in state.iterdir():
        if path.is_file() and not path.name.startswith(left_behind):
            with suppress(FileNotFoundError):
                shutil.copy2(path, draft / path.name)
