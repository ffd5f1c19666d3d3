"""The Review page: which detections are most worth a person's time, and what reviews have shown."""

import math
from collections import defaultdict
from itertools import islice
from statistics import fmean
from typing import Any

import msgspec

from harken.store.database import Database
from harken.store.detections import n_waiting, nearest_unreviewed, reviewed_scores
from harken.store.labels import Labels
from harken.store.sounds import ClipFinder
from harken.web.changes import Id
from harken.web.history import describe_detection

QUEUE_LENGTH = 6
_NOT_THERE = "This detection is not in the store"
_Z_95 = 1.96
# Of each class, how many detections are tried for audio before it is taken to be out of reach.
_MAX_TRIED = 16


class QueueFilter(msgspec.Struct, kw_only=True):
    """`event` goes first. `skipped` lists, with commas, those that the person has passed over."""

    label: str | None = None
    event: Id | None = None
    skipped: str = ""


class _ReviewedScores(msgspec.Struct):
    """The scores of one class's reviewed detections."""

    right: list[float] = []
    wrong: list[float] = []

    @property
    def n_reviews(self) -> int:
        return len(self.right) + len(self.wrong)

    @property
    def precision_sd(self) -> float:
        """The standard deviation of the class's precision, from a flat prior."""
        a, b = len(self.right) + 1, len(self.wrong) + 1
        return math.sqrt(a * b / (a + b + 1)) / (a + b)

    @property
    def boundary(self) -> float:
        """The score at which detections seem to turn from wrong to right."""
        return (fmean(self.wrong) + fmean(self.right or [1])) / 2 if self.wrong else 0.0


def review_page(database: Database, wanted: QueueFilter, sounds: ClipFinder) -> dict[str, Any]:
    """The least known classes first, and of each the clip nearest to its boundary."""
    reviewed: dict[str, _ReviewedScores] = defaultdict(_ReviewedScores)
    for label, score, verdict in reviewed_scores(database):
        (reviewed[label].right if verdict == "confirmed" else reviewed[label].wrong).append(score)
    waiting = dict(sorted((dict.fromkeys(reviewed, 0) | n_waiting(database)).items()))

    skipped = set(wanted.skipped.split(","))
    chosen = [label for label, n in waiting.items() if n and wanted.label in (None, label)]
    # Of classes that are equally unknown, the rarest: it is the likeliest mistake or best find.
    chosen.sort(key=lambda label: (-reviewed[label].precision_sd, waiting[label]))
    queue: list[int] = []
    missing = None
    for label in chosen:
        n_tried = _MAX_TRIED * (QUEUE_LENGTH**2 if len(chosen) == 1 else 1)
        nearest = nearest_unreviewed(
            database, label, reviewed[label].boundary, n_tried + len(skipped)
        )
        room = len(queue) + (QUEUE_LENGTH if len(chosen) == 1 else 1)
        for event in islice((each for each in nearest if str(each) not in skipped), n_tried):
            if clip := sounds.of_event(event):
                if refusal := clip.refusal():
                    missing = refusal
                else:
                    queue.append(event)
            if len(queue) >= room:
                break
        if len(queue) >= QUEUE_LENGTH:
            break

    labels = Labels(database)
    described = [describe_detection(database, each, sounds) for each in queue]
    asked, unavailable = None, None
    if wanted.event is not None:
        asked = describe_detection(database, wanted.event, sounds)
        clip = sounds.of_event(wanted.event) if asked else None
        unavailable = clip.refusal() if clip else _NOT_THERE
    return {
        "queue": []
        if unavailable
        else [each for each in (asked, *described) if each and each["clip"]],
        "unavailable": unavailable,  # why `wanted.event` cannot be shown; no other takes its place
        "missing": missing,
        "species": [
            labels.describe(label) | {"waiting": n} | _precision(reviewed[label])
            for label, n in waiting.items()
        ],
    }


def _precision(scores: _ReviewedScores) -> dict[str, Any]:
    """With Wilson's 95% interval."""
    n, n_right = scores.n_reviews, len(scores.right)
    if not n:
        return {"reviewed": 0, "right": 0, "interval": None}
    centre = n_right + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(n_right * (n - n_right) / n + _Z_95**2 / 4)
    interval = [round((centre + sign * spread) / (n + _Z_95**2), 3) for sign in (-1, 1)]
    return {"reviewed": n, "right": n_right, "interval": interval}
