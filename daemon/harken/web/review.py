"""The Review page: which detections are most worth a person's time, and what reviews have shown."""

import heapq
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Annotated, Any

import msgspec

from harken.web.history import describe_detection
from harken.web.labels import Labels

QUEUE_LENGTH = 6
_Z_95 = 1.96
_UNREVIEWED = """label IS NOT NULL AND event NOT IN (SELECT event FROM reviews)
    AND EXISTS (SELECT 1 FROM events WHERE id = event)"""


class QueueFilter(msgspec.Struct, kw_only=True):
    """`event` goes first. `skipped` lists, with commas, those that the person has passed over."""

    label: str | None = None
    event: Annotated[int, msgspec.Meta(ge=0, le=1 << 53)] | None = None
    skipped: str = ""


class _Record(msgspec.Struct):
    """The scores of one class's reviewed detections."""

    right: list[float] = []
    wrong: list[float] = []

    @property
    def n_reviews(self) -> int:
        return len(self.right) + len(self.wrong)

    @property
    def doubt(self) -> float:
        """The spread of the class's precision, given a flat prior: what a review could narrow."""
        a, b = len(self.right) + 1, len(self.wrong) + 1
        return math.sqrt(a * b / (a + b + 1)) / (a + b)

    @property
    def boundary(self) -> float:
        """The score at which detections seem to turn from wrong to right."""
        return (fmean(self.wrong) + fmean(self.right or [1])) / 2 if self.wrong else 0.0


def review_page(database: sqlite3.Connection, wanted: QueueFilter) -> dict[str, Any]:
    """The least known classes first, and of each the clip nearest to its boundary."""
    records: dict[str, _Record] = defaultdict(_Record)
    for label, score, verdict in database.execute(
        "SELECT label, score, verdict FROM reviews CROSS JOIN clips USING (event) "
        "WHERE label IS NOT NULL"
    ):
        (records[label].right if verdict == "confirmed" else records[label].wrong).append(score)
    query = "SELECT label, count(*) FROM clips WHERE label IS NOT NULL GROUP BY label"
    waiting = {label: n - records[label].n_reviews for label, n in database.execute(query)}

    skipped = set(wanted.skipped.split(","))
    chosen = [label for label, n in waiting.items() if n and wanted.label in (None, label)]
    # Of classes that are equally unknown, the rarest: it is the likeliest mistake or best find.
    chosen.sort(key=lambda label: (-records[label].doubt, waiting[label]))
    queue: list[int] = []
    for label in chosen:
        nearest = _nearest(database, label, records[label].boundary, QUEUE_LENGTH + len(skipped))
        fresh = [event for event in nearest if str(event) not in skipped]
        queue += fresh[: QUEUE_LENGTH if len(chosen) == 1 else 1]
        if len(queue) >= QUEUE_LENGTH:
            break

    labels = Labels(database)
    described = [describe_detection(database, each) for each in (wanted.event, *queue) if each]
    return {
        "queue": [each for each in described if each and each["clip"] and each["label"]],
        "species": [
            labels.describe(label) | {"waiting": n} | _precision(records[label])
            for label, n in waiting.items()
        ],
    }


def _nearest(database: sqlite3.Connection, label: str, score: float, limit: int) -> Iterator[int]:
    sides = [
        database.execute(
            f"SELECT abs(score - ?2), event FROM clips WHERE label = ?1 AND score {side} ?2 "
            f"AND {_UNREVIEWED} ORDER BY score {order} LIMIT ?3",
            (label, score, limit),
        ).fetchall()
        for side, order in ((">=", "ASC"), ("<", "DESC"))
    ]
    return (event for _, event in heapq.merge(*sides, key=lambda row: row[0]))


def _precision(record: _Record) -> dict[str, Any]:
    """With Wilson's 95% interval."""
    n, n_right = record.n_reviews, len(record.right)
    if not n:
        return {"reviewed": 0, "right": 0, "interval": None}
    centre = n_right + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(n_right * (n - n_right) / n + _Z_95**2 / 4)
    interval = [round((centre + sign * spread) / (n + _Z_95**2), 3) for sign in (-1, 1)]
    return {"reviewed": n, "right": n_right, "interval": interval}
