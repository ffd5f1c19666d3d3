"""Open the database, and set a damaged one aside. docs/store.md describes the tables."""

import os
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
    name TEXT, noise INTEGER, merged_from INTEGER, change TEXT, other INTEGER
);
CREATE INDEX events_by_recording ON events (recording);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX detections_by_time ON events (time, score, recording) WHERE label IS NOT NULL;
CREATE INDEX detections_by_label ON events (label, time, score, recording) WHERE label IS NOT NULL;
CREATE TABLE clips (
    event INTEGER PRIMARY KEY, path TEXT NOT NULL, bytes INTEGER NOT NULL, start_s REAL NOT NULL,
    subject TEXT NOT NULL, merit REAL NOT NULL, keep INTEGER NOT NULL DEFAULT 0,
    source TEXT NOT NULL, recording TEXT NOT NULL, channel INTEGER NOT NULL, time REAL,
    duration_s REAL NOT NULL, sound_start_s REAL NOT NULL, sound_end_s REAL NOT NULL,
    band_low_hz REAL NOT NULL, band_high_hz REAL NOT NULL, score REAL NOT NULL,
    label TEXT, mixture TEXT, cluster INTEGER, low_hz REAL, high_hz REAL
);
CREATE INDEX clips_by_subject ON clips (keep, subject, merit, bytes);
CREATE INDEX clips_by_label ON clips (label, score) WHERE label IS NOT NULL;
CREATE INDEX clips_by_cluster ON clips (mixture, cluster, merit) WHERE mixture IS NOT NULL;
CREATE TABLE reviews (
    event INTEGER PRIMARY KEY, verdict TEXT NOT NULL, new_label TEXT, review_time REAL NOT NULL
);
CREATE TABLE labels (label TEXT PRIMARY KEY, scientific_name TEXT, common_name TEXT) WITHOUT ROWID;
CREATE TABLE clusters (
    mixture TEXT, cluster INTEGER, n_units INTEGER NOT NULL, sum_s REAL NOT NULL,
    sum_low_hz REAL NOT NULL, sum_high_hz REAL NOT NULL, first_time REAL, last_time REAL,
    PRIMARY KEY (mixture, cluster)
) WITHOUT ROWID;
CREATE TABLE cluster_merges (
    mixture TEXT, survivor INTEGER, other INTEGER, UNIQUE (mixture, other)
);
CREATE TABLE cluster_notes (
    mixture TEXT, cluster INTEGER, name TEXT, noise INTEGER NOT NULL DEFAULT 0, merged_into INTEGER,
    PRIMARY KEY (mixture, cluster)
) WITHOUT ROWID;
CREATE TABLE tallies (
    kind TEXT, scope TEXT, day INTEGER, subject TEXT, slots BLOB NOT NULL,
    PRIMARY KEY (kind, scope, day, subject)
) WITHOUT ROWID;
CREATE TABLE mixtures (mixture TEXT PRIMARY KEY, state BLOB NOT NULL);
"""


def open_for_writing(state: Path) -> sqlite3.Connection:
    """Open the database of a state folder, making it if there is none."""
    database = _connect(state, "rwc")
    try:
        # Each commit writes a little to many pages, so small ones spare a memory card.
        database.execute("PRAGMA page_size = 2048")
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
    # On a read-only card SQLite cannot make its log, and with no log there is no writer.
    frozen = not (os.access(state, os.W_OK) or (state / f"{DATABASE_NAME}-wal").exists())
    return _open_existing(state, "ro&immutable=1" if frozen else "ro")


def open_for_notes(state: Path) -> sqlite3.Connection | None:
    """For a person's names and reviews, beside the daemon's own writing."""
    return _open_existing(state, "rw")


def _open_existing(state: Path, mode: str) -> sqlite3.Connection | None:
    if not (state / DATABASE_NAME).is_file():
        return None
    database = _connect(state, mode)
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
