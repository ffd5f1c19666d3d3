"""The start times of the detections at a new threshold, for tables that only count them.

It finds the same detections as `redetection`, but in arrays that hold many recordings at once,
which is fast enough for a whole season.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats, Integers
from harken.species.detections import MAX_STRETCH_S, minute_of
from harken.store.annotations import SoundSpan, read_answers
from harken.store.database import Database
from harken.store.entries import AnalysisSettings
from harken.store.listening import read_settings
from harken.store.query import Query
from harken.window_scores import WindowColumns

# These bound the memory.
_ANALYSES_AT_ONCE = 200
_ROWS_AT_ONCE = 200
# A score that reaches its threshold, or a stretch of them. `start_time` is that of second 0.
_SPAN = np.dtype(
    [
        *((name, np.int64) for name in ("analysis", "channel", "class")),
        *((name, np.float64) for name in ("start_time", "start_s", "end_s")),
        ("score", np.float32),
    ]
)
_SELECT_ANALYSES = """
SELECT sites.name, analyses.settings, analyses.id, recording
FROM analyses JOIN recordings ON recordings.id = recording JOIN sites ON sites.id = site
WHERE counted AND (file IS NULL OR NOT finished OR (start_time + duration_s > ? AND start_time < ?))
ORDER BY site, analyses.settings, analyses.id
"""


class Starts(NamedTuple):
    """Some dated detections of one site: for each, its index in `labels` and its Unix time."""

    site: str
    labels: Sequence[str]
    indices: Integers
    times: Doubles


def redetected_starts(
    database: Database, query: Query, applied_to: Callable[[str], Mapping[str, float]]
) -> Iterator[Starts]:
    """Of the analyses that have window scores. `applied_to` gives a model id's thresholds."""
    assert query.rethreshold and query.reviews in ("apply", "ignore")
    every_settings, (earliest, latest) = read_settings(database), query.bounds
    answered = {each for (each,) in database.execute("SELECT recording FROM annotations")}
    rows = database.execute(_SELECT_ANALYSES, query.bounds)
    for (site, settings_id), found in groupby(rows, lambda row: (row[0], row[1])):
        settings, recordings = every_settings[settings_id], {row[2]: row[3] for row in found}
        labels = [each.label for each in settings.classes]
        given = [query.rethreshold(each) or each.threshold for each in settings.classes]
        applied = applied_to(settings.model_id)
        least = np.array([applied.get(each, 0) for each in labels])
        analyses = list(recordings)
        for first in range(0, len(analyses), _ANALYSES_AT_ONCE):
            some = analyses[first : first + _ANALYSES_AT_ONCE]
            stretches = _stretches(_passing(database, some, np.array(given, np.float32)))
            indices = stretches["class"].copy()
            counts = stretches["score"].astype(np.float64).round(4) >= least[indices]
            for analysis in some if query.reviews == "apply" else ():
                if (recording := recordings[analysis]) in answered:
                    own = np.flatnonzero(stretches["analysis"] == analysis)
                    for at, label in _answers(database, recording, settings, stretches[own]):
                        counts[own[at]] = label is not None
                        if label is not None:
                            labels += [label] * (label not in labels)
                            indices[own[at]] = labels.index(label)
            times = stretches["start_time"] + stretches["start_s"]
            counts &= (earliest <= times) & (times < latest)
            yield Starts(site, labels, indices[counts], times[counts])


def _passing(database: Database, analyses: list[int], thresholds: Floats) -> np.ndarray:
    """The scores of dated windows that reach their class's threshold, in the order of the audio."""
    cursor = database.cursor()
    cursor.row_factory = None
    cursor.execute(
        """SELECT analysis, start_time, windows FROM scores WHERE start_time IS NOT NULL
        AND analysis IN (SELECT value FROM json_each(?)) ORDER BY analysis, id""",
        (json.dumps(analyses),),
    )
    pieces = [np.empty(0, _SPAN)]
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        of_rows, start_times, packed = zip(*rows, strict=True)
        columns = WindowColumns.unpack(packed)
        kept = np.flatnonzero(columns.scores >= thresholds[columns.classes])
        windows = columns.score_ends.searchsorted(kept, "right")
        row = columns.window_ends.searchsorted(windows, "right")
        pieces.append(piece := np.empty(len(kept), _SPAN))
        piece["analysis"], piece["start_time"] = np.take(of_rows, row), np.take(start_times, row)
        piece["class"], piece["score"] = columns.classes[kept], columns.scores[kept]
        piece["channel"] = columns.channels[windows]
        piece["start_s"], piece["end_s"] = columns.starts_s[windows], columns.ends_s[windows]
    return np.concatenate(pieces)


def _stretches(passing: np.ndarray) -> np.ndarray:
    """Join windows as `Detector` does."""
    if not len(passing):
        return passing
    windows = passing[np.lexsort([passing[key] for key in ("class", "channel", "analysis")])]
    minutes = minute_of(windows["end_s"])
    opens = windows["end_s"][:-1] < windows["start_s"][1:]
    for column in (minutes, windows["class"], windows["channel"], windows["analysis"]):
        opens |= column[:-1] != column[1:]
    firsts = np.flatnonzero(np.append(True, opens))
    stretches = windows[firsts]
    minute_starts_s = minutes[firsts] * MAX_STRETCH_S
    stretches["start_s"] = np.maximum(stretches["start_s"], minute_starts_s).round(4)
    stretches["end_s"] = np.maximum.reduceat(windows["end_s"], firsts)
    stretches["score"] = np.maximum.reduceat(windows["score"], firsts)
    return stretches


def _answers(
    database: Database, recording: int, settings: AnalysisSettings, stretches: np.ndarray
) -> Iterator[tuple[int, str | None]]:
    """The index of each stretch that has an answer, and the label that it counts for, if any."""
    answers, labels = read_answers(database, recording), {each.label for each in settings.classes}
    is_near = np.zeros(len(stretches), np.bool_)
    for each in answers.annotations:
        is_near |= (stretches["start_s"] < each.end_s) & (stretches["end_s"] > each.start_s)
    for at in np.flatnonzero(is_near).tolist():
        _, channel, class_index, _, start_s, end_s, _ = stretches[at].tolist()
        sound = SoundSpan(channel, start_s, end_s, *settings.classes[class_index][:2])
        if answer := answers.for_sound(sound, model=settings.model, model_labels=labels):
            yield at, None if answer.verdict == "rejected" else answer.new_label or sound.label
