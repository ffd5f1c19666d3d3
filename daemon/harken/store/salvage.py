"""Replace a damaged database with one that holds all that can still be read of it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harken.state_folder import DATABASE_NAME
from harken.store import annotations, schema
from harken.store.analyses import Analyses
from harken.store.database import PAGE_BYTES, connect, is_damage, open_for_writing, transaction
from harken.store.levels import LevelWriter

_DRAFT_FOLDER = ".salvage"
_ROWS_AT_ONCE = 10_000
# Reading a table ends after this many failures in a row, which step over some 30 million rows.
_MAX_FAILURES = 1 << 16
# Make a placeholder for each parent row that was lost, and drop the rows that can have none.
_STAND_INS = """
INSERT INTO runs SELECT run, 'lost-' || run, min(id) - 1, max(id) FROM events
WHERE run NOT IN (SELECT id FROM runs) GROUP BY run;
INSERT INTO analyses SELECT analysis, recording, 0, max(counted), 0, NULL FROM events
WHERE analysis NOT IN (SELECT id FROM analyses) GROUP BY analysis;
INSERT INTO settings SELECT DISTINCT settings, 'lost ' || settings, 'unknown', 'unknown',
    coalesce((SELECT mixture FROM mixtures ORDER BY length(mixture)), ''), 0, 24000, NULL, '', '[]',
    NULL
FROM analyses WHERE settings NOT IN (SELECT id FROM settings);
INSERT INTO recordings (id, key, site, source, file, rate_hz, channels, start_time, n_filled)
SELECT recording, 'lost ' || recording, 0, 'unknown',
    (SELECT CAST(path AS TEXT) FROM files WHERE files.recording = orphans.recording), 48000, 1,
    (SELECT min(start_time) FROM analyses JOIN effort ON analysis = id
        WHERE analyses.recording = orphans.recording),
    (SELECT max(n_filled) FROM files WHERE files.recording = orphans.recording)
FROM (SELECT recording FROM analyses UNION SELECT recording FROM clips
    UNION SELECT recording FROM annotations) AS orphans
WHERE recording NOT IN (SELECT id FROM recordings);
UPDATE recordings SET site = (SELECT min(id) FROM sites)
WHERE site = 0 AND (SELECT count(*) FROM sites) = 1;
INSERT INTO sites (id, name) SELECT DISTINCT site, 'unknown ' || site FROM recordings
WHERE site NOT IN (SELECT id FROM sites);
DELETE FROM effort WHERE analysis NOT IN (SELECT id FROM analyses);
DELETE FROM scores WHERE analysis NOT IN (SELECT id FROM analyses);
DELETE FROM sketches WHERE analysis NOT IN (SELECT id FROM analyses);
DELETE FROM examples WHERE recording NOT IN (SELECT id FROM recordings);
DELETE FROM levels WHERE recording NOT IN (SELECT id FROM recordings);
UPDATE levels SET site = (SELECT site FROM recordings WHERE id = recording);
DELETE FROM levels_measured;
DELETE FROM files WHERE recording NOT IN (SELECT id FROM recordings);
DELETE FROM site_rows WHERE site NOT IN (SELECT id FROM sites);
DELETE FROM site_folders WHERE site NOT IN (SELECT id FROM sites);
DELETE FROM verdicts;
INSERT INTO verdicts SELECT event, id FROM annotations
"""


def salvage(state: Path) -> Path:
    """Returns the name under which the damaged database is kept. The caller holds the lock.

    The new one is complete before the old is moved.
    """
    path, draft = state / DATABASE_NAME, state / _DRAFT_FOLDER / DATABASE_NAME
    shutil.rmtree(draft.parent, ignore_errors=True)
    draft.parent.mkdir()
    try:
        try:
            _copy_readable(path, draft)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            draft.unlink(missing_ok=True)  # even the list of tables is lost
        with closing(open_for_writing(draft.parent)) as database, transaction(database):
            _mend(database)
        aside = state / f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.sqlite"
        for suffix in ("-shm", "-wal", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
        draft.rename(path)
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)
    return aside


def _copy_readable(path: Path, draft: Path) -> None:
    """Copy every row that can be read, keeping the damaged database's own format."""
    with closing(connect(path, "ro")) as source, closing(connect(draft, "rwc")) as target:
        # SQLite would otherwise refuse all of a file that has been cut short.
        source.execute("PRAGMA writable_schema = ON")
        version = source.execute("PRAGMA user_version").fetchone()[0]
        query = "SELECT type, name, sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY rowid"
        parts = source.execute(query).fetchall()
        target.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        with transaction(target):
            for kind, name, statement in parts:
                target.execute(statement)
                if kind == "table":
                    for row in _readable_rows(source, name, "WITHOUT ROWID" not in statement):
                        marks = ", ".join("?" * len(row))
                        target.execute(f'INSERT OR IGNORE INTO "{name}" VALUES ({marks})', row)
            target.execute(f"PRAGMA user_version = {version if parts else 0}")


def _readable_rows(source: sqlite3.Connection, table: str, has_rowid: bool) -> Iterator[Any]:
    """After a bad page, reading goes on at the first row that can be reached beyond it."""
    if not has_rowid:
        for order in ("ASC", "DESC"):
            with suppress(sqlite3.DatabaseError):
                yield from source.execute(f'SELECT * FROM "{table}" ORDER BY 1 {order}, 2 {order}')
                return
        return
    query = f'SELECT rowid, * FROM "{table}" WHERE rowid >= ? ORDER BY rowid LIMIT ?'
    next_rowid, n_failures = 0, 0
    while n_failures < _MAX_FAILURES:
        # A failure loses the row before it too, so that one is asked for alone.
        limit, rows = 1 if n_failures else _ROWS_AT_ONCE, 0
        try:
            for rowid, *row in source.execute(query, (next_rowid, limit)):
                next_rowid, rows = rowid + 1, rows + 1
                yield row
        except sqlite3.DatabaseError:
            # Row by row at first, and then in longer strides.
            next_rowid += n_failures and 1 + n_failures // 64
            n_failures += 1
        else:
            if rows < limit:
                return
            n_failures = 0


def _mend(database: sqlite3.Connection) -> None:
    """Give a stand-in to each row that has lost its parent, and count everything again."""
    schema.run_script(database, _STAND_INS)
    analyses = Analyses(database)
    analyses.tally_afresh()
    analyses.tallies.write()
    LevelWriter(database).summarise_afresh()
    annotations.apply_to_all(database)
