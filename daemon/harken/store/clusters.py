"""The dashboard's questions about clusters and their examples."""

import json
from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple

from harken.store.annotations import LONGEST_SOUND_S
from harken.store.clips import KEEP_NAMED
from harken.store.naming import Group, read_groups


class ClusterTotals(NamedTuple):
    """Of one cluster's counted units, before any merge."""

    cluster: int
    n_units: int
    sum_s: float
    sum_low_hz: float
    sum_high_hz: float
    first_time: float | None
    last_time: float | None


def heard_mixtures(database: Connection) -> dict[str, str]:
    """The model of each mixture that has been heard, the latest first."""
    rows = database.execute(
        """SELECT mixture, model FROM analyses JOIN settings ON settings.id = analyses.settings
        WHERE analyses.id IN (SELECT max(id) FROM analyses GROUP BY settings)
            AND EXISTS (SELECT 1 FROM clusters WHERE clusters.mixture = settings.mixture)
        ORDER BY counted DESC, analyses.id DESC"""
    )
    models: dict[str, str] = {}
    for mixture, model in rows:
        models.setdefault(mixture, model)
    return models


def cluster_totals(database: Connection, mixture: str) -> Iterator[ClusterTotals]:
    query = "SELECT * FROM clusters WHERE mixture = ? AND n_units > 0"
    return (ClusterTotals(*row[1:]) for row in database.execute(query, (mixture,)))


def best_examples(database: Connection, group: Group, limit: int, *, rejected: bool) -> list[int]:
    """The events of a cluster's examples. Accepted ones come first, so a named card stays alike."""
    rows = database.execute(
        """SELECT clips.event FROM clips LEFT JOIN verdicts USING (event)
        LEFT JOIN annotations ON annotations.id = annotation
        WHERE mixture = ? AND cluster IN (SELECT value FROM json_each(?))
            AND (? OR verdict IS NOT 'rejected') ORDER BY keep & ? DESC, merit DESC LIMIT ?""",
        (group.mixture, json.dumps(group.members), rejected, KEEP_NAMED, limit),
    )
    return [event for (event,) in rows]


def new_examples(database: Connection, group: Group) -> list[int]:
    """Those of a marked cluster that came after its mark, and that nobody has answered for."""
    rows = database.execute(
        """SELECT event FROM clips WHERE mixture = ? AND cluster IN (SELECT value FROM json_each(?))
        AND NOT keep & ? AND withheld IS NULL AND event NOT IN (SELECT event FROM verdicts)
        ORDER BY merit DESC""",
        (group.mixture, json.dumps(group.members), KEEP_NAMED),
    )
    return [event for (event,) in rows] if group.is_marked else []


def accepted_units(database: Connection) -> set[int]:
    """The examples that a cluster's name rests on."""
    groups = read_groups(database)
    query = "SELECT event, mixture, cluster FROM clips WHERE mixture IS NOT NULL AND keep & ?"
    rows = database.execute(query, (KEEP_NAMED,))
    return {event for event, *cluster in rows if groups.of(*cluster).name}


def labels_during(database: Connection, unit: int) -> list[str]:
    """The classes that were detected while a unit sounded."""
    rows = database.execute(
        """SELECT DISTINCT other.label FROM events AS unit
        CROSS JOIN events AS other INDEXED BY events_by_recording
        WHERE unit.id = ?1 AND other.recording = unit.recording
            AND other.start_s BETWEEN unit.start_s - ?2 AND unit.end_s AND other.label IS NOT NULL
            AND other.counted AND other.channel = unit.channel AND other.end_s > unit.start_s""",
        (unit, LONGEST_SOUND_S / 2),
    )
    return [label for (label,) in rows]


def clusters_beside(database: Connection, unit: int, within_s: float) -> list[int]:
    """The cluster of each other unit on this one's channel that starts within `within_s` of it."""
    rows = database.execute(
        """SELECT other.cluster FROM events AS unit
        CROSS JOIN events AS other INDEXED BY events_by_recording
        WHERE unit.id = ?1 AND other.recording = unit.recording AND other.id != ?1
            AND other.start_s BETWEEN unit.start_s - ?2 AND unit.end_s + ?2
            AND other.type = 'cluster' AND other.analysis = unit.analysis
            AND other.channel = unit.channel""",
        (unit, within_s),
    )
    return [cluster for (cluster,) in rows]
