"""Read events back as the messages that were published."""

import sqlite3
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from harken.messages import Cluster, ClusterChange, Detection, Event, Position, new_run


class EventReader:
    """Turns rows of `events` into messages, looking up what many rows share only once."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._analysis = lru_cache(maxsize=1024)(self._read_analysis)
        self._run = lru_cache(maxsize=1024)(self._read_run)

    def select(self, clauses: str, parameters: Any = ()) -> Iterator[tuple[int, Event]]:
        """Each event with its id. `clauses` follow `FROM events`."""
        cursor = self._database.cursor()
        cursor.row_factory = None
        rows = cursor.execute(f"SELECT events.* FROM events {clauses}", parameters)
        return ((row[0], self._event(row)) for row in rows)

    def _event(self, row: Sequence[Any]) -> Event:
        event_id, run_id, analysis = row[:3]
        kind, topic_seq, channel, start_s, end_s, time = row[6:12]
        (run, base_id), (shared, mixture) = self._run(run_id), self._analysis(analysis)
        where: dict[str, Any] = dict(
            shared,
            run=run,
            seq=event_id - base_id,
            topic_seq=topic_seq,
            channel=channel,
            start_s=start_s,
            end_s=end_s,
            time=utc_time(time),
        )
        if kind == "detection":
            label, scientific_name, common_name, score, peak_start_s, peak_end_s = row[12:18]
            return Detection(
                **where,
                label=label,
                scientific_name=scientific_name,
                common_name=common_name,
                score=score,
                peak_start_s=peak_start_s,
                peak_end_s=peak_end_s,
                first=row[29],
            )
        cluster, probability, new, low_hz, high_hz, name, noise, merged = row[18:26]
        change, other, peak_hz = row[26:29]
        if kind == "cluster_change":
            return ClusterChange(
                **where, mixture=mixture, change=change, cluster=cluster, other=other
            )
        return Cluster(
            **where,
            mixture=mixture,
            cluster=cluster,
            probability=probability,
            new=bool(new),
            low_hz=low_hz,
            high_hz=high_hz,
            peak_hz=peak_hz,
            name=name,
            noise=bool(noise),
            merged_from=merged,
        )

    def _read_analysis(self, analysis: int) -> tuple[dict[str, Any], str]:
        fields = dict(
            self._database.execute(
                """SELECT source, sites.name AS site, file, time_source, model, mixture
                FROM analyses JOIN recordings ON recordings.id = recording
                JOIN sites ON sites.id = site
                JOIN settings ON settings.id = analyses.settings WHERE analyses.id = ?""",
                (analysis,),
            ).fetchone()
        )
        return fields, fields.pop("mixture")

    def _read_run(self, run_id: int) -> tuple[str, int]:
        query = "SELECT run, base_id FROM runs WHERE id = ?"
        return tuple(self._database.execute(query, (run_id,)).fetchone())


def events_after(
    database: sqlite3.Connection, after: Position | None, *, since: datetime | None, limit: int
) -> list[Event]:
    """The next events in publishing order."""
    first_id = _id_after(database, after) if after else 0
    earliest = since and since.timestamp()
    if since and not first_id:
        query = "SELECT min(id) FROM events INDEXED BY events_by_time WHERE time >= ?"
        if (first_id := database.execute(query, (earliest,)).fetchone()[0]) is None:
            return []
    clauses = "WHERE id >= ?1 AND (?2 IS NULL OR +time >= ?2) ORDER BY id LIMIT ?3"
    return [
        event for _, event in EventReader(database).select(clauses, (first_id, earliest, limit))
    ]


def _id_after(database: sqlite3.Connection, position: Position) -> int:
    query = "SELECT min(base_id + ?, last_id) + 1 FROM runs WHERE run = ?"
    if known := database.execute(query, (position.seq, position.run)).fetchone():
        return known[0]
    if len(position.run) != len(new_run()):  # it does not say when it began
        return 0
    # The run was lost with a database that a backup has replaced, or had no store. Its subscriber
    # lacks only the runs that began later, and the present one whatever the clock has done.
    query = """SELECT min(base_id) + 1 FROM runs
        WHERE (length(run) = length(?1) AND run > ?1) OR id = (SELECT max(id) FROM runs)"""
    return database.execute(query, (position.run,)).fetchone()[0] or 0


def utc_time(unix_time: float | None) -> datetime | None:
    return None if unix_time is None else datetime.fromtimestamp(unix_time, UTC)
