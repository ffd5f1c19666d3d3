"""The dashboard's questions about counted detections and the answers to them."""

import heapq
import json
from collections.abc import Collection, Iterator
from sqlite3 import Connection
from typing import Literal, NamedTuple

from harken.arrays import Integers
from harken.store.annotations import Verdict
from harken.store.tallies import ALL_SITES, SLOT_S, concatenated_integers, read_totals, read_undated
from harken.store.thresholds import REACHES_THRESHOLD, read_thresholds

_REVIEWED = """verdicts CROSS JOIN events ON events.id = verdicts.event
    CROSS JOIN annotations ON annotations.id = annotation"""
_IS_DETECTION = "events.label IS NOT NULL AND events.counted"
_AT_SITE = """+events.recording IN
    (SELECT recordings.id FROM recordings JOIN sites ON sites.id = site WHERE name = :source)"""
_IS_IN_SPAN = "events.time >= :start AND events.time < :end"
_IS_UNREVIEWED = "events.id NOT IN (SELECT event FROM verdicts)"
_CLIPPED = "clips CROSS JOIN events ON events.id = clips.event"
_HAS_CLIP = "clips.label IS NOT NULL AND path IS NOT NULL AND NOT archived"
# A detection has audio in a clip or in an archive's file. For each case, this has the table whose
# index holds the scores, the tables to read, and the condition.
_WITH_AUDIO = (
    ("clips", _CLIPPED, _HAS_CLIP),
    ("events", "events INDEXED BY archived_by_score", "archived"),
)
# What the list is sorted by, each falling.
_ORDERS = {
    "newest": ("events.time", "events.score"),
    "oldest": ("-events.time", "events.score"),
    "best": ("events.score", "events.time"),
}

Shown = Literal["all", "audio", "unreviewed", "confirmed", "relabelled", "rejected"]
Order = Literal["newest", "oldest", "best"]


class ListFilter(NamedTuple):
    """`span` is in Unix time; without it, the detections of unknown time.

    `slots` has a byte for each quarter of an hour from the span's start: 0 to leave it out.
    """

    span: tuple[float, float] | None = None
    slots: bytes | None = None
    source: str = ALL_SITES
    label: str | None = None
    min_score: float = 0.0
    show: Shown = "all"
    order: Order = "newest"


class DetectionRow(NamedTuple):
    event: int
    label: str
    score: float
    time: float | None
    channel: int
    start_s: float
    end_s: float
    source: str
    site: str
    file: str | None
    verdict: Verdict | None
    new_label: str | None


class Correction(NamedTuple):
    """What a person's answer takes from the tally of `label`, and adds to that of `new_label`."""

    time: float | None
    label: str | None
    new_label: str | None
    site: str


def read_detection(database: Connection, event: int) -> DetectionRow | None:
    row = database.execute(
        """SELECT events.id, events.label, events.score, events.time, events.channel,
            events.start_s, events.end_s, source, sites.name, file, verdict, new_label
        FROM events JOIN recordings ON recordings.id = events.recording
        JOIN sites ON sites.id = site LEFT JOIN verdicts ON verdicts.event = events.id
        LEFT JOIN annotations ON annotations.id = annotation
        WHERE events.id = ? AND events.label IS NOT NULL AND counted""",
        (event,),
    ).fetchone()
    return row and DetectionRow(*row)


def listed_detections(database: Connection, wanted: ListFilter, limit: int) -> list[int]:
    """The ids for the dashboard's list. A label's list includes what was relabelled to it."""
    start, end = wanted.span or (0, 0)
    shared = [_IS_DETECTION, "events.score >= :min_score", _AT_SITE if wanted.source else "1"]
    shared.append(_IS_IN_SPAN if wanted.span else "events.time IS NULL")
    if wanted.slots:
        shared.append(f"substr(:slots, 1 + (events.time - :start) / {SLOT_S}, 1) != x'00'")
    if read_thresholds(database):
        shared.append(f"({REACHES_THRESHOLD} OR NOT {_IS_UNREVIEWED})")
    own_label = "1" if wanted.label is None else "events.label = :label"
    indexed = f"events INDEXED BY detections_by_{'time' if wanted.label is None else 'label'}"
    relabelled = [(_REVIEWED, "new_label = :label")] * (wanted.label is not None)
    if wanted.show == "all":
        sources = [(indexed, own_label), *relabelled]
    elif wanted.show in ("audio", "unreviewed"):
        is_shown = f"{own_label} AND {_IS_UNREVIEWED if wanted.show == 'unreviewed' else 1}"
        sources = [(f"{_CLIPPED}", f"{_HAS_CLIP} AND {is_shown}")]
        sources += [(indexed, f"archived AND {is_shown}")] * bool(_archived_counts(database))
        sources += relabelled * (wanted.show == "audio")
    else:
        label = "1" if wanted.label is None else ":label IN (new_label, events.label)"
        sources = [(_REVIEWED, f"verdict = :show AND {label}")]
    columns = _ORDERS[wanted.order]
    order = ", ".join(each[1:] if each[0] == "-" else f"{each} DESC" for each in columns)
    found = {
        (first or 0, second or 0, event)
        for tables, condition in sources
        for first, second, event in database.execute(
            f"SELECT {', '.join(columns)}, events.id FROM {tables} "
            f"WHERE {' AND '.join([*shared, condition])} "
            f"ORDER BY {order}, events.id DESC LIMIT {limit}",
            wanted._asdict() | {"start": start, "end": end},
        )
    }
    return [event for *_, event in sorted(found, reverse=True)[:limit]]


def slots_of_detections(
    database: Connection, label: str, site: str, span: tuple[int, int] | None, min_score: float
) -> Integers:
    """The slot, from the span's start, of each tallied detection that scores `min_score` or more.

    With no span, it gives a 0 for each detection of unknown time.
    """
    conditions = [_IS_DETECTION, "events.label = :label AND events.score >= :min_score"]
    conditions.append(_IS_IN_SPAN if span else "events.time IS NULL")
    conditions += [_AT_SITE] * bool(site)
    if database.execute("SELECT 1 FROM thresholds WHERE label = ?", (label,)).fetchone():
        conditions.append(REACHES_THRESHOLD)
    start, end = span or (0, 0)
    (text,) = database.execute(
        f"""SELECT group_concat(CAST(ifnull(events.time - :start, 0) / {SLOT_S} AS INTEGER))
        FROM events INDEXED BY detections_by_label WHERE {" AND ".join(conditions)}""",
        {"label": label, "source": site, "start": start, "end": end, "min_score": min_score},
    ).fetchone()
    return concatenated_integers(text)


def best_detections(database: Connection, label: str, limit: int) -> list[int]:
    """Those that count as this class and have audio, the highest scores first."""
    is_right = f"""(events.id IN (SELECT verdicts.event FROM verdicts
        JOIN annotations ON annotations.id = annotation WHERE verdict = 'confirmed')
        OR ({_IS_UNREVIEWED} AND {REACHES_THRESHOLD}))"""
    queries = [
        f"""SELECT {table}.score, events.id FROM {tables} WHERE {table}.label = ? AND {has_audio}
        AND {_IS_DETECTION} AND {is_right} ORDER BY {table}.score DESC LIMIT ?"""
        for table, tables, has_audio in _WITH_AUDIO
    ]
    queries += [f"SELECT 0, events.id FROM {_REVIEWED} WHERE new_label = ? AND counted LIMIT ?"]
    found = [tuple(row) for query in queries for row in database.execute(query, (label, limit))]
    return [event for _, event in sorted(found, reverse=True)[:limit]]


def corrections(
    database: Connection, site: str, span: tuple[int, int] | None, min_score: float = 0.0
) -> list[Correction]:
    """How answers change the tallies within a span of Unix times or, with none, of unknown time."""
    when = _IS_IN_SPAN if span else "events.time IS NULL"
    start, end = span or (0, 0)
    condition = f"{when} AND (:site = '' OR sites.name = :site) AND events.score >= :min_score"
    parameters = {"site": site, "start": start, "end": end, "min_score": min_score}
    return _corrections(database, condition, parameters)


def all_corrections(database: Connection, sites: Collection[str]) -> list[Correction]:
    condition = "+sites.name IN (SELECT value FROM json_each(:sites))"
    return _corrections(database, condition, {"sites": json.dumps(list(sites))})


def earliest_detection(
    database: Connection, site: str, labels: Collection[str], span: tuple[int, int]
) -> int | None:
    """The first in a span of Unix times that counts as one of `labels`, with answers applied."""
    query = """SELECT id FROM results WHERE label IS NOT NULL AND time >= ? AND time < ?
        AND +site = ? AND verdict IS NOT 'rejected'
        AND coalesce(new_label, label) IN (SELECT value FROM json_each(?)) ORDER BY time LIMIT 1"""
    row = database.execute(query, (*span, site, json.dumps(list(labels)))).fetchone()
    return row and row[0]


def detection_times(
    database: Connection, site: str, start: float, end: float
) -> Iterator[tuple[float, str]]:
    """The Unix time and label of each detection that counts, with answers applied."""
    query = """SELECT time, coalesce(new_label, label) FROM results WHERE label IS NOT NULL
        AND time >= ? AND time < ? AND +site = ? AND verdict IS NOT 'rejected'"""
    return map(tuple, database.execute(query, (start, end, site)))


def site_totals(database: Connection) -> dict[str, dict[str, int]]:
    """Detections of all time by site and label, with answers applied. `ALL_SITES` is there too."""
    totals = read_totals(database)
    for _, label, new_label, site in _corrections(database, "1", {}):
        for counts in (totals[site], totals[ALL_SITES]):
            for each, change in ((label, -1), (new_label, 1)):
                if each:
                    counts[each] = counts.get(each, 0) + change
    return {site: {k: n for k, n in counts.items() if n} for site, counts in totals.items()}


def _corrections(
    database: Connection, condition: str, parameters: dict[str, object]
) -> list[Correction]:
    """A confirmed detection counts even if its score is under the applied threshold."""
    rows = database.execute(
        f"""SELECT events.time, iif({REACHES_THRESHOLD}, events.label, NULL) AS tallied,
            iif(verdict = 'confirmed', events.label, new_label) AS true_label, sites.name
        FROM {_REVIEWED} CROSS JOIN recordings ON recordings.id = events.recording
        CROSS JOIN sites ON sites.id = site
        WHERE {_IS_DETECTION} AND tallied IS NOT true_label AND {condition}""",
        parameters,
    )
    return [Correction(*row) for row in rows]


def reviewed_scores(database: Connection) -> Iterator[tuple[str, float, Verdict]]:
    """Each answer once, with the label and score that the person was shown."""
    query = "SELECT label, score, verdict FROM annotations WHERE label IS NOT NULL"
    return map(tuple, database.execute(query))


def n_waiting(database: Connection) -> dict[str, int]:
    """By label: the detections that have audio and no answer."""
    waiting = _archived_counts(database)
    for sign, query in (
        (1, f"FROM {_CLIPPED} WHERE {_HAS_CLIP} AND {_IS_DETECTION}"),
        (
            -1,
            f"""FROM verdicts CROSS JOIN events ON events.id = verdicts.event
            LEFT JOIN clips ON clips.event = events.id
            WHERE {_IS_DETECTION} AND (archived OR path IS NOT NULL)""",
        ),
    ):
        for label, n in database.execute(f"SELECT events.label, count(*) {query} GROUP BY 1"):
            waiting[label] = waiting.get(label, 0) + sign * n
    return waiting


def nearest_unreviewed(database: Connection, label: str, score: float, limit: int) -> Iterator[int]:
    """Detections with audio, in order of their distance from a score."""
    sides = [
        database.execute(
            f"""SELECT abs({table}.score - ?2), events.id FROM {tables}
            WHERE {table}.label = ?1 AND {table}.score {side} ?2 AND {has_audio}
                AND {_IS_DETECTION} AND {_IS_UNREVIEWED} ORDER BY {table}.score {order} LIMIT ?3""",
            (label, score, limit),
        ).fetchall()
        for side, order in ((">=", "ASC"), ("<", "DESC"))
        for table, tables, has_audio in _WITH_AUDIO
    ]
    return (event for _, event in heapq.merge(*sides, key=lambda row: row[0]))


def _archived_counts(database: Connection) -> dict[str, int]:
    rows, table = read_undated(database, "archived", ALL_SITES)
    return {label: int(table[row, 0]) for label, row in rows.items() if table[row, 0]}
