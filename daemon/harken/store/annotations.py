"""People's answers, which belong to a channel and span of a recording, and where each applies.

`Answers.for_sound` is the one rule. `verdicts` holds its result for every stored event, so exports,
the dashboard and training all read the same answer.
"""

import json
from bisect import bisect_left
from collections.abc import Container, Iterable
from functools import cache
from math import inf
from sqlite3 import Connection
from typing import Literal, NamedTuple

Verdict = Literal["confirmed", "rejected", "relabelled"]

# No detection is longer than a minute, and no unit that a person reviews is much longer.
LONGEST_SOUND_S = 120.0
# If several answers touch one detection, one that heard the animal outweighs one that did not.
_PRECEDENCE = {"confirmed": 2, "relabelled": 1, "rejected": 0}


class Annotation(NamedTuple):
    """A row of `annotations`. `label` is what the model proposed; None for a unit."""

    id: int
    recording: int
    channel: int
    start_s: float
    end_s: float
    time: float | None
    label: str | None
    scientific_name: str | None
    score: float
    model: str
    verdict: Verdict
    new_label: str | None
    review_time: float
    event: int  # the event that the person was shown, which may since have been deleted


class SoundSpan(NamedTuple):
    """Where a detection lies in its recording; or a unit, which has no label."""

    channel: int
    start_s: float
    end_s: float
    label: str | None
    scientific_name: str | None


class Answers:
    """The annotations of one recording."""

    def __init__(self, annotations: Iterable[Annotation]) -> None:
        self.annotations = sorted(annotations, key=lambda each: each.start_s)
        self._starts_s = [each.start_s for each in self.annotations]

    def for_sound(
        self, sound: SoundSpan, *, model: str, model_labels: Container[str]
    ) -> Annotation | None:
        """The answer that holds for a sound which `model` found, if any does."""

        def holds(answer: Annotation) -> bool:
            overlap_s = min(answer.end_s, sound.end_s) - max(answer.start_s, sound.start_s)
            if answer.channel != sound.channel or overlap_s <= 0:
                return False
            if sound.label is None or answer.label is None:
                longer_s = max(answer.end_s - answer.start_s, sound.end_s - sound.start_s)
                return sound.label == answer.label and overlap_s > longer_s / 2
            # Another model may have a label of its own for the same species.
            return answer.label == sound.label or (
                answer.scientific_name is not None
                and answer.scientific_name == sound.scientific_name
                and answer.model != model
                and answer.label not in model_labels
            )

        def weight(answer: Annotation) -> tuple[bool, int, float]:
            is_exact = is_answer_to(answer, sound)
            return is_exact, _PRECEDENCE[answer.verdict], answer.review_time

        first, stop = (
            bisect_left(self._starts_s, each)
            for each in (sound.start_s - LONGEST_SOUND_S, sound.end_s)
        )
        return max(filter(holds, self.annotations[first:stop]), key=weight, default=None)


def is_answer_to(answer: Annotation, sound: SoundSpan) -> bool:
    """Whether it was given for exactly this sound."""
    return (answer.channel, answer.start_s, answer.end_s, answer.label) == sound[:4]


def read_answers(
    database: Connection, recording: int, start_s: float = -inf, end_s: float = inf
) -> Answers:
    """Every answer that could apply to a sound which overlaps the span."""
    query = "SELECT * FROM annotations WHERE recording = ? AND start_s BETWEEN ? AND ?"
    key = (recording, start_s - 2 * LONGEST_SOUND_S, end_s + LONGEST_SOUND_S)
    return Answers(Annotation(*row) for row in database.execute(query, key))


def apply_to_all(database: Connection) -> None:
    """Work out every verdict again."""
    for (recording,) in database.execute("SELECT DISTINCT recording FROM annotations").fetchall():
        apply_to_recording(database, recording)


def apply_to_recording(database: Connection, recording: int) -> None:
    """Give the answers about a file to the events that have just been found in it."""
    for answer in read_answers(database, recording).annotations:
        apply_to_span(database, recording, answer.start_s, answer.end_s)


def apply_to_span(database: Connection, recording: int, start_s: float, end_s: float) -> None:
    """Work out the verdicts of the events that touch a span again."""

    @cache
    def model_of(analysis: int) -> tuple[str, set[str]]:
        query = """SELECT model, classes FROM analyses JOIN settings ON settings.id = settings
            WHERE analyses.id = ?"""
        model, classes = database.execute(query, (analysis,)).fetchone()
        # A salvaged store may have lost the list, and then has only the labels that were detected.
        query = "SELECT DISTINCT label FROM events WHERE recording = ? AND analysis = ?"
        rows = json.loads(classes) or database.execute(query, (recording, analysis))
        return model, {each[0] for each in rows}

    answers = read_answers(database, recording, start_s, end_s)
    for event, analysis, *sound in database.execute(
        """SELECT id, analysis, channel, start_s, end_s, label, scientific_name FROM events
        WHERE recording = ?1 AND start_s BETWEEN ?2 - ?4 AND ?3 AND end_s > ?2
            AND change IS NULL""",
        (recording, start_s, end_s, LONGEST_SOUND_S),
    ).fetchall():
        model, labels = model_of(analysis)
        if answer := answers.for_sound(SoundSpan(*sound), model=model, model_labels=labels):
            database.execute("INSERT OR REPLACE INTO verdicts VALUES (?, ?)", (event, answer.id))
        else:
            database.execute("DELETE FROM verdicts WHERE event = ?", (event,))


def reviewed_spans(database: Connection) -> list[tuple[int, float, float, str | None, Verdict]]:
    """The recording, start, end, proposed label and verdict of each sound that has a review."""
    query = "SELECT recording, start_s, end_s, label, verdict FROM annotations ORDER BY id"
    return list(map(tuple, database.execute(query)))
