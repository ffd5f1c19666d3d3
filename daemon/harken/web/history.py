"""The History page: detections by day and hour against listening effort, and their list."""

import time
from collections import Counter
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from harken.config import time_zone
from harken.errors import HarkenError
from harken.store.calendar import MS_PER_HOUR, Calendar, detection_counts, min_effort_h
from harken.store.database import Database
from harken.store.detections import ListFilter, Order, Shown, listed_detections, read_detection
from harken.store.labels import Labels
from harken.store.sites import read_sites
from harken.store.sounds import ClipFinder
from harken.store.tallies import SLOT_S, filled_span, read_undated, tallied_sites
from harken.survey.overview import site_overviews
from harken.web.media import describe_clip
from harken.web.periods import Period, choose_calendar

PAGE_DETECTIONS = 20
MAX_ROWS = 500
_MAX_SKIP = 100_000
_MAX_COLUMNS = 92


class HistoryFilter(Period, kw_only=True):
    """The hours run from `from_hour` up to `to_hour` of each day, over midnight if need be."""

    undated: bool = False
    from_hour: Annotated[int, Meta(ge=0, le=23)] = 0
    to_hour: Annotated[int, Meta(ge=1, le=24)] = 24
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def chosen_hours(self) -> NDArray[np.bool_]:
        """For each hour of a day."""
        return (np.arange(24) - self.from_hour) % 24 < ((self.to_hour - self.from_hour) % 24 or 24)


class ListPart(HistoryFilter, kw_only=True):
    """`rows` after the first `skip`; more if that is needed to hold `at`, which is being read."""

    show: Shown = "all"
    order: Order = "newest"
    skip: Annotated[int, Meta(ge=0, le=_MAX_SKIP)] = 0
    rows: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = PAGE_DETECTIONS
    at: str = ""


def summary(database: Database, wanted: HistoryFilter) -> dict[str, Any]:
    labels, source = Labels(database), wanted.source
    page: dict[str, Any] = {
        "sources": tallied_sites(database),
        "has_undated": bool(read_undated(database, "label", source).table.any()),
        "title": labels.title(wanted.label),
    }
    calendar, period = _calendar(database, wanted)
    rows, table = detection_counts(database, source, calendar, wanted.min_score)
    if not calendar:
        return page | {"calendar": None, "species": _species(labels, rows, by_day=table)}

    n_days = len(calendar.days)
    hours = calendar.read(database, "effort", source).table.sum(axis=0) / MS_PER_HOUR
    chosen = table if wanted.label is None else table[[label == wanted.label for label in rows]]
    days_per_column = 1 if n_days <= _MAX_COLUMNS else 7
    lengths = np.bincount(calendar.cell_of_slot, minlength=len(hours)) * SLOT_S / 3600
    # A recorder's clock may be ahead of ours, and its gaps must still show as gaps.
    n_slots_begun = max(time.time() // SLOT_S + 1, period["listened_until"] // SLOT_S)
    n_slots_begun = max(0, int(n_slots_begun) - calendar.first_slot)

    def by_day(cells: np.ndarray) -> np.ndarray:
        days = cells.reshape(*cells.shape[:-1], n_days, 24) @ wanted.chosen_hours()
        return np.add.reduceat(days, range(0, n_days, days_per_column), axis=-1)

    def by_hour(cells: np.ndarray) -> np.ndarray:
        return cells.reshape(*cells.shape[:-1], n_days, 24).sum(axis=-2)

    period |= {
        "detections": chosen.sum(axis=0).tolist(),
        "hours": hours.round(7).tolist(),
        "hardly_minutes": round(60 * min_effort_h(hours)),
        "chosen_hours": wanted.chosen_hours().tolist(),
        # A change of the clocks makes a cell longer or shorter than an hour.
        "odd_cells": [(int(cell), float(lengths[cell])) for cell in np.flatnonzero(lengths != 1)],
        "n_cells_begun": int(calendar.cell_of_slot[:n_slots_begun].max(initial=-1)) + 1,
        "days_per_column": days_per_column,
        "hours_by_day": by_day(hours).round(7).tolist(),
        "hours_by_hour": by_hour(hours).round(7).tolist(),
    }
    species = _species(labels, rows, by_day=by_day(table), by_hour=by_hour(table))
    return page | {"calendar": period, "species": species}


def detections(database: Database, wanted: ListPart, sounds: ClipFinder) -> dict[str, Any]:
    """The whole of what a page lists, so that no row can fall between two requests."""
    calendar, _ = _calendar(database, wanted)
    slots = None
    if calendar and not wanted.chosen_hours().all():
        slots = wanted.chosen_hours()[calendar.cell_of_slot % 24].tobytes()
    same = {each: getattr(wanted, each) for each in ("source", "label", "min_score", "show")}
    listing = ListFilter(calendar.span if calendar else None, slots, order=wanted.order, **same)
    n_rows, limit = wanted.rows, wanted.skip + (MAX_ROWS if wanted.at else wanted.rows) + 1
    found = listed_detections(database, listing, limit)[wanted.skip :]
    if (names := list(map(str, found))).count(wanted.at):
        n_rows = min(MAX_ROWS, max(n_rows, names.index(wanted.at) + PAGE_DETECTIONS // 2))
    rows = [describe_detection(database, event, sounds) for event in found[:n_rows]]
    return {
        "detections": list(filter(None, rows)),
        "more": len(found) > n_rows,
        "max_rows": MAX_ROWS,
    }


def _calendar(database: Database, wanted: HistoryFilter) -> tuple[Calendar | None, dict[str, Any]]:
    """None for the recordings of unknown time."""
    zone, site = time_zone(wanted.zone), wanted.source
    if site and site not in read_sites(database):
        raise HarkenError(f"there is no site called “{site[:100]}”")
    if wanted.undated or not (listened := filled_span(database, "effort", site)):
        return None, {}
    calendar, period = choose_calendar(database, wanted, zone, listened, site=site, shows_all=False)
    return calendar, period | {"listened_until": listened[1] + SLOT_S}


def describe_detection(
    database: Database, event: int, sounds: ClipFinder, *, with_context: bool = False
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


def _species(labels: Labels, rows: dict[str, int], **tables: np.ndarray) -> list[dict[str, Any]]:
    """The most detected first, each with its row of every table."""
    totals = tables["by_day"].sum(axis=1).tolist()
    return [
        labels.describe(label)
        | {"total": totals[row]}
        | {name: table[row].tolist() for name, table in tables.items()}
        for label, row in sorted(rows.items(), key=lambda each: -totals[each[1]])
        if totals[row] > 0
    ]
