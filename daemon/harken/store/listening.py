"""When each site listened, and what it could have reported then."""

import json
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from harken.arrays import Integers
from harken.store.database import Database
from harken.store.entries import AnalysisSettings, ReportedClass

_COUNTED = """analyses JOIN recordings ON recordings.id = recording
    JOIN sites ON sites.id = site"""
_SPAN = np.dtype([("site", "i4"), ("settings", "i4"), ("start_s", "f8"), ("end_s", "f8")])


class Listening(NamedTuple):
    """The spans that one site heard with the same settings, in Unix ms. They may overlap."""

    settings: int
    starts_ms: Integers
    ends_ms: Integers

    def ms_between(self, edges_ms: Integers) -> Integers:
        """How much was heard between each edge and the next."""

        def ms_passed(times_ms: Integers) -> Integers:
            """At each edge, the sum of the time since each of these times that came before it."""
            times_ms = np.sort(times_ms)
            n_before = np.searchsorted(times_ms, edges_ms)
            return n_before * edges_ms - np.append(0, times_ms.cumsum())[n_before]

        return np.diff(ms_passed(self.starts_ms) - ms_passed(self.ends_ms))


class Undated(NamedTuple):
    n_recordings: int
    minutes: float


def read_listening(database: Database, bounds: tuple[float, float]) -> dict[str, list[Listening]]:
    """By site, cut to a range of Unix times. Listening of unknown time is left out."""
    cursor = database.cursor()
    cursor.row_factory = None
    cursor.execute(
        """SELECT site, settings, max(effort.start_time + start_s, ?1) AS first,
            min(effort.start_time + end_s, ?2) AS last
        FROM effort JOIN analyses ON analyses.id = analysis
        JOIN recordings ON recordings.id = recording WHERE counted AND first < last""",
        bounds,
    )
    spans = np.fromiter(cursor, _SPAN)
    spans = spans[np.lexsort((spans["settings"], spans["site"]))]
    changes = np.flatnonzero(np.diff(spans["site"]) | np.diff(spans["settings"])) + 1
    names = dict(cursor.execute("SELECT id, name FROM sites"))
    found = defaultdict(list)
    for group in np.split(spans, changes) if len(spans) else ():
        times_ms = (np.rint(1000 * group[edge]).astype(np.int64) for edge in ("start_s", "end_s"))
        found[names[group["site"][0]]].append(Listening(int(group["settings"][0]), *times_ms))
    return dict(found)


def read_undated_listening(database: Database) -> Undated:
    query = """SELECT count(DISTINCT recording), total(end_s - start_s) / 60 FROM effort
        JOIN analyses ON analyses.id = analysis WHERE counted AND start_time IS NULL"""
    return Undated(*database.execute(query).fetchone())


def undated_settings(database: Database) -> list[tuple[str, int]]:
    """Each site and settings that listened at an unknown time."""
    query = f"""SELECT DISTINCT sites.name, settings FROM {_COUNTED} WHERE counted AND EXISTS (
        SELECT 1 FROM effort WHERE analysis = analyses.id AND effort.start_time IS NULL)"""
    return list(map(tuple, database.execute(query)))


def count_recordings(
    database: Database, bounds: tuple[float, float] | None
) -> Counter[tuple[str, int]]:
    """By site and settings. With a range of Unix times, those that listened in it."""
    listened = """EXISTS (SELECT 1 FROM effort WHERE analysis = analyses.id
        AND effort.start_time + end_s > ? AND effort.start_time + start_s < ?)"""
    query = f"""SELECT sites.name, settings, count(*) FROM {_COUNTED}
        WHERE counted AND {listened if bounds else 1} GROUP BY 1, 2"""
    return Counter({(site, at): n for site, at, n in database.execute(query, bounds or ())})


def recording_marks(database: Database) -> set[str]:
    """What tells each recording's sound from any other, in this store or another."""
    query = "SELECT CASE WHEN head IS NULL THEN key ELSE hex(head) END FROM recordings"
    return {mark for (mark,) in database.execute(query)}


def read_settings(database: Database) -> dict[int, AnalysisSettings]:
    """Those of the analyses that count, by id."""

    @cache  # with a range model each site has its own settings, all with the same long list
    def classes_in(text: str) -> list[ReportedClass]:
        return [ReportedClass(*each) for each in json.loads(text)]

    query = "SELECT * FROM settings WHERE id IN (SELECT settings FROM analyses WHERE counted)"
    same = ("key", "model", "model_id", "mixture", "score_floor", "options", "expected")
    return {
        row["id"]: AnalysisSettings(
            **{column: row[column] for column in same},
            band_hz=(row["low_hz"], row["high_hz"]),
            classes=classes_in(row["classes"]),
        )
        for row in database.execute(query)
    }
