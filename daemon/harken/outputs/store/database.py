"""Open the database, and set a damaged one aside. docs/store.md describes the tables."""

import sqlite3
from datetime import UTC, datetime
from pathlib import Path

from harken.errors import HarkenError

FORMAT_VERSION = 1
DATABASE_NAME = "harken.sqlite"

_SCHEMA = """
CREATE TABLE runs (run TEXT PRIMARY KEY, base_id INTEGER NOT NULL, last_id INTEGER NOT NULL);
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY, run TEXT NOT NULL, number INTEGER NOT NULL, source TEXT NOT NULL,
    file TEXT, revision TEXT, finished INTEGER NOT NULL DEFAULT 0, duration_s REAL,
    rate_hz INTEGER NOT NULL, channels INTEGER NOT NULL,
    time_source TEXT, model TEXT NOT NULL, model_id TEXT NOT NULL, mixture TEXT NOT NULL,
    UNIQUE (run, number)
);
CREATE INDEX recordings_by_file ON recordings (file);
CREATE TABLE effort (
    recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
    start_s REAL NOT NULL, end_s REAL NOT NULL, time REAL,
    PRIMARY KEY (recording, start_s)
);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, recording INTEGER NOT NULL REFERENCES recordings ON DELETE CASCADE,
    type TEXT NOT NULL, topic_seq INTEGER NOT NULL, channel INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL NOT NULL, time REAL,
    label TEXT, scientific_name TEXT, common_name TEXT, score REAL,
    peak_start_s REAL, peak_end_s REAL,
    cluster INTEGER, probability REAL, new INTEGER, low_hz REAL, high_hz REAL,
    change TEXT, other INTEGER
);
CREATE INDEX events_by_recording ON events (recording);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE clips (
    event INTEGER PRIMARY KEY, path TEXT NOT NULL, bytes INTEGER NOT NULL, start_s REAL NOT NULL,
    subject TEXT NOT NULL, merit REAL NOT NULL, keep INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX clips_by_subject ON clips (keep, subject, merit, bytes);
CREATE TABLE mixtures (mixture TEXT PRIMARY KEY, state BLOB NOT NULL);
"""


def open_for_writing(state: Path) -> sqlite3.Connection:
    """Open the database of a state folder, making it if there is none."""
    database = _connect(state, "rwc")
    try:
        database.execute("PRAGMA journal_mode = WAL")  # readers and the writer never wait
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA foreign_keys = ON")
        if not _version(database, state):
            version = f"PRAGMA user_version = {FORMAT_VERSION};"
            database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} {version} COMMIT;")
    except BaseException:
        database.close()
        raise
    return database


def open_for_reading(state: Path) -> sqlite3.Connection | None:
    """None if nothing has been stored yet."""
    if not (state / DATABASE_NAME).is_file():
        return None
    database = _connect(state, "ro")
    try:
        if _version(database, state):
            return database
    except BaseException:
        database.close()
        raise
    database.close()
    return None


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def check_intact(state: Path) -> None:
    """Read every page, and raise SQLite's own kind of error if one is damaged."""
    if not (database := open_for_reading(state)):
        return
    try:
        verdict = database.execute("PRAGMA quick_check(1)").fetchone()[0]
    finally:
        database.close()
    if verdict != "ok":
        error = sqlite3.DatabaseError(" ".join(verdict.split()))
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def set_aside(state: Path) -> Path:
    """Rename the database with its log, so that `sqlite3 FILE .recover` can still be tried."""
    aside = state / f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.sqlite"
    for suffix in ("-shm", "-wal", ""):
        if (path := state / (DATABASE_NAME + suffix)).exists():
            path.rename(f"{aside}{suffix}")
    return aside


def _connect(state: Path, mode: str) -> sqlite3.Connection:
    address = f"{(state / DATABASE_NAME).absolute().as_uri()}?mode={mode}"
    database = sqlite3.connect(address, uri=True, timeout=1, isolation_level=None)
    database.row_factory = sqlite3.Row
    return database


def _version(database: sqlite3.Connection, state: Path) -> int:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise HarkenError(f"{state}: store format {version} needs a newer harken")
    return version
