"""The Clusters page: each kind of sound with its examples, its activity and what it may be."""

import json
import sqlite3
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from math import inf
from statistics import median
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from harken.config import time_zone
from harken.outputs.store.clips import KEEP_NAMED
from harken.outputs.store.naming import Group, Groups, read_groups
from harken.outputs.store.tallies import ALL_SOURCES, SLOT_S
from harken.web.calendar import Calendar, filled_span
from harken.web.labels import Labels
from harken.web.media import describe_clip

PAGE_CLUSTERS = 12
MAX_EXAMPLES = 200
_CARD_EXAMPLES = 3
_JUDGED_EXAMPLES = 8
_ACTIVITY_DAYS = 30
_MAX_BARS = 32
# Background is heard at much the same rate day and night, or hardly stands out from its clip.
_EVEN = 0.85
_MIN_HOURS_OF_DAY = 18
_MIN_UNITS = 100
_FAINT = 0.52
# A detection is stored when its song ends, at most a minute of events after a unit inside it.
_EVENTS_AROUND = (20, 400)

Kind = Literal["unnamed", "named", "noise"]


class GalleryFilter(msgspec.Struct, kw_only=True):
    """With no `mixture`, that of the latest recording."""

    zone: Annotated[str, Meta(max_length=64)] = "UTC"
    mixture: str = ""
    show: Kind | Literal["all"] = "all"
    order: Literal["most", "newest", "recent"] = "most"
    cluster: int | None = None
    page: Annotated[int, Meta(ge=0, le=1 << 20)] = 0


@dataclass
class _Totals:
    group: Group
    n_units: int = 0
    sum_s: float = 0.0
    sum_low_hz: float = 0.0
    sum_high_hz: float = 0.0
    first_time: float = inf
    last_time: float = -inf

    @property
    def kind(self) -> Kind:
        return "named" if self.group.name else "noise" if self.group.noise else "unnamed"


def gallery(database: sqlite3.Connection, wanted: GalleryFilter) -> dict[str, Any]:
    mixtures = _mixtures(database)
    mixture = wanted.mixture or next(iter(mixtures), "")
    groups = read_groups(database)
    everything = _totals(database, groups, mixture)
    if wanted.cluster is None:
        shown = [each for each in everything if wanted.show in ("all", each.kind)]
    else:
        shown = [each for each in everything if wanted.cluster in each.group.members]
    keys = {
        "most": lambda each: each.n_units,
        "newest": lambda each: (
            each.first_time if each.first_time < inf else 0,
            each.group.cluster,
        ),
        "recent": lambda each: each.last_time,
    }
    shown.sort(key=keys[wanted.order], reverse=True)
    n_pages = -(-len(shown) // PAGE_CLUSTERS)
    page = max(0, min(wanted.page, n_pages - 1))
    activity = _Activity(database, mixture, wanted.zone)
    return {
        "mixture": mixture,
        "mixtures": [{"mixture": each, "model": model} for each, model in mixtures.items()],
        "counts": Counter(each.kind for each in everything),
        "page": page,
        "n_pages": n_pages,
        "activity": activity.axis,
        "clusters": [
            _card(database, each, groups, activity)
            for each in shown[page * PAGE_CLUSTERS : (page + 1) * PAGE_CLUSTERS]
        ],
    }


def examples(database: sqlite3.Connection, mixture: str, cluster: int) -> list[dict[str, Any]]:
    group = read_groups(database).of(mixture, cluster)
    return [_example(row) for row in _best_clips(database, group, MAX_EXAMPLES, rejected=True)]


def _mixtures(database: sqlite3.Connection) -> dict[str, str]:
    """The model of each mixture that has been heard, the latest first."""
    found, mixture = [], ""
    query = "SELECT min(mixture) FROM clusters WHERE mixture > ?"
    while mixture := database.execute(query, (mixture,)).fetchone()[0]:
        latest = "SELECT id, model FROM recordings WHERE mixture = ? ORDER BY id DESC LIMIT 1"
        found.append((*(database.execute(latest, (mixture,)).fetchone() or (0, "")), mixture))
    return {mixture: model for _, model, mixture in sorted(found, reverse=True)}


def _totals(database: sqlite3.Connection, groups: Groups, mixture: str) -> list[_Totals]:
    totals: dict[int, _Totals] = {}
    query = "SELECT * FROM clusters WHERE mixture = ? AND n_units > 0"
    for _, cluster, n, sum_s, low, high, first, last in database.execute(query, (mixture,)):
        group = groups.of(mixture, cluster)
        total = totals.get(group.cluster) or totals.setdefault(group.cluster, _Totals(group))
        total.n_units += n
        total.sum_s += sum_s
        total.sum_low_hz += low
        total.sum_high_hz += high
        if first is not None:
            total.first_time = min(total.first_time, first)
            total.last_time = max(total.last_time, last)
    return list(totals.values())


class _Activity:
    """A mixture's units in the last month that it was used, in bars that suit how long that was."""

    def __init__(self, database: sqlite3.Connection, mixture: str, zone_name: str) -> None:
        self.axis: dict[str, Any] | None = None
        if not (span := filled_span(database, "cluster", mixture)):
            return
        zone = time_zone(zone_name)
        last_day = datetime.fromtimestamp(span[1], zone).date()
        calendar = Calendar(zone, last_day=last_day, n_days=_ACTIVITY_DAYS)
        first, last = (max(0, time // SLOT_S - int(calendar.edges[0])) for time in span)
        slots_per_bar = -(-(last + 1 - first) // _MAX_BARS)
        if slots_per_bar > 24:
            bars = calendar.day_of_slot - calendar.day_of_slot[first]
        else:  # the last bar ends with the last unit
            bars = (np.arange(len(calendar.day_of_slot)) - last - 1) // slots_per_bar + _MAX_BARS
        n_bars = int(bars[last]) + 1
        inside = np.flatnonzero((bars >= 0) & (bars < n_bars))
        bars = np.where((bars >= 0) & (bars < n_bars), bars, n_bars)
        counts = calendar.read(database, "cluster", mixture)
        effort = calendar.read(database, "effort", ALL_SOURCES)
        self._rows = {int(subject): row for row, subject in enumerate(counts.subjects)}
        self._by_bar = counts.table(bars, n_bars + 1)[:, :n_bars]
        self._by_hour = counts.table(calendar.hour_of_slot, 24)
        self._effort_by_hour = effort.total(calendar.hour_of_slot, 24)
        self.axis = {
            "start": calendar.span[0] + int(inside[0]) * SLOT_S,
            "end": calendar.span[0] + int(inside[-1] + 1) * SLOT_S - 1,
            "hours": (effort.total(bars, n_bars + 1)[:n_bars] / 3.6e6).round(5).tolist(),
        }

    def of(self, group: Group) -> tuple[list[int] | None, bool]:
        """The units in each bar, and whether they come evenly round the clock."""
        if not self.axis:
            return None, False
        rows = [self._rows[member] for member in group.members if member in self._rows]
        by_hour, listened = self._by_hour[rows].sum(axis=0), self._effort_by_hour > 0
        rates = by_hour[listened] / self._effort_by_hour[listened]
        is_even = False
        if by_hour[listened].sum() >= _MIN_UNITS and len(rates) >= _MIN_HOURS_OF_DAY:
            shares = rates[rates > 0] / rates.sum()
            is_even = bool(np.exp(-shares @ np.log(shares)) >= _EVEN * len(rates))
        return self._by_bar[rows].sum(axis=0).astype(int).tolist(), is_even


def _card(
    database: sqlite3.Connection, totals: _Totals, groups: Groups, activity: _Activity
) -> dict[str, Any]:
    group, labels = totals.group, Labels(database)
    clips = _best_clips(database, group, _JUDGED_EXAMPLES, rejected=False)
    bars, is_even = activity.of(group)
    clarities = [clip["merit"] / clip["score"] for clip in clips if clip["score"]]
    is_faint = len(clarities) >= _CARD_EXAMPLES and median(clarities) < _FAINT
    notes = [groups.notes.get((group.mixture, member)) for member in group.members]
    return {
        "cluster": group.cluster,
        "name": labels.title(group.name),
        "noise": group.noise,
        "merged": [note.cluster for note in notes if note and note.merged_into is not None],
        "n_units": totals.n_units,
        "duration_s": totals.sum_s / totals.n_units,
        "low_hz": totals.sum_low_hz / totals.n_units,
        "high_hz": totals.sum_high_hz / totals.n_units,
        "first_time": totals.first_time,  # infinite times are sent as null
        "last_time": totals.last_time,
        "activity": bars,
        "background": "even" if is_even else "faint" if is_faint else None,
        "heard_with": labels.title(_usual_detection(database, clips)),
        "examples": [_example(clip) for clip in _varied(clips)[:_CARD_EXAMPLES]],
    }


def _best_clips(
    database: sqlite3.Connection, group: Group, limit: int, *, rejected: bool
) -> list[sqlite3.Row]:
    """Those that a mark rests on come first, so that a named cluster's card stays as it was."""
    return database.execute(
        """SELECT * FROM clips LEFT JOIN reviews USING (event)
        WHERE mixture = ? AND cluster IN (SELECT value FROM json_each(?))
            AND (? OR verdict IS NOT 'rejected') ORDER BY keep & ? DESC, merit DESC LIMIT ?""",
        (group.mixture, json.dumps(group.members), rejected, KEEP_NAMED, limit),
    ).fetchall()


def _varied(clips: list[sqlite3.Row]) -> list[sqlite3.Row]:
    """Put last those that share their audio with a better one, as the notes of a song do."""

    def repeats(index: int) -> bool:
        clip = clips[index]
        return any(
            clip["recording"] == each["recording"]
            and abs(clip["start_s"] - each["start_s"]) < clip["duration_s"]
            for each in clips[:index]
        )

    return [clips[index] for index in sorted(range(len(clips)), key=repeats)]


def _example(row: sqlite3.Row) -> dict[str, Any]:
    return describe_clip(row) | {name: row[name] for name in ("time", "source", "verdict")}


def _usual_detection(database: sqlite3.Connection, clips: list[sqlite3.Row]) -> str | None:
    """The class that the model detected during most of these units, if there is one."""
    found: Counter[str] = Counter()
    for clip in clips:
        rows = database.execute(
            """SELECT DISTINCT other.label FROM events AS unit CROSS JOIN events AS other NOT INDEXED
            WHERE unit.id = ?1 AND other.id BETWEEN ?1 - ?2 AND ?1 + ?3 AND other.label IS NOT NULL
                AND (other.recording, other.channel) = (unit.recording, unit.channel)
                AND other.start_s < unit.end_s AND other.end_s > unit.start_s""",
            (clip["event"], *_EVENTS_AROUND),
        )
        found.update(label for (label,) in rows)
    usual = found.most_common(1)
    return usual[0][0] if usual and usual[0][1] > max(1, len(clips) / 2) else None
