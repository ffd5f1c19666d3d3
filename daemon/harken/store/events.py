"""Read events back as the messages that were published."""

import sqlite3
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from harken.messages import Cluster, ClusterChange, Detection, Event, Position, new_run

# Fetching a value costs more than all else here, so those of different types share a column.
_COLUMNS = """id, run, analysis, type, topic_seq, channel, start_s, end_s, time,
    coalesce(label, cluster), coalesce(score, probability, other),
    coalesce(scientific_name, name, change), coalesce(common_name, merged_from),
    coalesce(peak_start_s, low_hz), coalesce(peak_end_s, high_hz), coalesce(first, peak_hz),
    new, noise"""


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
        rows = cursor.execute(f"SELECT {_COLUMNS} FROM events {clauses}", parameters)
        return ((row[0], self._event(row)) for row in rows)

    def _event(self, row: Sequence[Any]) -> Event:
        """The shared fields are spelt out for each type, which is twice as fast as `**`."""
        event_id, run_id, analysis, kind, topic_seq, channel, start_s, end_s, time = row[:9]
        run, base_id = self._run(run_id)
        source, site, file, time_source, model, mixture = self._analysis(analysis)
        seq, time = event_id - base_id, utc_time(time)
        # fmt: off
        if kind == "detection":
            label, score, scientific_name, common_name, peak_start_s, peak_end_s, first = row[9:16]
            return Detection(
                run=run, seq=seq, topic_seq=topic_seq, source=source, file=file, channel=channel,
                start_s=start_s, end_s=end_s, time=time, time_source=time_source, model=model,
                site=site, label=label, scientific_name=scientific_name, common_name=common_name,
                score=score, peak_start_s=peak_start_s, peak_end_s=peak_end_s, first=first,
            )
        if kind == "cluster_change":
            cluster, other, change = row[9:12]
            return ClusterChange(
                run=run, seq=seq, topic_seq=topic_seq, source=source, file=file, channel=channel,
                start_s=start_s, end_s=end_s, time=time, time_source=time_source, model=model,
                site=site, mixture=mixture, change=change, cluster=cluster, other=other,
            )
        cluster, probability, name, merged_from, low_hz, high_hz, peak_hz, new, noise = row[9:]
        return Cluster(
            run=run, seq=seq, topic_seq=topic_seq, source=source, file=file, channel=channel,
            start_s=start_s, end_s=end_s, time=time, time_source=time_source, model=model,
            site=site, mixture=mixture, cluster=cluster, probability=probability, new=bool(new),
            low_hz=low_hz, high_hz=high_hz, peak_hz=peak_hz, name=name, noise=bool(noise),
            merged_from=merged_from,
        )
        # fmt: on

    def _read_analysis(self, analysis: int) -> tuple[Any, ...]:
        query = """SELECT source, sites.name, file, time_source, model, mixture
            FROM analyses JOIN recordings ON recordings.id = recording
            JOIN sites ON sites.id = site
            JOIN settings ON settings.id = analyses.settings WHERE analyses.id = ?"""
        return tuple(self._database.execute(query, (analysis,)).fetchone())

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
