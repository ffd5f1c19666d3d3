"""The History page: detections by day and hour against listening effort, and their list."""

import sqlite3
from datetime import date, datetime
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from harken.config import time_zone
from harken.outputs.store.tallies import ALL_SOURCES, SLOT_S
from harken.web.calendar import Calendar, Counts, filled_span, read_undated
from harken.web.labels import Labels
from harken.web.media import describe_clip

PAGE_DETECTIONS = 20
_MAX_COLUMNS = 92
_MS_PER_HOUR = 3_600_000
_SHOWN = {
    "audio": "1",
    "unreviewed": "verdict IS NULL",
    "confirmed": "verdict != 'rejected'",
    "rejected": "verdict = 'rejected'",
}


class Period(msgspec.Struct, kw_only=True):
    """With no `until`, the days end with the last on which the station listened."""

    zone: Annotated[str, Meta(max_length=64)] = "UTC"
    days: Annotated[int, Meta(ge=1, le=366)] = 7
    until: date | None = None
    undated: bool = False
    source: str = ALL_SOURCES
    label: str | None = None

    def __post_init__(self) -> None:
        if self.until and not 1900 < self.until.year < 9000:
            raise ValueError(f"{self.until} is not a date that a station could have listened on")


class ListFilter(msgspec.Struct, kw_only=True):
    """`start` and `end` are Unix times; without them, the detections of unknown time."""

    start: float | None = None
    end: float | None = None
    source: str = ALL_SOURCES
    label: str | None = None
    min_score: float = 0.0
    show: Literal["all", "audio", "unreviewed", "confirmed", "rejected"] = "all"
    skip: Annotated[int, Meta(ge=0, le=10_000)] = 0


def summary(database: sqlite3.Connection, period: Period) -> dict[str, Any]:
    zone, listened = time_zone(period.zone), filled_span(database, "effort", period.source)
    undated = read_undated(database, "label", period.source)
    has_undated = bool(len(undated.amounts))
    page: dict[str, Any] = {"sources": _sources(database), "has_undated": has_undated}
    if period.undated or not listened:
        totals = _corrected(database, undated, period, None).table(np.zeros(1, np.int64), 1)
        return page | {"calendar": None, "species": _species(database, undated.subjects, totals)}

    first_day, last_day = (datetime.fromtimestamp(each, zone).date() for each in listened)
    calendar = Calendar(zone, last_day=period.until or last_day, n_days=period.days)
    effort = calendar.read(database, "effort", period.source)
    counts = _corrected(database, calendar.read(database, "label", period.source), period, calendar)
    day, hour = calendar.day_of_slot, calendar.hour_of_slot
    days_per_column = 1 if period.days <= _MAX_COLUMNS else 7
    n_columns = -(-period.days // days_per_column)
    by_day, by_hour = counts.table(day // days_per_column, n_columns), counts.table(hour, 24)
    if period.label is not None:
        row = counts.subjects.index(period.label) if period.label in counts.subjects else -1
        counts = counts._replace(
            slots=counts.slots[counts.rows == row], amounts=counts.amounts[counts.rows == row]
        )

    def hours(columns: np.ndarray, n: int) -> list[float]:
        return (effort.total(columns, n) / _MS_PER_HOUR).round(5).tolist()

    cells, n_cells = day * 24 + hour, period.days * 24
    return page | {
        "calendar": {
            "days": calendar.days,
            "midnights": (calendar.edges * SLOT_S).tolist(),
            "first_day": first_day,
            "last_day": last_day,
            "detections": counts.total(cells, n_cells).astype(int).tolist(),
            "hours": hours(cells, n_cells),
            "days_per_column": days_per_column,
            "hours_by_day": hours(day // days_per_column, n_columns),
            "hours_by_hour": hours(hour, 24),
        },
        "species": _species(database, counts.subjects, by_day, by_hour),
    }


def detections(database: sqlite3.Connection, wanted: ListFilter) -> dict[str, Any]:
    """Newest first. Under a label come the model's own claims, and those relabelled to it."""
    dated = wanted.start is not None
    conditions = ["time >= :start AND time < :end" if dated else "time IS NULL"]
    conditions.append("score >= :min_score")
    of_events, of_clips = [*conditions], [*conditions, "label IS NOT NULL"]
    of_events.append("label IS NOT NULL" if wanted.label is None else "label = :label")
    if wanted.source:
        of_events.append("+recording IN (SELECT id FROM recordings WHERE source = :source)")
        of_clips.append("source = :source")
    if wanted.show == "all":
        index = "detections_by_time" if wanted.label is None else "detections_by_label"
        tables = {f"id FROM events INDEXED BY {index}": of_events}
        if wanted.label is not None:
            tables["event FROM reviews CROSS JOIN clips USING (event)"] = [
                *of_clips,
                "new_label = :label",
            ]
    else:
        if wanted.label is not None:
            of_clips.append("coalesce(new_label, label) = :label")
        reviewed = wanted.show in ("confirmed", "rejected")
        joined = "reviews CROSS JOIN clips" if reviewed else "clips NOT INDEXED LEFT JOIN reviews"
        tables = {f"event FROM {joined} USING (event)": [*of_clips, _SHOWN[wanted.show]]}

    end = wanted.skip + PAGE_DETECTIONS
    found = [
        (time or 0, score, event)
        for table, tests in tables.items()
        for time, score, event in database.execute(
            f"SELECT time, score, {table} WHERE {' AND '.join(tests)} "
            f"ORDER BY time DESC, score DESC LIMIT {end + 1}",
            msgspec.structs.asdict(wanted),
        )
    ]
    found.sort(key=lambda each: each[:2], reverse=True)
    rows = [describe_detection(database, event) for *_, event in found[wanted.skip : end]]
    return {"detections": list(filter(None, rows)), "more": len(found) > end}


def describe_detection(database: sqlite3.Connection, event: int) -> dict[str, Any] | None:
    row = database.execute(
        """SELECT events.id AS event, label, score, time, channel, start_s, end_s, source, file,
            verdict, new_label
        FROM events JOIN recordings ON recordings.id = recording
        LEFT JOIN reviews ON event = events.id WHERE events.id = ?""",
        (event,),
    ).fetchone()
    if row is None:
        return None
    clip = database.execute("SELECT * FROM clips WHERE event = ?", (event,)).fetchone()
    labels = Labels(database)
    return (
        dict(row)
        | labels.describe(row["label"])
        | {
            "new_title": labels.title(row["new_label"]),
            "clip": clip and describe_clip(clip),
        }
    )


def _sources(database: sqlite3.Connection) -> list[str]:
    sources: set[str] = set()
    query = "SELECT min(scope) FROM tallies WHERE kind = ? AND scope > ?"
    for kind in ("effort", "label"):
        source = ALL_SOURCES
        while source := database.execute(query, (kind, source)).fetchone()[0]:
            sources.add(source)
    return sorted(sources)


def _corrected(
    database: sqlite3.Connection, counts: Counts, period: Period, calendar: Calendar | None
) -> Counts:
    """Leave out rejected detections, and move relabelled ones. Extends `counts.subjects`."""
    start, end = calendar.span if calendar else (0, 0)
    rows = {subject: row for row, subject in enumerate(counts.subjects)}
    changes = []
    for time, label, new_label in database.execute(
        f"""SELECT time, label, new_label FROM reviews CROSS JOIN clips USING (event)
        WHERE verdict != 'confirmed' AND label IS NOT NULL AND :source IN ('', source)
            AND {"time >= :start AND time < :end" if calendar else "time IS NULL"}
            AND EXISTS (SELECT 1 FROM events WHERE id = event)""",
        {"source": period.source, "start": start, "end": end},
    ):
        for subject, amount in ((label, -1), (new_label, 1)):
            if subject:
                slot = int((time - start) // SLOT_S) if calendar else 0
                changes.append((rows.setdefault(subject, len(rows)), slot, amount))
    if not changes:
        return counts
    counts.subjects[:] = rows
    columns = zip(counts[1:], np.array(changes).T, strict=True)
    return Counts(counts.subjects, *(np.concatenate(pair) for pair in columns))


def _species(
    database: sqlite3.Connection,
    subjects: list[str],
    by_day: np.ndarray,
    by_hour: np.ndarray | None = None,
) -> list[dict[str, Any]]:
    labels, totals = Labels(database), by_day.sum(axis=1)
    return [
        labels.describe(subjects[row])
        | {
            "total": int(totals[row]),
            "by_day": by_day[row].astype(int).tolist(),
            "by_hour": None if by_hour is None else by_hour[row].astype(int).tolist(),
        }
        for row in np.argsort(-totals, kind="stable")
        if totals[row] > 0
    ]
