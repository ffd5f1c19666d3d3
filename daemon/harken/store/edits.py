"""A person's changes to the store: reviews, thresholds, and the names and merges of clusters."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harken.errors import HarkenError
from harken.store.annotations import Sound, Verdict, apply_to_span, is_answer_to, read_answers
from harken.store.clips import KEEP_NAMED, KEEP_REVIEWED, insert_clip
from harken.store.database import transaction, wait_for_others
from harken.store.labels import Labels
from harken.store.naming import Group, Groups, read_groups
from harken.store.sounds import row_without_file
from harken.store.tallies import SLOT_S, Tallies
from harken.store.thresholds import read_thresholds

_MEMBERS = "mixture = ? AND cluster IN (SELECT value FROM json_each(?))"
# An example of a named cluster, or a reviewed clip, stays when its event has been replaced.
_SELECT_SOUND = """
SELECT events.recording, time, coalesce(score, probability), model,
    channel, start_s, end_s, label, scientific_name
FROM events JOIN analyses ON analyses.id = analysis JOIN settings ON settings.id = settings
WHERE events.id = ?1 AND change IS NULL
UNION ALL SELECT recording, time, score, model, channel, start_s, end_s, label, scientific_name
FROM annotations WHERE event = ?1
UNION ALL SELECT recording, time, score, '', channel, start_s + sound_start_s,
    start_s + sound_end_s, label, NULL
FROM clips WHERE event = ?1
"""


def review(
    database: sqlite3.Connection, event: int, verdict: Verdict | None, *, label: str = ""
) -> None:
    """Judge a sound; `label` goes with `relabelled`. A verdict of None takes the answer back."""
    with _transaction(database):
        if not (row := database.execute(_SELECT_SOUND, (event,)).fetchone()):
            raise HarkenError("this sound is no longer there: its file has been analysed again")
        (recording, unix_time, score, model), sound = row[:4], Sound(*row[4:])
        new_label = Labels(database).meant_by(label) if verdict == "relabelled" else None
        if new_label and new_label == sound.label:
            verdict, new_label = "confirmed", None
        _withdraw_answer(database, event, recording, sound, inherited_too=verdict is None)
        if verdict:
            answer = (
                recording,
                *sound[:3],
                unix_time,
                *sound[3:],
                score,
                model,
                verdict,
                new_label,
            )
            annotation = database.execute(
                "INSERT INTO annotations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*answer, time.time(), event),
            ).lastrowid
            database.execute("INSERT OR REPLACE INTO verdicts VALUES (?, ?)", (event, annotation))
            if clip := row_without_file(database, event):
                insert_clip(database, clip)
            _set_keep(database, KEEP_REVIEWED, True, "event = ?", (event,))
            apply_to_span(database, recording, sound.start_s, sound.end_s)


def _withdraw_answer(
    database: sqlite3.Connection, event: int, recording: int, sound: Sound, *, inherited_too: bool
) -> None:
    """An inherited answer was given for an overlapping detection of an earlier analysis."""
    answers = read_answers(database, recording, sound.start_s, sound.end_s).annotations
    own = [each for each in answers if each.event == event or is_answer_to(each, sound)]
    if inherited_too and not own:
        query = "SELECT annotation FROM verdicts WHERE event = ?"
        applied = [each for (each,) in database.execute(query, (event,))]
        own = [each for each in answers if each.id in applied]
    for answer in own:
        database.execute("DELETE FROM annotations WHERE id = ?", (answer.id,))
        database.execute("DELETE FROM verdicts WHERE annotation = ?", (answer.id,))
        _set_keep(database, KEEP_REVIEWED, False, "event = ?", (answer.event,))
        database.execute(
            """DELETE FROM clips WHERE event = ? AND keep = 0 AND label IS NOT NULL
            AND path IS NULL AND withheld IS NULL""",
            (answer.event,),
        )
        apply_to_span(database, recording, answer.start_s, answer.end_s)


def apply_threshold(database: sqlite3.Connection, label: str, threshold: float | None) -> None:
    """From now on, count only the detections of a class that reach it. None takes it back."""
    with _transaction(database):
        before, after = read_thresholds(database).get(label, 0), threshold or 0
        tallies = Tallies(database)
        for site, slot_time, count in database.execute(
            """SELECT sites.name, slot_time, sum(n) FROM (
                SELECT recording, CAST(time / ?4 AS INTEGER) * ?4 AS slot_time, count(*) AS n
                FROM events INDEXED BY detections_by_label
                WHERE label = ?1 AND counted AND score >= ?2 AND score < ?3 GROUP BY 2, 1)
            JOIN recordings ON recordings.id = recording JOIN sites ON sites.id = site
            GROUP BY 1, 2""",
            (label, *sorted((before, after)), SLOT_S),
        ):
            tallies.add_detections(label, site, slot_time, count if after < before else -count)
        tallies.write()
        database.execute("DELETE FROM thresholds WHERE label = ?", (label,))
        if threshold:
            row = (label, threshold, time.time())
            database.execute("INSERT INTO thresholds VALUES (?, ?, ?)", row)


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
    wait_for_others(database)
    with transaction(database):
        yield


def _members(group: Group) -> tuple[str, str]:
    return group.mixture, json.dumps(group.members)


def _set_keep(
    database: sqlite3.Connection, bit: int, on: bool, condition: str, parameters: tuple[object, ...]
) -> None:
    query = f"UPDATE clips SET keep = keep & ~{bit} | {bit * on} WHERE {condition}"
    database.execute(query, parameters)
