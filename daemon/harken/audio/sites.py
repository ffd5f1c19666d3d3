"""Which folder is a memory card's, and what to call it."""

import re
from collections.abc import Collection, Container
from pathlib import Path

from harken.audio.recording import path_text

# Folders that recorders make on a card, or that people make for each visit.
_OF_A_CARD = re.compile(
    r"Data\d?|DCIM|RECORD|FOLDER\d\d|(?i:(visit|trip|round|deployment|day|night|week)[ _-]?\d{1,3})"
    r"|(19[7-9]|20\d)\d[-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d)?([-_T ]?[\d_.-]{4,8}([+-]\d{4})?)?"
)
# These are passed over only below the folder that the user gave.
_OF_FILES = re.compile(r"data|audio|wav|flac|recordings?|sounds?|raw", re.IGNORECASE)


def card_folder(file: Path, given: Path) -> Path:
    """A file's folder without the parts that name a day, a visit or a kind of file.

    Both paths are absolute, and `given` is the input that led to the file. The result only stands
    for the site, and need not exist.
    """
    kept: list[str] = []
    in_date = False
    for depth, part in enumerate(file.parent.parts):
        is_year = part.isdecimal() and len(part) == 4 and part in file.name and part[:2] == "20"
        is_plain = depth >= len(given.parts) and _OF_FILES.fullmatch(part)
        in_date = is_year or (in_date and part.isdecimal() and len(part) == 2)
        if not (in_date or is_plain or _OF_A_CARD.fullmatch(part)):
            kept.append(part)
    return Path(*kept)


def distinct_names(folders: Collection[Path], *, taken: Container[str] = ()) -> dict[Path, str]:
    """Each folder's name, with as many of its parents as tell it from the others."""
    names: dict[Path, str] = {}
    unnamed, depth = set(folders), 1
    while unnamed:
        by_name: dict[str, list[Path]] = {}
        for folder in unnamed:
            by_name.setdefault(_ending(folder, depth), []).append(folder)
        for name, namesakes in by_name.items():
            for folder in namesakes:
                if (len(namesakes) == 1 and name not in taken) or depth > len(folder.parts):
                    names[folder] = name
        unnamed -= names.keys()
        depth += 1
    return names


def _ending(folder: Path, depth: int) -> str:
    return path_text(Path(*folder.parts[-depth:]).as_posix()) if folder.name else "root"
