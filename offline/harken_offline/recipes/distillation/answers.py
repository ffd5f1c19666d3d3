"""Take checked audio once, with all that people have said of it in any clip or table.

The clips of named units overlap each other and the reviewed detections. An answer is about a time
in a recording, so it holds in whichever clip is kept for that time.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harken_offline.datasets import Event
from harken_offline.extension.examples import LabelledClip
from harken_offline.recipes.distillation.stretches import ROUNDING_S, Stretch

# Of the shorter of an event and a clip, for the clip to hold an event that another one marked.
_LEAST_SHARED = 0.5


class Answer(NamedTuple):
    """That a label sounds between two times of a recording, or that it does not.

    What is heard belongs to one channel. What is ruled out is ruled out on all of them.
    """

    start_s: float
    end_s: float
    label: str
    heard_on_channel: int | None = None  # None if it is ruled out


def distinct_checked(
    checked: Sequence[Stretch], overruled: Mapping[Hashable, Sequence[Answer]]
) -> list[LabelledClip]:
    """The clips without their overlaps. `overruled` adds rejected spans, by recording."""
    by_recording = defaultdict(list)
    for each in checked:
        by_recording[each.recording].append(each)
    kept: list[LabelledClip] = []
    for recording, stretches in by_recording.items():
        own = (answer for each in stretches for answer in _answers_in(each))
        kept += _distinct(stretches, _Answers([*own, *overruled.get(recording, ())]))
    return kept


def _distinct(stretches: Sequence[Stretch], answers: "_Answers") -> Iterator[LabelledClip]:
    latest: dict[int, Stretch] = {}  # the kept stretch that ends last, by channel
    for each in sorted(stretches, key=lambda each: (each.channel, each.start_s)):
        before, part = latest.get(each.channel), answers.laid_over(each)
        if before and each.start_s < before.span_s[1] - ROUNDING_S:
            rest = each.part(before.span_s[1], each.span_s[1])
            rest = rest and answers.laid_over(rest)
            held = {label for one in (before, rest) if one for label in one.example.clip.labels}
            # Audio is repeated only where a person's label would otherwise be lost.
            if held.issuperset(each.example.clip.labels):
                if rest is None:
                    continue
                part = rest
        latest[each.channel] = max(before or part, part, key=lambda one: one.span_s[1])
        yield part.example


def _answers_in(stretch: Stretch) -> Iterator[Answer]:
    for event in stretch.example.clip.events:
        if event.label:
            start_s, end_s = stretch.start_s + event.start_s, stretch.start_s + event.end_s
            yield Answer(start_s, end_s, event.label, heard_on_channel=stretch.channel)
    for label in sorted(stretch.example.absent):
        yield Answer(*stretch.span_s, label)


class _Answers:
    """Those of one recording."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        self._answers = list(dict.fromkeys(answers))
        self._starts_s, self._ends_s = np.reshape([each[:2] for each in self._answers], (-1, 2)).T

    def laid_over(self, stretch: Stretch) -> Stretch:
        """Where answers disagree, the one that hears the sound stands."""
        (start_s, end_s), example = stretch.span_s, stretch.example
        overlaps = (self._starts_s < end_s - ROUNDING_S) & (start_s + ROUNDING_S < self._ends_s)
        answers = [self._answers[at] for at in np.flatnonzero(overlaps)]
        events = [each for each in example.clip.events if not each.label]
        for each in answers:
            first_s, last_s = max(each.start_s, start_s), min(each.end_s, end_s)
            shorter_s = min(each.end_s - each.start_s, end_s - start_s)
            is_held = last_s - first_s >= _LEAST_SHARED * shorter_s
            if is_held and each.heard_on_channel == stretch.channel:
                events.append(Event(first_s - start_s, last_s - start_s, each.label))
        labels = dict.fromkeys([*example.clip.labels, *filter(None, (e.label for e in events))])
        absent = {each.label for each in answers if each.heard_on_channel is None} - {""}
        answered = replace(
            example,
            clip=replace(example.clip, labels=tuple(labels), events=tuple(events)),
            absent=frozenset(absent.difference(labels)),
        )
        return stretch._replace(example=answered)
