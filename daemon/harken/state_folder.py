"""The names inside a state folder, and who may read it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

DATABASE_NAME = "harken.sqlite"
CLIPS_FOLDER = "clips"
RETRAINED_FOLDER = "retrained"
MODELS_NOTE = "models.json"
NOTIFICATIONS_NOTE = "notifications.json"
LOCK_NAME = "harken.lock"
RELOAD_REQUEST = "reload"
_OWN_NAMES = (
    f"{DATABASE_NAME}*",
    "damaged-*",
    CLIPS_FOLDER,
    RETRAINED_FOLDER,
    MODELS_NOTE,
    NOTIFICATIONS_NOTE,
)
# These belong in a state folder too, but need not be made private one by one.
_HARMLESS_NAMES = ("*.harken*", ".stream-*", RELOAD_REQUEST, LOCK_NAME, "web-token", "lost+found")


def is_state_folder(path: Path) -> bool:
    return (path / DATABASE_NAME).is_file()


def make_private(state: Path) -> None:
    """Make the folder if need be, and keep everyone but its owner from what harken stores there.

    A folder that only a group can enter was shared on purpose, and stays so. One that also holds
    other things, as `--state .` does, keeps its mode, and harken's own files get the private one.
    """
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(OSError):  # a FAT card has no modes, and a read-only copy cannot change them
        if not (mode := state.stat().st_mode) & stat.S_IRWXO:
            return
        known = {path for name in _OWN_NAMES + _HARMLESS_NAMES for path in state.glob(name)}
        if known.issuperset(state.iterdir()) and not mode & stat.S_ISVTX:
            private = [state]
        else:
            (state / CLIPS_FOLDER).mkdir(exist_ok=True)
            if not (state / DATABASE_NAME).exists():
                (state / DATABASE_NAME).touch()
            private = [path for name in _OWN_NAMES for path in state.glob(name)]
        for path in private:
            path.chmod(path.stat().st_mode & stat.S_IRWXU)


def is_among_clips(real_path: str) -> bool:
    """Whether a path without links is, or lies in, the clips' folder of any state folder."""
    if CLIPS_FOLDER not in real_path:
        return False
    return any(
        each.name == CLIPS_FOLDER and os.path.exists(each.with_name(DATABASE_NAME))  # noqa: PTH110
        for each in (Path(real_path), *Path(real_path).parents)
    )
