"""The analysis that counts for each recording, and the spans to which it listened."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from harken.audio.recording import Recording
from harken.store.annotations import LONGEST_SOUND_S
from harken.store.database import Database
from harken.store.events import utc_time
from harken.store.query import Query
from harken.store.sites import read_sites

_SELECT_ANALYSES = """
SELECT analyses.id, recording AS recording_id, recordings.key, source, file, rate_hz, channels,
    recordings.start_time, time_source, coalesce(duration_s, max(end_s), 0) AS duration_s,
    coalesce(min(effort.start_time), recordings.start_time) AS first_time,
    coalesce(max(effort.start_time), recordings.start_time) AS last_time,
    analyses.settings, model, finished, problem, head, sites.name AS site
FROM analyses JOIN recordings ON recordings.id = recording JOIN sites ON sites.id = site
JOIN settings ON settings.id = analyses.settings
LEFT JOIN effort ON analysis = analyses.id WHERE counted GROUP BY analyses.id
"""
_SELECT_EFFORT = """
SELECT source, file, channels, start_s, end_s, effort.start_time, model, sites.name
FROM effort JOIN analyses ON analyses.id = analysis
JOIN recordings ON recordings.id = recording JOIN sites ON sites.id = site
JOIN settings ON settings.id = analyses.settings
WHERE counted AND (NOT ?1 OR (effort.start_time + end_s > ?2 AND effort.start_time + start_s < ?3))
ORDER BY recording, start_s
"""
_RECORDING_COLUMNS = ("source", "file", "rate_hz", "channels", "time_source", "site")


class Effort(msgspec.Struct, tag="effort", tag_field="type"):
    """A span in which a source was really heard. `time` is that of `start_s`."""

    source: str
    file: str | None
    channels: int
    start_s: float
    end_s: float
    time: datetime | None
    model: str
    site: str


class CountedAnalysis(NamedTuple):
    """The analysis that counts for a recording.

    `first_time` and `last_time` are the earliest and latest Unix time given to its second 0. They
    differ for a live source whose clock has been corrected.
    """

    id: int
    recording_id: int
    key: str
    recording: Recording
    duration_s: float
    first_time: float | None
    last_time: float | None
    settings: int
    model: str
    finished: bool
    problem: str | None
    head: bytes | None


def read_counted_analyses(database: Database, query: Query) -> Iterator[CountedAnalysis]:
    """Those that may have an event in the query's range of times, in the order of storing."""
    sites = read_sites(database)
    for row in database.execute(_SELECT_ANALYSES):
        recording = Recording(
            **{name: row[name] for name in _RECORDING_COLUMNS},
            start_time=utc_time(row["start_time"]),
            zone=sites[row["site"]].zone,
        )
        columns = {name: row[name] for name in CountedAnalysis._fields if name != "recording"}
        analysis = CountedAnalysis(**columns, recording=recording)
        if not query.is_timed or _reaches_into(analysis, *query.bounds):
            yield analysis


def read_effort(database: Database, query: Query) -> Iterator[Effort]:
    """The heard spans, cut to the query's range of times."""
    earliest, latest = query.bounds
    rows = database.execute(_SELECT_EFFORT, (query.is_timed, earliest, latest))
    for source, file, channels, start_s, end_s, start_time, model, site in rows:
        time = None
        if start_time is not None:
            start_s, end_s = max(start_s, earliest - start_time), min(end_s, latest - start_time)
            time = utc_time(start_time + start_s)
        yield Effort(source, file, channels, round(start_s, 4), round(end_s, 4), time, model, site)


def _reaches_into(analysis: CountedAnalysis, earliest: float, latest: float) -> bool:
    if analysis.first_time is None or analysis.last_time is None:
        return False
    end_time = analysis.last_time + analysis.duration_s
    if not analysis.finished:  # its events may have been saved ahead of its effort
        end_time += LONGEST_SOUND_S
    return end_time > earliest and analysis.first_time < latest
