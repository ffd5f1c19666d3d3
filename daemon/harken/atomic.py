"""Write a file so that a crash leaves either the old content or the new."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from harken.errors import HarkenError


@contextmanager
def replacing(
    path: Path,
    *,
    draft: Path | None = None,
    before_replacing: Callable[[Path], None] = lambda draft: None,
) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path`, with its mode, if the block ends without error.

    This replaces whatever is there. For a path that a user chose, use `result_files.writing`.
    """
    if path.is_dir() or not path.parent.is_dir():
        raise HarkenError(f"{path}: " + ("is a folder" if path.is_dir() else "no such folder"))
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    draft = draft or path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        draft.unlink(missing_ok=True)
        with _open_like(draft, path) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        before_replacing(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _open_like(draft: Path, original: Path) -> BinaryIO:
    """A new file with the access of `original`, if that exists, and private until then."""
    if not original.exists():
        return draft.open("xb")
    file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    copy_access(original, draft)
    return file


def copy_access(original: Path, path: Path) -> None:
    """Give `path` the owner and mode of `original`."""
    copy_owner(like := original.stat(), path)
    with suppress(OSError):  # a FAT card has no modes
        path.chmod(stat.S_IMODE(like.st_mode))


def copy_owner(like: os.stat_result, path: Path) -> None:
    """Give `path` the owner of `like`, so that a station can read what root has written for it.

    Users other than root can change only the group.
    """
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
