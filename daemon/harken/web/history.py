"""The History page: detections by day and hour against listening effort, and their list."""

from collections import Counter
from datetime import date, datetime
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from harken.config import time_zone
from harken.store.calendar import MS_PER_HOUR, Calendar, detection_counts
from harken.store.database import Database
from harken.store.detections import ListFilter, newest_detections, read_detection
from harken.store.labels import Labels
from harken.store.sounds import Sounds
from harken.store.tallies import ALL_SITES, filled_span, read_undated, tallied_sites
from harken.survey.overview import site_overviews
from harken.web.media import describe_clip

PAGE_DETECTIONS = 20
_MAX_COLUMNS = 92


class Period(msgspec.Struct, kw_only=True):
    """With no `until`, the days end with the last on which the station listened."""

    zone: Annotated[str, Meta(max_length=64)] = "UTC"
    days: Annotated[int, Meta(ge=1, le=366)] = 7
    until: date | None = None
    undated: bool = False
    source: str = ALL_SITES
    label: str | None = None

    def __post_init__(self) -> None:
        if self.until and not 1900 < self.until.year < 9000:
            raise ValueError(f"{self.until} is not a date that a station could have listened on")


def summary(database: Database, period: Period) -> dict[str, Any]:
    zone, listened = time_zone(period.zone), filled_span(database, "effort", period.source)
    undated = read_undated(database, "label", period.source)
    page: dict[str, Any] = {
        "sources": tallied_sites(database),
        "has_undated": bool(undated.table.any()),
    }
    if period.undated or not listened:
        rows, totals = detection_counts(database, period.source, None)
        return page | {"calendar": None, "species": _species(database, rows, by_day=totals)}

    first_day, last_day = (datetime.fromtimestamp(each, zone).date() for each in listened)
    calendar = Calendar(zone, last_day=period.until or last_day, n_days=period.days)
    hours = calendar.read(database, "effort", period.source).table.sum(axis=0) / MS_PER_HOUR
    rows, table = detection_counts(database, period.source, calendar)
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


def detections(database: Database, wanted: ListFilter, sounds: Sounds) -> dict[str, Any]:
    end = wanted.skip + PAGE_DETECTIONS
    found = newest_detections(database, wanted, end + 1)
    rows = [describe_detection(database, event, sounds) for event in found[wanted.skip : end]]
    return {"detections": list(filter(None, rows)), "more": len(found) > end}


def describe_detection(
    database: Database, event: int, sounds: Sounds, *, with_context: bool = False
) -> dict[str, Any] | None:
    """Without a `clip`, `missing` says why."""
    row, labels = read_detection(database, event), Labels(database)
    if not (row and (clip := sounds.of_event(event, with_context=with_context))):
        return None
    return (
        row._asdict()
        | labels.describe(row.label)
        | {
            "new_title": labels.title(row.new_label),
            "clip": clip.path and describe_clip(clip) | {"context": with_context},
            "missing": clip.missing,
        }
    )


def sites(database: Database) -> dict[str, Any]:
    """Every site with its listening and detections, and the species, the most detected first."""
    overviews, labels = site_overviews(database), Labels(database)
    totals = sum((Counter(each.detections) for each in overviews), Counter())
    return {
        "species": [labels.describe(label) for label, _ in totals.most_common()],
        "sites": overviews,
    }


def _species(
    database: Database, rows: dict[str, int], **tables: np.ndarray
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
