"""The record of people's edits, through which each is made once and can be undone exactly.

An edit replaces the rows under some keys, and the journal keeps them as they were and as it left
them. Undoing puts the former back, provided that nobody has changed them since. Whatever follows
from those rows is brought up to date by the same code in both directions.
"""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from harken.errors import ConflictError, HarkenError
from harken.store import edit_effects
from harken.store.clips import KEEP_NAMED
from harken.store.database import Database, insert_row, transaction, wait_for_others
from harken.store.edit_effects import Key, Row
from harken.store.naming import read_groups

_KEPT_S = 30 * 86_400
_CHANGED_SINCE = "this has been changed again since, so nothing was undone"
# By table: the columns of a key, and what to do once the rows under it have been replaced.
_TABLES: dict[str, tuple[Sequence[str], Callable[..., None] | None]] = {
    "annotations": (
        ("recording", "channel", "start_s", "end_s", "label"),
        edit_effects.of_annotations,
    ),
    "cluster_notes": (("mixture", "cluster"), None),
    "examples": (("label", "recording"), edit_effects.of_examples),
    "samples": (("label", "model_id"), None),
    "thresholds": (("label", "model_id"), edit_effects.of_threshold),
}


class _Replacement(msgspec.Struct):
    table: str
    key: Key
    before: list[Row]
    after: list[Row]


class _Entry(msgspec.Struct):
    """`accepted` and `released` are the events whose clips gained and lost `KEEP_NAMED`."""

    replacements: list[_Replacement] = []
    accepted: list[int] = []
    released: list[int] = []


class Edit:
    """One action of a person. All its changes to the store go through `put` and `set_accepted`."""

    def __init__(self, database: Database, *, is_repeat: bool = False) -> None:
        self.database = database
        self.is_repeat = is_repeat  # it has been made already, and must not be made again
        self.entry = _Entry()

    def rows(self, table: str, key: Key) -> list[Row]:
        """Without their `id`, which another row may take once they are gone."""
        rows = self.database.execute(f"SELECT * FROM {table} WHERE {_has_key(table)}", key)
        return [{name: each for name, each in dict(row).items() if name != "id"} for row in rows]

    def put(self, table: str, key: Key, rows: Iterable[Row]) -> None:
        """Make `rows` the only ones under a key. They need not repeat its columns."""
        (columns, follow), before = _TABLES[table], self.rows(table, key)
        self.database.execute(f"DELETE FROM {table} WHERE {_has_key(table)}", key)
        for given in rows:
            insert_row(self.database, table, given | dict(zip(columns, key, strict=True)))
        after = self.rows(table, key)
        self.entry.replacements.append(_Replacement(table, key, before, after))
        if follow:
            follow(self.database, key, before, after)

    def set_accepted(self, events: Iterable[int], accepted: bool) -> None:
        """Add these clips to the examples that their cluster's name rests on, or take them out."""
        changed = edit_effects.set_keep(self.database, KEEP_NAMED, accepted, events)
        (self.entry.accepted if accepted else self.entry.released).extend(changed)


@contextmanager
def editing(database: Database, token: str | None = None) -> Iterator[Edit]:
    """`token` names the edit for `undo`, and shows when a request is sent again."""
    wait_for_others(database)
    with transaction(database):
        is_repeat = database.execute("SELECT 1 FROM edits WHERE token = ?", (token,)).fetchone()
        yield (edit := Edit(database, is_repeat=bool(is_repeat)))
        if not is_repeat:
            row = (token or secrets.token_hex(16), time.time(), msgspec.json.encode(edit.entry))
            database.execute("DELETE FROM edits WHERE time < ?", (time.time() - _KEPT_S,))
            database.execute("INSERT INTO edits VALUES (?, ?, ?)", row)


def undo(database: Database, token: str, *, unconfirmed: bool = False) -> None:
    """Raises `ConflictError` if that would take back somebody's later edit too.

    An `unconfirmed` edit got no reply, so it may not have arrived. Should it come, it is ignored.
    """
    empty = msgspec.json.encode(_Entry())
    wait_for_others(database)
    with transaction(database):
        if unconfirmed:
            placeholder = (token, time.time(), empty)
            database.execute("INSERT OR IGNORE INTO edits VALUES (?, ?, ?)", placeholder)
        row = database.execute("SELECT entry FROM edits WHERE token = ?", (token,)).fetchone()
        if not row:
            raise HarkenError("this change is too old to be undone")
        entry, inverse = msgspec.json.decode(row[0], type=_Entry), Edit(database)
        clusters = {each.key for each in entry.replacements if each.table == "cluster_notes"}
        _refuse_if_others_joined(database, clusters)
        for each in reversed(entry.replacements):
            if _sorted(inverse.rows(each.table, each.key)) != _sorted(each.after):
                raise ConflictError(_CHANGED_SINCE)
            inverse.put(each.table, each.key, each.before)
        inverse.set_accepted(entry.accepted, False)
        inverse.set_accepted(entry.released, True)
        inverse.set_accepted(edit_effects.unmarked_examples(database, clusters), False)
        # The token stays, so that neither the edit nor its undoing can happen again.
        database.execute("UPDATE edits SET entry = ? WHERE token = ?", (empty, token))


def _refuse_if_others_joined(database: Database, clusters: set[Key]) -> None:
    """A cluster that was merged in later would take on the restored name, or lose its own."""
    groups = read_groups(database)
    for mixture, cluster in clusters:
        members = {(mixture, each) for each in groups.of(mixture, cluster).members}
        if (members & groups.notes.keys()) - clusters:
            raise ConflictError(_CHANGED_SINCE)


def _has_key(table: str) -> str:
    return " AND ".join(f"{column} IS ?" for column in _TABLES[table][0])


def _sorted(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=repr)
