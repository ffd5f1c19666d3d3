"""Absolute paths, and names for files that hold on every system."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

_RESERVED = re.compile(r'[<>:"/\\|?*\x00-\x1f]')


def absolute(path: Path | str) -> Path:
    """Unlike `Path.resolve`, this keeps links, whose names may be those of sites."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def absolute_folder(file: Path | str) -> str:
    """The parent of `absolute(file)` as text, which is several times quicker to make."""
    return os.path.dirname(os.path.abspath(file))  # noqa: PTH100, PTH120


def shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    """How many of their last parts two paths have in common."""
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((depth for depth, (a, b) in enumerate(pairs) if a != b), len(pairs))


def file_name(text: str) -> str:
    """`text` without the characters that Windows and memory cards refuse in a name."""
    return _RESERVED.sub("_", text)


def distinguishing_paths(files: Sequence[PurePath]) -> list[str]:
    """Absolute paths without the folders that all share. A Windows drive counts as a folder."""
    shared = os.path.commonprefix([file.parent.parts for file in files])  # noqa: RUF071
    if shared:
        return ["/".join(file.parts[len(shared) :]) for file in files]
    return ["/".join([file_name(file.drive).strip("_"), *file.parts[1:]]) for file in files]
