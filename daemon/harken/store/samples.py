"""The random sample of each class that is being checked."""

import json
from typing import NamedTuple

from harken.store.annotations import Verdict
from harken.store.database import Database
from harken.store.model_classes import ModelClass, detections_by_model, detections_of

# A commoner class is thinned at random to about this many before anything else is done.
_MAX_POPULATION = 20_000
# Knuth's multiplicative hash, scaled to run from 0 to 1. It is unrelated to the event itself.
RANDOM_SHARE_OF_ID = "(events.id * 2654435761 % 4294967296) / 4294967296.0"


class Population(NamedTuple):
    """The detections of one class, from which a sample is drawn.

    Each of `scores` stands for `weight` detections, those under an applied threshold included.
    `candidates` are the ones that have audio, and each had an equal chance to be here. They are ids
    with scores, in order of site and then of time.
    """

    scores: list[float]
    weight: float
    candidates: list[tuple[int, float]]


class Member(NamedTuple):
    event: int
    score: float
    verdict: Verdict | None


class CheckedSample(NamedTuple):
    drawn_time: float
    population: list[tuple[float, float]]  # each score, and how many detections it stands for
    members: list[Member]


def read_population(database: Database, of: ModelClass) -> Population:
    total = detections_by_model(database, of.label).get(of.model_id, 0)
    share = min(1, _MAX_POPULATION / max(1, total))
    # The quota has deleted no clip with a random merit above this, so those are a fair sample.
    row = database.execute("SELECT lot FROM deleted_lots WHERE label = ?", (of.label,)).fetchone()
    kept_share = min(share, 1 - row[0]) if row else share
    parameters = of._asdict() | {"share": share, "kept": kept_share}
    rows = database.execute(
        f"""SELECT id, score, CASE WHEN {RANDOM_SHARE_OF_ID} < :kept THEN archived END, time,
            (SELECT site FROM recordings WHERE id = recording), recording
        FROM {detections_of(database)} AND {RANDOM_SHARE_OF_ID} < :share""",
        parameters,
    ).fetchall()
    clipped = database.execute(
        """SELECT events.id, events.score, 1, events.time, site, events.recording
        FROM clips CROSS JOIN events ON events.id = event
        JOIN recordings ON recordings.id = events.recording
        JOIN analyses ON analyses.id = analysis JOIN settings ON settings.id = analyses.settings
        WHERE clips.label = :label AND path IS NOT NULL AND (merit > 1 - :kept OR :kept = 1)
            AND events.counted AND NOT archived AND model_id = :model_id""",
        parameters,
    ).fetchall()
    candidates = sorted(
        (site, time or 0, recording, event, score)
        for event, score, is_candidate, time, site, recording in rows + clipped
        if is_candidate
    )
    scores = [row[1] for row in rows]
    return Population(scores, total / max(1, len(scores)), [each[-2:] for each in candidates])


def read_sample(database: Database, of: ModelClass) -> CheckedSample | None:
    query = "SELECT * FROM samples WHERE label = ? AND model_id = ?"
    if not (row := database.execute(query, of).fetchone()):
        return None
    members = database.execute(
        """SELECT json_extract(value, '$[0]') AS drawn, json_extract(value, '$[1]'), verdict
        FROM json_each(?) LEFT JOIN verdicts ON verdicts.event = drawn
        LEFT JOIN annotations ON annotations.id = annotation ORDER BY json_each.key""",
        (row["members"],),
    )
    return CheckedSample(
        row["drawn_time"], json.loads(row["population"]), [Member(*m) for m in members]
    )


def sampled_classes(database: Database) -> list[ModelClass]:
    rows = database.execute("SELECT label, model_id FROM samples ORDER BY label, drawn_time")
    return [ModelClass(*row) for row in rows]
