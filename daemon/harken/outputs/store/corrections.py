"""Bring stored events up to date with what people have said of them since."""

import sqlite3
from typing import NamedTuple

from harken.messages import Cluster, Detection, Event
from harken.outputs.store.naming import read_groups

_SELECT_REVIEWS = """
SELECT run, event - base_id, verdict, new_label FROM reviews
CROSS JOIN events ON events.id = event CROSS JOIN recordings ON recordings.id = events.recording
CROSS JOIN runs USING (run)
"""


class LabelNames(NamedTuple):
    label: str
    scientific_name: str | None = None
    common_name: str | None = None


def _stored_labels(database: sqlite3.Connection) -> dict[str, LabelNames]:
    """The classes of every model that has run, and the labels that reviewers have typed."""
    query = """SELECT new_label, NULL, NULL FROM reviews WHERE new_label IS NOT NULL
        UNION ALL SELECT * FROM labels"""
    return {row[0]: LabelNames(*row) for row in database.execute(query)}


class Corrections:
    def __init__(self, database: sqlite3.Connection) -> None:
        rows = database.execute(_SELECT_REVIEWS)
        self._reviews = {(run, seq): (verdict, label) for run, seq, verdict, label in rows}
        self.labels = _stored_labels(database)
        self._groups = read_groups(database)
        # The CRP's merges are events of their own, so they renumber only what a person has touched.
        self._noted = {self._groups.of(*key) for key in self._groups.notes}

    def is_reviewed(self, event: Event) -> bool:
        return (event.run, event.seq) in self._reviews

    def apply(self, event: Event) -> Event | None:
        """Change `event` in place and return it; None for a rejected detection."""
        verdict, new_label = self._reviews.get((event.run, event.seq), (None, None))
        if isinstance(event, Detection):
            if new_label:
                event.label, event.scientific_name, event.common_name = self.labels[new_label]
            return None if verdict == "rejected" else event
        if isinstance(event, Cluster):
            heard_as = event.merged_from or event.cluster
            group = self._groups.of(event.mixture, heard_as)
            event.cluster = group.cluster if group in self._noted else heard_as
            event.merged_from = None if event.cluster == heard_as else heard_as
            event.name, event.noise = group.name, group.noise
            if verdict in ("rejected", "relabelled"):
                event.name, event.noise = new_label, False
        return event
