"""Name the sites whose recordings lie in the folders that a user gives."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from harken.audio.recording import path_text


def absolute(path: Path | str) -> Path:
    """Links are kept, since their names may be those of the sites."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def site_names(paths: Sequence[Path], *, known: Mapping[str, Path]) -> dict[Path, str]:
    """Each folder's name, with as many of its parents as tell it from the other folders.

    A folder in `known`, which is by name, keeps the name that it has. A file is called by its own.
    """
    folders = {absolute(path) for path in paths if path.is_dir()}
    names = {folder: name for name, folder in known.items()}
    unnamed, depth = folders - names.keys(), 1
    while unnamed:
        claims: dict[str, list[Path]] = {}
        for folder in unnamed:
            claims.setdefault(_ending(folder, depth), []).append(folder)
        taken = set(names.values())
        for name, claimants in claims.items():
            for folder in claimants:
                if (len(claimants) == 1 and name not in taken) or depth > len(folder.parts):
                    names[folder] = name
        unnamed -= names.keys()
        depth += 1
    return {path: names.get(absolute(path)) or _ending(absolute(path), 1) for path in paths}


def _ending(folder: Path, depth: int) -> str:
    return path_text(Path(*folder.parts[-depth:]).as_posix()) if folder.name else "root"
