"""A person's changes to the store: reviews, and the names and merges of clusters."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harken.errors import HarkenError
from harken.outputs.store.clips import KEEP_NAMED, KEEP_REVIEWED
from harken.outputs.store.labelled import Verdict
from harken.outputs.store.naming import Group, Groups, read_groups
from harken.web.labels import Labels

_MEMBERS = "mixture = ? AND cluster IN (SELECT value FROM json_each(?))"


def review(
    database: sqlite3.Connection, event: int, verdict: Verdict | None, *, label: str = ""
) -> None:
    """Judge a clip; `label` goes with `relabelled`. A verdict of None takes the review back."""
    with _transaction(database):
        clip = database.execute("SELECT label FROM clips WHERE event = ?", (event,)).fetchone()
        if clip is None:
            raise HarkenError("this clip has just been deleted to make room for another")
        new_label = Labels(database).meant_by(label) if verdict == "relabelled" else None
        if new_label and new_label == clip["label"]:
            verdict, new_label = "confirmed", None
        database.execute("DELETE FROM reviews WHERE event = ?", (event,))
        if verdict:
            row = (event, verdict, new_label, time.time())
            database.execute("INSERT INTO reviews VALUES (?, ?, ?, ?)", row)
        _set_keep(database, KEEP_REVIEWED, bool(verdict), "event = ?", (event,))


def mark_cluster(
    database: sqlite3.Connection,
    mixture: str,
    cluster: int,
    *,
    name: str | None = None,
    noise: bool = False,
) -> None:
    """Name a cluster or mark it as noise. With neither, it is unmarked again."""
    with _changing_clusters(database, mixture, cluster) as groups:
        group = groups.of(mixture, cluster)
        name = Labels(database).meant_by(name) if name and name.strip() and not noise else None
        database.execute(
            f"UPDATE cluster_notes SET name = NULL, noise = 0 WHERE {_MEMBERS}", _members(group)
        )
        database.execute(
            "INSERT INTO cluster_notes (mixture, cluster, name, noise) VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT DO UPDATE SET name = ?3, noise = ?4",
            (mixture, group.cluster, name, noise),
        )


def merge_clusters(database: sqlite3.Connection, mixture: str, cluster: int, *, into: int) -> None:
    with _changing_clusters(database, mixture, cluster, into) as groups:
        group, target = groups.of(mixture, cluster), groups.of(mixture, into)
        if group.disagrees_with(target):
            raise HarkenError("these clusters are marked differently: change one of them first")
        if group.cluster != target.cluster:
            database.execute(
                "INSERT INTO cluster_notes (mixture, cluster, merged_into) VALUES (?1, ?2, ?3) "
                "ON CONFLICT DO UPDATE SET merged_into = ?3",
                (mixture, group.cluster, target.cluster),
            )


def separate_cluster(database: sqlite3.Connection, mixture: str, cluster: int) -> None:
    """Undo a person's merge of this cluster into another."""
    with _changing_clusters(database, mixture, cluster):
        query = "UPDATE cluster_notes SET merged_into = NULL WHERE mixture = ? AND cluster = ?"
        database.execute(query, (mixture, cluster))


@contextmanager
def _changing_clusters(
    database: sqlite3.Connection, mixture: str, *clusters: int
) -> Iterator[Groups]:
    """Afterwards the examples that a mark rests on are kept, and those of no mark are released."""
    with _transaction(database):
        before = read_groups(database)
        touched = [member for each in clusters for member in before.of(mixture, each).members]
        for each in clusters:
            query = f"SELECT 1 FROM clusters WHERE {_MEMBERS}"
            if not database.execute(query, _members(before.of(mixture, each))).fetchone():
                raise HarkenError(f"there is no cluster {each}")
        yield before
        after = read_groups(database)
        for group in {after.of(mixture, each) for each in touched}:
            _set_keep(database, KEEP_NAMED, group.is_marked, _MEMBERS, _members(group))


@contextmanager
def _transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("PRAGMA busy_timeout = 10000")  # the daemon may be saving a long batch
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def _members(group: Group) -> tuple[str, str]:
    return group.mixture, json.dumps(group.members)


def _set_keep(
    database: sqlite3.Connection, bit: int, on: bool, condition: str, parameters: tuple[object, ...]
) -> None:
    query = f"UPDATE clips SET keep = keep & ~{bit} | {bit * on} WHERE {condition}"
    database.execute(query, parameters)
