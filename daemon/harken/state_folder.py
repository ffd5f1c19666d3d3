"""The names inside a state folder."""

import os
from pathlib import Path

DATABASE_NAME = "harken.sqlite"
CLIPS_FOLDER = "clips"


def is_among_clips(real_path: str) -> bool:
    """Whether a path without links is, or lies in, the clips' folder of any state folder."""
    if CLIPS_FOLDER not in real_path:
        return False
    return any(
        each.name == CLIPS_FOLDER and os.path.exists(each.with_name(DATABASE_NAME))  # noqa: PTH110
        for each in (Path(real_path), *Path(real_path).parents)
    )
