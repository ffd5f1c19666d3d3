"""What follows from people's edits: verdicts, tallies, and which clips are exempt from the quota.

Each `of_` function gets the rows that were under one key of its table, and those there now.
"""

import json
from collections.abc import Iterable
from typing import Any

from harken.store.annotations import apply_to_span
from harken.store.clips import KEEP_REVIEWED, KEEP_TAUGHT, insert_clip
from harken.store.database import Database
from harken.store.model_classes import ModelClass, detections_of
from harken.store.naming import Group, read_groups
from harken.store.sounds import row_without_file
from harken.store.tallies import SLOT_S, Tallies

Key = tuple[Any, ...]
Row = dict[str, Any]


def of_annotations(database: Database, key: Key, before: list[Row], after: list[Row]) -> None:
    recording, _, start_s, end_s, _ = key
    for event in (row["event"] for row in before):
        database.execute("DELETE FROM verdicts WHERE event = ?", (event,))
        set_keep(database, KEEP_REVIEWED, False, [event])
        # A row that only points into the original can be made again while its event is there.
        database.execute(
            """DELETE FROM clips WHERE event = ?1 AND keep = 0 AND label IS NOT NULL
            AND path IS NULL AND withheld IS NULL AND ?1 IN (SELECT id FROM events)""",
            (event,),
        )
    for event in (row["event"] for row in after):
        query = "INSERT OR REPLACE INTO verdicts SELECT event, id FROM annotations WHERE event = ?"
        database.execute(query, (event,))
        if clip := row_without_file(database, event):
            insert_clip(database, clip)
        set_keep(database, KEEP_REVIEWED, True, [event])
    apply_to_span(database, recording, start_s, end_s)


def of_threshold(database: Database, key: Key, before: list[Row], after: list[Row]) -> None:
    """Add to the tallies, or take from them, the detections between the old and new threshold."""
    old, new = (rows[0]["threshold"] if rows else 0 for rows in (before, after))
    of, tallies = ModelClass(*key), Tallies(database)
    for site, slot_time, count in database.execute(
        f"""SELECT sites.name, slot_time, sum(n) FROM (
            SELECT recording, CAST(time / {SLOT_S} AS INTEGER) * {SLOT_S} AS slot_time,
                count(*) AS n
            FROM {detections_of(database)} AND score >= :low AND score < :high GROUP BY 2, 1)
        JOIN recordings ON recordings.id = recording JOIN sites ON sites.id = site
        GROUP BY 1, 2""",
        of._asdict() | {"low": min(old, new), "high": max(old, new)},
    ):
        tallies.add_detections(of.label, site, slot_time, count if new < old else -count)
    tallies.write()


def of_examples(database: Database, key: Key, before: list[Row], after: list[Row]) -> None:
    """Live audio exists only in clips, so those that hold an example are exempt from the quota."""
    held = {clip for (clip,) in database.execute("SELECT clip FROM examples")}
    touched = {row["clip"] for row in before + after} - {None}
    set_keep(database, KEEP_TAUGHT, True, touched & held)
    set_keep(database, KEEP_TAUGHT, False, touched - held)


def examples_of(database: Database, group: Group) -> list[int]:
    """The events of all the clips that a cluster has."""
    query = """SELECT event FROM clips
        WHERE mixture = ? AND cluster IN (SELECT value FROM json_each(?))"""
    rows = database.execute(query, (group.mixture, json.dumps(group.members)))
    return [event for (event,) in rows]


def unmarked_examples(database: Database, clusters: Iterable[Key]) -> list[int]:
    """The examples of those among these clusters that have neither a name nor a noise mark."""
    groups = read_groups(database)
    unmarked = {group for each in clusters if not (group := groups.of(*each)).is_marked}
    return [event for group in unmarked for event in examples_of(database, group)]


def set_keep(database: Database, bit: int, on: bool, events: Iterable[int]) -> list[int]:
    """Set or clear one bit of these clips' `keep`. Returns the events whose clips it changed."""
    changing = "event IN (SELECT value FROM json_each(:events)) AND keep & :bit != :wanted"
    values = {"events": json.dumps(list(events)), "bit": bit, "wanted": bit * on}
    changed = database.execute(f"SELECT event FROM clips WHERE {changing}", values).fetchall()
    database.execute(f"UPDATE clips SET keep = keep & ~:bit | :wanted WHERE {changing}", values)
    return [event for (event,) in changed]
