"""The survey table: a row for each site, local date and species, with zeros and gaps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import BinaryIO

import numpy as np

from harken.arrays import Doubles, Integers
from harken.formats.tables import csv_lines
from harken.messages import Detection, Event
from harken.store.database import Database
from harken.store.detections import corrections
from harken.store.labels import Labels
from harken.store.listening import read_settings
from harken.store.query import Query
from harken.store.results import Results
from harken.store.sites import Site
from harken.store.tallies import ALL_SITES
from harken.survey.effort import SurveyEffort

COLUMNS = (
    *("site", "date", "label", "scientific_name", "common_name"),
    *("detections", "minutes_listened"),
)
# With more classes than this, as BirdNET has, only those that were detected or asked for get rows.
MAX_UNDETECTED_CLASSES = 200

DailyCounts = dict[str, Integers]  # by label


def write_survey(
    out: BinaryIO,
    database: Database,
    query: Query,
    effort: SurveyEffort,
    *,
    labels: set[str] | None,
    are_listed: bool,
) -> None:
    """`labels` limits the classes. If the user has named them (`are_listed`), each one has rows."""
    counts = _count_detections(database, query, effort)
    shown = {label for site in counts.values() for label, days in site.items() if days.any()}
    if len(reportable := effort.reportable_labels()) <= MAX_UNDETECTED_CLASSES:
        shown |= reportable
    if labels is not None:
        shown = labels if are_listed else shown & labels
    rows = {label: at for at, label in enumerate(sorted(shown))}
    names = Labels(database).names
    name_cells = [_cells(*names(label)) for label in rows]
    out.write(csv_lines([COLUMNS]))
    for site in effort.sites:
        detections = np.zeros((len(rows), len(effort.days)), np.int64)
        for label in counts[site.name].keys() & rows.keys():
            detections[rows[label]] = counts[site.name][label]
        minutes = effort.minutes_by_label(site, rows)
        # A person can relabel a sound as a species that the model was not listening for.
        minutes = np.where((detections > 0) & (minutes == 0), effort.minutes(site), minutes)
        for day, *columns in zip(effort.days, detections.T, minutes.T, strict=True):
            place = _cells(site.name, day.isoformat())
            ends = map(_result_cells, *(each.tolist() for each in columns))
            lines = [f"{place},{name},{end}" for name, end in zip(name_cells, ends, strict=True)]
            out.write("".join(lines).encode())


def _cells(*values: object) -> str:
    return csv_lines([values]).decode().removesuffix("\r\n")


@lru_cache(maxsize=4096)
def _result_cells(detections: int, minutes: float) -> str:
    return f"{detections if detections or minutes else ''},{minutes:.6g}\r\n"


def _count_detections(
    database: Database, query: Query, effort: SurveyEffort
) -> dict[str, DailyCounts]:
    """By site. Whole days come from the tallies that History shows, and the rest from events."""
    n_days, (earliest, latest) = len(effort.days), query.bounds
    counts: dict[str, DailyCounts] = defaultdict(
        lambda: defaultdict(lambda: np.zeros(n_days, np.int32))
    )
    edges = {site.name: effort.day_edges_ms(site) / 1000 for site in effort.sites}
    is_tallied = dict.fromkeys(edges, np.zeros(n_days, np.bool_))

    def add(site: str, unix_time: float, label: str | None, change: int, *, tallied: bool) -> None:
        day = edges[site].searchsorted(unix_time, "right") - 1
        if label and 0 <= day < n_days and is_tallied[site][day] == tallied:
            counts[site][label][day] += change

    ranges = [query]
    if query.reviews == "apply" and not query.rethreshold:
        for site in effort.sites:
            own = edges[site.name]
            is_tallied[site.name] = (earliest <= own[:-1]) & (own[1:] <= latest)
            for label, days, found in _tallied(database, site, effort):
                counts[site.name][label][days] = found * is_tallied[site.name][days]
        # For all sites at once, since each call reads every answer.
        span = (int(min(e[0] for e in edges.values())), int(max(e[-1] for e in edges.values())))
        for unix_time, old_label, new_label, name in corrections(database, ALL_SITES, span):
            assert unix_time is not None
            add(name, unix_time, old_label, -1, tallied=True)
            add(name, unix_time, new_label, 1, tallied=True)
        ranges = _divided_days(query, list(edges.values()))
    events: Iterator[Event] = (
        event for each in ranges for event in Results(database, each).events()
    )
    if query.rethreshold and query.reviews != "only":
        events = _add_redetected(database, query, counts, edges)
    for event in events:
        if isinstance(event, Detection) and event.time:
            add(event.site, event.time.timestamp(), event.label, 1, tallied=False)
    return counts


def _add_redetected(
    database: Database, query: Query, counts: dict[str, DailyCounts], edges: dict[str, Doubles]
) -> Iterator[Event]:
    """Count from window scores. Returns the events of the analyses that kept none."""
    from harken.store.recounting import redetected_starts  # loads the model's libraries

    results = Results(database, query)
    for site, labels, places, times in redetected_starts(
        database, query, lambda model_id: results.applied_thresholds.get(model_id, {})
    ):
        if len(times):
            n_days, days = len(edges[site]) - 1, edges[site].searchsorted(times, "right") - 1
            is_inside = (days >= 0) & (days < n_days)
            found, rows = np.unique(places[is_inside], return_inverse=True)
            table = np.bincount(rows * n_days + days[is_inside], minlength=len(found) * n_days)
            for place, by_day in zip(found.tolist(), table.reshape(-1, n_days), strict=True):
                counts[site][labels[place]] += by_day
    unscored = {at for at, each in read_settings(database).items() if each.score_floor is None}
    analyses = (
        [each for each in results.analyses() if each.settings in unscored] if unscored else []
    )
    return (event for each in analyses for event in results.events_of(each))


def _tallied(
    database: Database, site: Site, effort: SurveyEffort
) -> Iterator[tuple[str, Integers, Integers]]:
    """Yield a label, indices into `effort.days`, and its detections on them before any review."""
    for days, calendar in effort.calendars(site):
        rows, by_hour = calendar.read(database, "label", site.name)
        by_day = by_hour.reshape(len(rows), len(days), 24).sum(axis=2)
        yield from ((label, days, by_day[row]) for label, row in rows.items())


def _divided_days(query: Query, day_edges: list[np.ndarray]) -> list[Query]:
    """Queries for the incomplete days at the start and end of the range, which no tally covers."""
    earliest, latest = query.bounds
    inside = [each[(earliest <= each) & (each <= latest)] for each in day_edges]
    if not all(map(len, inside)):
        return [query]
    first, last = max(each[0] for each in inside), min(each[-1] for each in inside)
    if first >= last:
        return [query]
    head = replace(query, until=datetime.fromtimestamp(first, UTC))
    tail = replace(query, since=datetime.fromtimestamp(last, UTC))
    return [head] * bool(query.since) + [tail] * bool(query.until)
