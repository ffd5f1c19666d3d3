"""A person's answers to a search, kept under a name as the examples of a class."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection, Row
from typing import NamedTuple

from harken.store.annotations import Verdict
from harken.store.clips import KEEP_TAUGHT
from harken.store.database import reading, transaction, wait_for_others
from harken.store.labels import Labels
from harken.store.sounds import Sounds, StoredClip

_MARGIN_S = 2.5


class TaughtSpan(NamedTuple):
    recording: int
    channel: int
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    is_match: bool


def teach(database: Connection, sounds: Sounds, name: str, spans: Sequence[TaughtSpan]) -> str:
    """Returns the label. An answer replaces any earlier one for that label and sound."""
    wait_for_others(database)
    with transaction(database):
        label = Labels(database).meant_by(name)
        for span in spans:
            database.execute(
                """DELETE FROM examples WHERE label = ?1 AND recording = ?2
                AND ?3 BETWEEN start_s AND end_s""",
                (label, span.recording, (span.start_s + span.end_s) / 2),
            )
            clip = sounds.of_span(span.recording, span.channel, span[2:4], margin_s=0).event
            row = (*span[:-1], label, span.is_match, clip or None)
            database.execute("INSERT INTO examples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        _keep_clips(database)
    return label


def forget(database: Connection, label: str) -> None:
    wait_for_others(database)
    with transaction(database):
        database.execute("DELETE FROM examples WHERE label = ?", (label,))
        _keep_clips(database)


def taught_counts(database: Connection) -> list[tuple[str, int, int]]:
    """Each label, with its numbers of yes and of no."""
    query = "SELECT label, sum(is_match), sum(NOT is_match) FROM examples GROUP BY label"
    return [(label, n_yes, n_no) for label, n_yes, n_no in database.execute(query)]


def taught_clips(state: Path) -> list[StoredClip]:
    """Each answer as a detection of its label that was confirmed or rejected."""
    with reading(state) as database:
        sounds = Sounds(database, state)
        return [
            _clip(row, sounds) for row in database.execute("SELECT * FROM examples ORDER BY id")
        ]


def _clip(row: Row, sounds: Sounds) -> StoredClip:
    span_s = (row["start_s"], row["end_s"])
    clip = sounds.of_span(row["recording"], row["channel"], span_s, margin_s=_MARGIN_S)
    key = f"{clip.key} {row['label']}"
    verdict: Verdict = "confirmed" if row["is_match"] else "rejected"
    return replace(clip, key=key, label=row["label"], verdict=verdict, new_label=None)


def _keep_clips(database: Connection) -> None:
    """Live audio exists only in clips, so those that hold an example are exempt from the quota."""
    database.execute(f"UPDATE clips SET keep = keep & ~{KEEP_TAUGHT} WHERE keep >= {KEEP_TAUGHT}")
    database.execute(
        f"UPDATE clips SET keep = keep | {KEEP_TAUGHT} WHERE event IN (SELECT clip FROM examples)"
    )
