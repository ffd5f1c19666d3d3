"""The Clusters page: each kind of sound with its examples, its activity and what it may be."""

import json
import sqlite3
from collections import Counter
from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from harken.outputs.store.clips import KEEP_NAMED
from harken.outputs.store.naming import Group, Groups, read_groups
from harken.web.activity import Activity
from harken.web.labels import Labels
from harken.web.media import describe_clip

PAGE_CLUSTERS = 12
MAX_EXAMPLES = 200
_CARD_EXAMPLES = 3
_JUDGED_EXAMPLES = 8
# A cluster whose best examples stand out less than this from their clips is likely background.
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
    activity = Activity(database, mixture, wanted.zone)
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


def _card(
    database: sqlite3.Connection, totals: _Totals, groups: Groups, activity: Activity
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
            """SELECT DISTINCT other.label
            FROM events AS unit CROSS JOIN events AS other NOT INDEXED
            WHERE unit.id = ?1 AND other.id BETWEEN ?1 - ?2 AND ?1 + ?3 AND other.label IS NOT NULL
                AND (other.recording, other.channel) = (unit.recording, unit.channel)
                AND other.start_s < unit.end_s AND other.end_s > unit.start_s""",
            (clip["event"], *_EVENTS_AROUND),
        )
        found.update(label for (label,) in rows)
    usual = found.most_common(1)
    return usual[0][0] if usual and usual[0][1] > max(1, len(clips) / 2) else None
