"""The finished sections of a run, kept beside its output until the run is complete."""

import hashlib
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from harken.archive.plan import Section
from harken.errors import HarkenError

FORMAT_VERSION = 2
_COMMIT_EVERY_S = 0.5


class Journal:
    """A result is found again only for the same model, settings, file, size and time stamp."""

    def __init__(self, path: Path, *, settings: str) -> None:
        self._path = path
        self._settings = f"{FORMAT_VERSION} {settings}"
        self._last_commit = time.monotonic()
        try:
            self._database = sqlite3.connect(path, timeout=0)
            self._database.executescript(
                """PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL; PRAGMA cache_size = 64; BEGIN EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS sections (key BLOB PRIMARY KEY, result BLOB); COMMIT;"""
            )
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise HarkenError(f"another run is writing to this output ({path})") from error
            raise HarkenError(f"{path}: {error}; delete it to start afresh") from error

    def __contains__(self, section: Section) -> bool:
        query = "SELECT 1 FROM sections WHERE key = ?"
        return bool(self._database.execute(query, (self._key(section),)).fetchone())

    def get(self, section: Section) -> bytes:
        query = "SELECT result FROM sections WHERE key = ?"
        return self._database.execute(query, (self._key(section),)).fetchone()[0]

    def put(self, section: Section, result: bytes) -> None:
        row = (self._key(section), result)
        self._database.execute("INSERT OR REPLACE INTO sections VALUES (?, ?)", row)
        if time.monotonic() - self._last_commit >= _COMMIT_EVERY_S:
            self._database.commit()
            self._last_commit = time.monotonic()

    def close(self, *, complete: bool) -> None:
        with suppress(sqlite3.Error):
            self._database.commit()
        self._database.close()
        if complete:
            self._path.unlink()

    def _key(self, section: Section) -> bytes:
        return hashlib.sha256(repr((self._settings, section)).encode()).digest()[:16]
