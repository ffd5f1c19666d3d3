"""A person's answers to a search, kept under a name as the examples of a class."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from sqlite3 import Connection, Row
from typing import Any, NamedTuple

from harken.errors import ConflictError
from harken.store.annotations import Verdict
from harken.store.database import reading
from harken.store.journal import editing
from harken.store.labels import Labels
from harken.store.sounds import ClipFinder, StoredClip

_MARGIN_S = 2.5  # around a taught sound, so that a window of 5 s can be centred on it
# The key of an answer's clip: that of its recording, then its channel, its start and its label.
_ANSWER_KEY = re.compile(r"(.+?) \d+ \d+\.\d{3} .+")


class TaughtSpan(NamedTuple):
    recording: int
    channel: int
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    is_match: bool


def teach(
    database: Connection,
    sounds: ClipFinder,
    name: str,
    spans: Sequence[TaughtSpan],
    *,
    overrule: bool = False,
    token: str | None = None,
) -> str:
    """Store answers as examples of the class that `name` means, and return its label.

    An answer replaces any earlier one for that label and sound. If that one said the opposite, this
    raises `ConflictError`, unless `overrule` is set.
    """
    with editing(database, token) as edit:
        label = Labels(database).meant_by(name)
        by_recording: dict[int, list[TaughtSpan]] = defaultdict(list)
        for span in () if edit.is_repeat else spans:
            by_recording[span.recording].append(span)
        for recording, answers in by_recording.items():
            rows = edit.rows("examples", (label, recording))
            if not overrule and any(
                _is_about(row, span) and row["is_match"] != span.is_match
                for row, span in product(rows, answers)
            ):
                raise ConflictError("some of these sounds were taught with the opposite answer")
            for span in answers:
                clip = sounds.of_span(recording, span.channel, span[2:4], margin_s=0).event
                rows = [row for row in rows if not _is_about(row, span)]
                rows.append(span._asdict() | {"clip": clip or None})
            edit.put("examples", (label, recording), rows)
    return label


def _is_about(row: Mapping[str, Any], span: TaughtSpan) -> bool:
    middle_s = (span.start_s + span.end_s) / 2
    return row["channel"] == span.channel and row["start_s"] <= middle_s <= row["end_s"]


def forget(database: Connection, label: str, *, token: str | None = None) -> None:
    with editing(database, token) as edit:
        query = "SELECT DISTINCT label, recording FROM examples WHERE label = ?"
        for key in () if edit.is_repeat else database.execute(query, (label,)).fetchall():
            edit.put("examples", tuple(key), [])


def taught_counts(database: Connection) -> list[tuple[str, int, int]]:
    """Each label, with its numbers of yes and of no."""
    query = "SELECT label, sum(is_match), sum(NOT is_match) FROM examples GROUP BY label"
    return [(label, n_yes, n_no) for label, n_yes, n_no in database.execute(query)]


def taught_clips(state: Path) -> list[StoredClip]:
    with reading(state) as database:
        return answered_spans(database, ClipFinder(database, state))


def answered_spans(database: Connection, sounds: ClipFinder) -> list[StoredClip]:
    """Each answer as a detection of its label that was confirmed or rejected."""
    return [_clip(row, sounds) for row in database.execute("SELECT * FROM examples ORDER BY id")]


def answered_recording(clip_key: str) -> str | None:
    """The key of the recording that an answer's clip lies in. None for any other clip."""
    return match[1] if (match := _ANSWER_KEY.fullmatch(clip_key)) else None


def _clip(row: Row, sounds: ClipFinder) -> StoredClip:
    span_s = (row["start_s"], row["end_s"])
    clip = sounds.of_span(row["recording"], row["channel"], span_s, margin_s=_MARGIN_S)
    key = f"{clip.key} {row['label']}"
    verdict: Verdict = "confirmed" if row["is_match"] else "rejected"
    return replace(clip, key=key, label=row["label"], verdict=verdict, new_label=None)
