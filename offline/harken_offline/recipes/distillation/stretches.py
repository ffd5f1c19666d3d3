"""Take each stretch of a recording once, however many clips and files hold it.

A station keeps overlapping clips of one sound, and may have the original file too. If the teacher
scored them all, it would outvote the one clip that a person has corrected.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from harken.audio.signal_meter import Span, joined_spans, overlapping_spans
from harken_offline.extension.examples import LabelledClip

_SHORTEST_REMAINDER_S = 2.5  # less would be mostly padding in a teacher's window
ROUNDING_S = 1e-6


class Stretch(NamedTuple):
    """A clip, with the recording that it is part of and its place there."""

    example: LabelledClip
    recording: Hashable
    channel: int
    start_s: float

    @classmethod
    def of_file(cls, example: LabelledClip) -> "Stretch":
        """For a clip whose file is the whole recording."""
        clip = example.clip
        return cls(example, clip.path, clip.channel, clip.start_s)

    @property
    def span_s(self) -> Span:
        return self.start_s, self.start_s + self.example.clip.duration_s

    def part(self, first_s: float, last_s: float) -> "Stretch | None":
        """What lies between two times of the recording, without its events. None if too short."""
        (start_s, end_s), clip = self.span_s, self.example.clip
        head_s, tail_s = first_s - start_s, end_s - last_s
        if head_s + tail_s <= ROUNDING_S:
            return self
        if last_s - first_s < _SHORTEST_REMAINDER_S:
            return None
        timed = {each.label for each in clip.events}
        clip = replace(
            clip,
            start_s=clip.start_s + head_s,
            end_s=clip.end_s - tail_s,
            labels=tuple(label for label in clip.labels if label not in timed),
            events=(),
        )
        return self._replace(example=replace(self.example, clip=clip), start_s=first_s)


def remainders(
    unchecked: Iterable[Stretch], taken_s: Mapping[Hashable, list[Span]]
) -> Iterator[LabelledClip]:
    """The parts of each clip that no earlier one holds, and that are not among `taken_s`.

    The clips of a channel must come in order of time. A span is taken from every channel of its
    recording, since they all hear the same animals.
    """
    taken_s = {recording: joined_spans(spans_s) for recording, spans_s in taken_s.items()}
    used_until_s: dict[tuple[Hashable, int], float] = {}
    for each in unchecked:
        place, (start_s, end_s) = (each.recording, each.channel), each.span_s
        new_s = (max(start_s, used_until_s.get(place, 0.0)), end_s)
        for first_s, last_s in _outside(new_s, taken_s.get(each.recording, [])):
            if part := each.part(first_s, last_s):
                used_until_s[place] = last_s
                yield part.example


def _outside(span_s: Span, taken_s: list[Span]) -> Iterator[Span]:
    """The parts of a span between those of `taken_s`, which are in order and apart."""
    start_s, end_s = span_s
    for first_s, last_s in overlapping_spans(taken_s, span_s):
        if start_s < first_s:
            yield start_s, first_s
        start_s = last_s
    if start_s < end_s:
        yield start_s, end_s
