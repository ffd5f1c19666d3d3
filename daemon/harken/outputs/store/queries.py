"""Read the store. Events come back as the messages that were published."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import msgspec

from harken.audio.recording import Recording
from harken.messages import Event, Position

SELECT_EVENTS = """
SELECT events.*, events.id - runs.base_id AS seq, recordings.run, source, file, time_source, model,
    mixture
FROM events CROSS JOIN recordings ON recordings.id = events.recording CROSS JOIN runs USING (run)
"""


class Effort(msgspec.Struct, tag="effort", tag_field="type"):
    """A span in which a source was really heard. `time` is that of `start_s`."""

    source: str
    file: str | None
    channels: int
    start_s: float
    end_s: float
    time: datetime | None
    model: str


@dataclass
class Remembered:
    """What a daemon needs from the runs before it."""

    mixtures: dict[str, bytes] = field(default_factory=dict)
    finished_files: dict[str, str] = field(default_factory=dict)
    # By file, revision and model: how many events of each type were stored before a stop.
    interrupted: dict[tuple[str, str, str], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )


def remembered(database: sqlite3.Connection) -> Remembered:
    memory = Remembered(
        mixtures=dict(database.execute("SELECT mixture, state FROM mixtures")),
        finished_files=dict(
            database.execute("SELECT file, revision FROM recordings WHERE finished ORDER BY id")
        ),
    )
    for file, revision, model_id, kind, count in database.execute(
        """SELECT file, revision, model_id, type, count(*)
        FROM recordings CROSS JOIN events ON events.recording = recordings.id
        WHERE revision IS NOT NULL AND NOT finished GROUP BY 1, 2, 3, 4"""
    ):
        memory.interrupted[file, revision, model_id][kind] = count
    return memory


def event_of(row: sqlite3.Row) -> Event:
    """The message of a row of `SELECT_EVENTS`."""
    fields = dict(zip(row.keys(), row, strict=True))
    fields.update(time=_time(fields["time"]), new=bool(fields["new"]), noise=bool(fields["noise"]))
    return msgspec.convert(fields, Event)


def events_between(
    database: sqlite3.Connection, start: datetime | None, end: datetime | None
) -> Iterator[Event]:
    """Events that start in the range, in time order. With no range: all, as published."""
    if start is None and end is None:
        return map(event_of, database.execute(f"{SELECT_EVENTS} ORDER BY events.id"))
    condition = "WHERE time >= ? AND time < ? ORDER BY time, events.id"
    return map(event_of, database.execute(f"{SELECT_EVENTS} {condition}", _bounds(start, end)))


def events_by_recording(
    database: sqlite3.Connection, start: datetime | None, end: datetime | None
) -> list[tuple[Recording, float, Callable[[], Iterator[Event]]]]:
    """Each recording that reaches into the range: its length, and a reader of its events there."""
    earliest, latest = _bounds(start, end)
    bounds = {"all": start is None and end is None, "earliest": earliest, "latest": latest}
    # A station's one capture may last months, so a range goes by the index of times.
    ours = "events.recording IN (SELECT value FROM json_each(:ids))"
    in_range = "time >= max(:earliest, :first) AND time < min(:latest, :last)"
    condition = f"{ours} ORDER BY events.id" if bounds["all"] else f"+{ours} AND {in_range}"

    def read(row: sqlite3.Row) -> Iterator[Event]:
        query = f"{SELECT_EVENTS} WHERE {condition}"
        return map(event_of, database.execute(query, bounds | dict(row)))

    # The attempts at one watched file count as one recording.
    rows = database.execute(
        """SELECT source, file, rate_hz, channels, json_group_array(DISTINCT id) AS ids,
            coalesce(max(duration_s), max(end_s), 0) AS duration_s,
            min(time - start_s) - 60 AS first, max(time + end_s - start_s) + 60 AS last
        FROM recordings LEFT JOIN effort ON recording = id
        GROUP BY coalesce(file || revision, id)
        HAVING :all OR (last > :earliest AND first < :latest) ORDER BY min(id)""",
        bounds,
    ).fetchall()
    names = ("source", "file", "rate_hz", "channels")
    return [
        (Recording(**{name: row[name] for name in names}), row["duration_s"], partial(read, row))
        for row in rows
    ]


def effort_between(
    database: sqlite3.Connection, start: datetime | None, end: datetime | None
) -> Iterator[Effort]:
    """Effort cut to the range. Files of unknown time count only when there is no range."""
    earliest, latest = _bounds(start, end)
    for source, file, channels, start_s, end_s, time, model in database.execute(
        """SELECT source, file, channels, start_s, end_s, time, model
        FROM effort JOIN recordings ON recordings.id = effort.recording
        WHERE ? OR (time + end_s - start_s > ? AND time < ?) ORDER BY recording, start_s""",
        (start is None and end is None, earliest, latest),
    ):
        if time is not None:
            end_s = min(end_s, start_s + latest - time)
            start_s, time = start_s + max(0, earliest - time), max(time, earliest)
        yield Effort(source, file, channels, round(start_s, 4), round(end_s, 4), _time(time), model)


def events_after(
    database: sqlite3.Connection, after: Position | None, *, since: datetime | None, limit: int
) -> list[Event]:
    """The next events in publishing order. A position from an unknown run precedes them all."""
    first_id = 0
    if after:
        query = "SELECT min(base_id + ?, last_id) + 1 FROM runs WHERE run = ?"
        known = database.execute(query, (after.seq, after.run)).fetchone()
        first_id = known[0] if known else 0
    earliest = since and since.timestamp()
    if since and not first_id:
        query = "SELECT min(id) FROM events INDEXED BY events_by_time WHERE time >= ?"
        if (first_id := database.execute(query, (earliest,)).fetchone()[0]) is None:
            return []
    condition = "WHERE events.id >= ?1 AND (?2 IS NULL OR +time >= ?2) ORDER BY events.id LIMIT ?3"
    rows = database.execute(f"{SELECT_EVENTS} {condition}", (first_id, earliest, limit))
    return [event_of(row) for row in rows]


def _bounds(start: datetime | None, end: datetime | None) -> tuple[float, float]:
    return (start.timestamp() if start else -1e18), (end.timestamp() if end else 1e18)


def _time(unix_time: float | None) -> datetime | None:
    return None if unix_time is None else datetime.fromtimestamp(unix_time, UTC)
