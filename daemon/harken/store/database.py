"""Open the database of a state folder, whatever its format and wherever it lies."""

import functools
import os
import re
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from harken.errors import HarkenError
from harken.state_folder import DATABASE_NAME, is_state_folder
from harken.store import schema
from harken.store.lock import lock_state

# Each commit writes a little to many pages, so small ones spare a memory card.
PAGE_BYTES = 2048
Database = sqlite3.Connection
_upgrading = threading.Lock()


def open_for_writing(state: Path) -> Database:
    """Make or upgrade the database as needed. The caller holds the folder's lock."""
    database = connect(state / DATABASE_NAME, "rwc")
    try:
        _version(database, state)  # a newer format is refused before anything is changed
        database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        database.execute("PRAGMA journal_mode = WAL")  # readers and the writer never wait
        database.execute("PRAGMA synchronous = NORMAL")
        _bring_up_to_date(database, state)
    except BaseException:
        database.close()
        raise
    return database


def open_for_reading(state: Path) -> Database | None:
    """None if nothing has been stored yet. What cannot be read in place is read from a copy."""
    path = state / DATABASE_NAME
    if not path.is_file():
        return None
    # On a read-only card SQLite cannot make its log, and with no log there is no writer.
    frozen = not (os.access(state, os.W_OK) or Path(f"{path}-wal").exists())
    try:
        return _open_current(state, "ro&immutable=1" if frozen else "ro")
    except _CannotUpgradeError:
        pass
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise
    stamps = tuple((each.stat().st_size, each.stat().st_mtime_ns) for each in _files(path))
    with _upgrading:
        return connect(Path(_readable_copy(path, stamps).name, DATABASE_NAME), "ro")


def open_for_notes(state: Path) -> Database | None:
    """Open for a person's edits, while a daemon may be writing too. None if there is no store."""
    return _open_current(state, "rw") if is_state_folder(state) else None


@contextmanager
def reading(state: Path) -> Iterator[Database]:
    """The store as it is at one moment, for a command. Any failure becomes a `HarkenError`."""
    try:
        if not (database := open_for_reading(state)):
            raise HarkenError(f"{state}: nothing has been stored here")
        with closing(database):
            begin_snapshot(database)
            # A command reads the store once, and each mapped page would count as its memory.
            database.execute("PRAGMA mmap_size = 0")
            yield database
    except sqlite3.Error as error:
        raise HarkenError(f"{state}: cannot read the store: {error}") from error


def begin_snapshot(database: Database) -> None:
    """From now on this connection sees none of the writer's commits."""
    database.execute(f"PRAGMA mmap_size = {1 << 30}")  # saves a system call a page
    database.execute("BEGIN")


@contextmanager
def transaction(database: Database) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def insert_row(
    database: Database, table: str, row: Mapping[str, object], *, or_ignore: bool = False
) -> int:
    """Insert a row that is given by column name, and return its id."""
    verb = "INSERT OR IGNORE" if or_ignore else "INSERT"
    query = f"{verb} INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
    return database.execute(query, row).lastrowid or 0


def wait_for_others(database: Database) -> None:
    """Wait up to 30 s for the lock, since the daemon may be in the middle of a long batch."""
    database.execute("PRAGMA busy_timeout = 30000")


def notes_version(database: Database) -> int:
    """Changes only when another process, such as the dashboard, has written."""
    return database.execute("PRAGMA data_version").fetchone()[0]


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def check_intact(state: Path) -> None:
    """Read every page, and raise SQLite's own kind of error if one is damaged."""
    if not is_state_folder(state):
        return
    with closing(connect(state / DATABASE_NAME, "ro")) as database:
        _version(database, state)
        verdict = database.execute("PRAGMA quick_check(1)").fetchone()[0]
    if verdict != "ok":
        error = sqlite3.DatabaseError(" ".join(verdict.split()))
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def connect(path: Path, mode: str) -> Database:
    # SQLite takes a Windows share's server as the start of the path, and not as the URI's host.
    address = re.sub("^file://(?!/)", "file:////", path.absolute().as_uri()) + f"?mode={mode}"
    database = sqlite3.connect(
        address, uri=True, timeout=1, isolation_level=None, check_same_thread=False
    )
    database.row_factory = sqlite3.Row
    return database


class _CannotUpgradeError(HarkenError):
    pass


def _open_current(state: Path, mode: str) -> Database | None:
    database = connect(state / DATABASE_NAME, mode)
    try:
        if (version := _version(database, state)) == schema.FORMAT_VERSION:
            return database
    except BaseException:
        database.close()
        raise
    database.close()
    if not version:
        return None
    _upgrade_in_place(state)
    return connect(state / DATABASE_NAME, mode)


def _upgrade_in_place(state: Path) -> None:
    """Refused while a daemon holds the folder: one of an earlier release could not write on."""
    with _upgrading:
        try:
            with lock_state(state, timeout_s=0):
                open_for_writing(state).close()
        except (HarkenError, OSError, sqlite3.OperationalError) as error:
            raise _CannotUpgradeError(
                f"{state}: the store has an earlier format and cannot be upgraded now ({error}); "
                "restart its daemon, or work on a copy"
            ) from error


@functools.lru_cache(maxsize=1)
def _readable_copy(path: Path, stamps: object) -> "tempfile.TemporaryDirectory[str]":
    """An up-to-date copy, which lasts until `stamps` change or the process ends."""
    scratch = tempfile.TemporaryDirectory(prefix="harken-")
    copy = Path(scratch.name, DATABASE_NAME)
    try:
        with closing(connect(path, "ro")) as source, closing(connect(copy, "rwc")) as target:
            source.backup(target)
    except sqlite3.OperationalError:  # SQLite cannot open it, so nothing is writing to it either
        for each in _files(path):
            shutil.copyfile(each, copy.with_name(each.name))
    open_for_writing(copy.parent).close()
    return scratch


def _files(path: Path) -> list[Path]:
    return [each for each in (path, Path(f"{path}-wal")) if each.exists()]


def _bring_up_to_date(database: Database, state: Path) -> None:
    """In one transaction, so that a kill at any moment leaves the earlier format whole."""
    if _version(database, state) == schema.FORMAT_VERSION:
        return
    with transaction(database):
        if version := _version(database, state):
            from harken.store.migration import migrate

            migrate(database, version, state)
        else:
            schema.run_script(database, schema.TABLES + schema.INDEXES)
        database.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
    with suppress(sqlite3.OperationalError):
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log is as large as the store


def _version(database: Database, state: Path) -> int:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > schema.FORMAT_VERSION:
        raise HarkenError(f"{state}: store format {version} needs a newer harken")
    return version
