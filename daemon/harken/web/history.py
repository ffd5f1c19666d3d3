"""The History page: detections by day and hour against listening effort, and their list."""

import sqlite3
from datetime import date, datetime
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from harken.config import time_zone
from harken.outputs.store.tallies import ALL_SOURCES, SLOT_S
from harken.web.calendar import MS_PER_HOUR, Calendar, Counts, filled_span, read_undated
from harken.web.labels import Labels
from harken.web.media import describe_clip

PAGE_DETECTIONS = 20
_MAX_COLUMNS = 92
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
    page: dict[str, Any] = {"sources": _sources(database), "has_undated": bool(undated.table.any())}
    if period.undated or not listened:
        rows, totals = _corrected(database, undated, period.source, None)
        return page | {"calendar": None, "species": _species(database, rows, by_day=totals)}

    first_day, last_day = (datetime.fromtimestamp(each, zone).date() for each in listened)
    calendar = Calendar(zone, last_day=period.until or last_day, n_days=period.days)
    hours = calendar.read(database, "effort", period.source).table.sum(axis=0) / MS_PER_HOUR
    counts = calendar.read(database, "label", period.source)
    rows, table = _corrected(database, counts, period.source, calendar)
    chosen = table if period.label is None else table[[label == period.label for label in rows]]
    days_per_column = 1 if period.days <= _MAX_COLUMNS else 7

    def by_day(cells: np.ndarray) -> np.ndarray:
        return np.add.reduceat(cells, range(0, len(hours), 24 * days_per_column), axis=-1)

    def by_hour(cells: np.ndarray) -> np.ndarray:
        return cells.reshape(*cells.shape[:-1], period.days, 24).sum(axis=-2)

    return page | {
        "calendar": {
            "days": calendar.days,
            "midnights": calendar.midnights,
            "first_day": first_day,
            "last_day": last_day,
            "detections": chosen.sum(axis=0).tolist(),
            "hours": hours.round(5).tolist(),
            "days_per_column": days_per_column,
            "hours_by_day": by_day(hours).round(5).tolist(),
            "hours_by_hour": by_hour(hours).round(5).tolist(),
        },
        "species": _species(database, rows, by_day=by_day(table), by_hour=by_hour(table)),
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
    database: sqlite3.Connection, counts: Counts, source: str, calendar: Calendar | None
) -> Counts:
    """Leave out rejected detections, and move relabelled ones."""
    start, end = (calendar.midnights[0], calendar.midnights[-1]) if calendar else (0, 0)
    reviews = database.execute(
        f"""SELECT time, label, new_label FROM reviews CROSS JOIN clips USING (event)
        WHERE verdict != 'confirmed' AND label IS NOT NULL AND :source IN ('', source)
            AND {"time >= :start AND time < :end" if calendar else "time IS NULL"}
            AND EXISTS (SELECT 1 FROM events WHERE id = event)""",
        {"source": source, "start": start, "end": end},
    ).fetchall()
    rows, table = counts
    for _, _, new_label in reviews:
        if new_label:
            rows.setdefault(new_label, len(rows))
    if len(rows) > len(table):
        table = np.pad(table, [(0, len(rows) - len(table)), (0, 0)])
    for time, label, new_label in reviews:
        cell = calendar.cell_of_slot[int((time - start) // SLOT_S)] if calendar else 0
        table[rows[label], cell] -= 1
        if new_label:
            table[rows[new_label], cell] += 1
    return Counts(rows, table)


def _species(
    database: sqlite3.Connection, rows: dict[str, int], **tables: np.ndarray
) -> list[dict[str, Any]]:
    """The most detected first, each with its row of every table."""
    labels, totals = Labels(database), tables["by_day"].sum(axis=1).tolist()
    return [
        labels.describe(label)
        | {"total": totals[row]}
        | {name: table[row].tolist() for name, table in tables.items()}
        for label, row in sorted(rows.items(), key=lambda each: -totals[each[1]])
        if totals[row] > 0
    ]
