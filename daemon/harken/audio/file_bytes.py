"""Slice and search a file's bytes without holding them all.

A memory map would do the same, but a failing card or a file that shrinks then kills the process.
"""

import io
import re
from pathlib import Path
from typing import Self

_WINDOW_BYTES = 1 << 15
_MAX_MATCH_BYTES = 32
_MAX_TAG_BYTES = 1024


def cache_key(path: Path) -> tuple[Path, int, int]:
    """With its size and time of change, so that no other file of this name gets a cached answer."""
    status = path.stat()
    return path.absolute(), status.st_size, status.st_mtime_ns


def id3_tag_bytes(opening: bytes) -> int:
    """The size of the ID3v2 tag that starts with these ten bytes, if one does."""
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(opening[6:])))
    return 10 + size if opening.startswith(b"ID3") and opening[6:].isascii() else 0


class FileBytes:
    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._size = self._file.seek(0, io.SEEK_END)
        self._window, self._window_start = b"", 0

    def __len__(self) -> int:
        return self._size

    def at(self, position: int, n_bytes: int) -> bytes:
        """Fewer at the end of the file."""
        offset = position - self._window_start
        if offset < 0 or offset + n_bytes > len(self._window):
            self._file.seek(position)
            self._window, self._window_start = self._file.read(n_bytes + _WINDOW_BYTES), position
            offset = 0
        return self._window[offset : offset + n_bytes]

    def find(self, pattern: re.Pattern[bytes], start: int, stop: int | None = None) -> int | None:
        """Where a short pattern next begins."""
        stop = self._size if stop is None else min(stop, self._size)
        while start < stop and self.at(start, _MAX_MATCH_BYTES):
            if found := pattern.search(self._window, start - self._window_start):
                position = self._window_start + found.start()
                return position if position < stop else None
            start = max(start + 1, self._window_start + len(self._window) - _MAX_MATCH_BYTES + 1)
        return None

    def has_more_than_a_tag(self, position: int) -> bool:
        """Whether what follows `position` is more than a small tag and padding."""
        n_bytes = 0
        while n_bytes <= _MAX_TAG_BYTES and (data := self.at(position, _WINDOW_BYTES)):
            n_bytes += len(data.strip(b"\0\xff"))
            position += len(data)
        return n_bytes > _MAX_TAG_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
