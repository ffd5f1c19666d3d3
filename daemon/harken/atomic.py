"""Write a file so that a crash leaves either the old content or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from harken.errors import HarkenError


@contextmanager
def replacing(path: Path, *, draft: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block ends without an error."""
    if path.is_dir() or not path.parent.is_dir():
        raise HarkenError(f"{path}: " + ("is a folder" if path.is_dir() else "no such folder"))
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    draft = draft or path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
