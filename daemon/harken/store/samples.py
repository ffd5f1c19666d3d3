"""The random sample of each class that is being checked."""

import json
import time
from collections.abc import Sequence
from typing import NamedTuple

from harken.store.annotations import Verdict
from harken.store.database import Database, transaction, wait_for_others

# A commoner class is thinned at random to about this many before anything else is done.
_MAX_POPULATION = 20_000
# A multiplicative hash: from 0 to 1, and unrelated to anything about the event.
RANDOM_SHARE_OF_ID = "(events.id * 2654435761 % 4294967296) / 4294967296.0"
_OF_CLASS = "events INDEXED BY detections_by_label WHERE label = :label AND counted"


class Population(NamedTuple):
    """Each of `scores` stands for `weight` detections, those under an applied threshold included.

    `candidates` have audio, and an equal chance to be here. They are ids with scores, by site and
    then by time.
    """

    scores: list[float]
    weight: float
    candidates: list[tuple[int, float]]


class Member(NamedTuple):
    event: int
    score: float
    verdict: Verdict | None


class Sample(NamedTuple):
    drawn_time: float
    population: list[float]  # the number of detections at each hundredth of score
    members: list[Member]


def n_detections(database: Database, label: str) -> int:
    return database.execute(f"SELECT count(*) FROM {_OF_CLASS}", {"label": label}).fetchone()[0]


def read_population(database: Database, label: str) -> Population:
    total = n_detections(database, label)
    share = min(1, _MAX_POPULATION / max(1, total))
    # The quota has deleted no clip whose lot lies above this, so those are a fair sample.
    row = database.execute("SELECT lot FROM deleted_lots WHERE label = ?", (label,)).fetchone()
    kept_share = min(share, 1 - row[0]) if row else share
    parameters = {"label": label, "share": share, "kept": kept_share}
    rows = database.execute(
        f"""SELECT id, score, CASE WHEN {RANDOM_SHARE_OF_ID} < :kept THEN archived END, time,
            (SELECT site FROM recordings WHERE id = recording), recording
        FROM {_OF_CLASS} AND {RANDOM_SHARE_OF_ID} < :share""",
        parameters,
    ).fetchall()
    clipped = database.execute(
        """SELECT events.id, events.score, 1, events.time, site, events.recording
        FROM clips CROSS JOIN events ON events.id = event
        JOIN recordings ON recordings.id = events.recording
        WHERE clips.label = :label AND path IS NOT NULL AND (merit > 1 - :kept OR :kept = 1)
            AND counted AND NOT archived""",
        parameters,
    ).fetchall()
    candidates = sorted(
        (site, time or 0, recording, event, score)
        for event, score, is_candidate, time, site, recording in rows + clipped
        if is_candidate
    )
    scores = [row[1] for row in rows]
    return Population(scores, total / max(1, len(scores)), [each[-2:] for each in candidates])


def save_sample(
    database: Database, label: str, drawn: Sequence[tuple[int, float]], population: list[float]
) -> None:
    wait_for_others(database)
    with transaction(database):
        row = (label, time.time(), json.dumps(population), json.dumps(drawn))
        database.execute("INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?)", row)


def read_sample(database: Database, label: str) -> Sample | None:
    query = "SELECT drawn_time, population, members FROM samples WHERE label = ?"
    if not (row := database.execute(query, (label,)).fetchone()):
        return None
    members = database.execute(
        """SELECT json_extract(value, '$[0]') AS drawn, json_extract(value, '$[1]'), verdict
        FROM json_each(?) LEFT JOIN verdicts ON verdicts.event = drawn
        LEFT JOIN annotations ON annotations.id = annotation ORDER BY json_each.key""",
        (row["members"],),
    )
    return Sample(row["drawn_time"], json.loads(row["population"]), [Member(*m) for m in members])


def sampled_labels(database: Database) -> list[str]:
    return [label for (label,) in database.execute("SELECT label FROM samples ORDER BY label")]
