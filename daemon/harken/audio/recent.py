"""Keep just enough of a recording's audio to cut clips from."""

from typing import NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.messages import Cluster, Detection, Message

MAX_CLIP_S = 10.0
_UNIT_MARGIN_S = 1.5


def clip_span_s(message: Detection | Cluster) -> tuple[float, float]:
    """A detection's best window, or a unit with a little on either side."""
    if isinstance(message, Detection):
        start_s, end_s = message.peak_start_s, message.peak_end_s
    else:
        start_s, end_s = max(0.0, message.start_s - _UNIT_MARGIN_S), message.end_s + _UNIT_MARGIN_S
    return start_s, min(end_s, start_s + MAX_CLIP_S)


class Excerpt(NamedTuple):
    """Views of one channel, so that taking an excerpt copies nothing.

    `with_context` is the same audio with what there is of its context on each side.
    """

    pieces: list[Floats]
    start_s: float
    rate_hz: int
    with_context: list[Floats]

    @property
    def end_s(self) -> float:
        """To the nearest sample, so that excerpts which end together have equal ends."""
        return (round(self.start_s * self.rate_hz) + sum(map(len, self.pieces))) / self.rate_hz

    def samples(self) -> Floats:
        return np.concatenate(self.pieces)

    def n_bytes(self) -> int:
        return sum(piece.nbytes for piece in self.pieces)


class RecentAudio:
    def __init__(self, *, rate_hz: int, keep_s: float, context_s: float = 0.0) -> None:
        self._context_s = context_s
        self._rate_hz = rate_hz
        self._keep_s = keep_s
        self._blocks: list[tuple[int, Floats]] = []

    def add(self, first_sample: int, samples: Floats, *, held_s: list[tuple[float, float]]) -> None:
        """Add a block, and forget old ones unless they overlap a span in `held_s`."""
        now_s = first_sample / self._rate_hz
        spans_s = list(map(self._widened, [*held_s, (now_s - self._keep_s, now_s)]))
        self._blocks = [
            (first, block)
            for first, block in self._blocks
            if any(
                first < end_s * self._rate_hz and first + len(block) > start_s * self._rate_hz
                for start_s, end_s in spans_s
            )
        ]
        self._blocks.append((first_sample, samples))

    def excerpt(self, message: Message) -> Excerpt | None:
        if not isinstance(message, Detection | Cluster):
            return None
        span_s = clip_span_s(message)
        if not (overlapping := self._overlapping(span_s, message.channel)):
            return None
        wider = self._overlapping(self._widened(span_s), message.channel)
        return Excerpt(
            pieces=[piece for _, piece in overlapping],
            start_s=overlapping[0][0] / self._rate_hz,
            rate_hz=self._rate_hz,
            with_context=[piece for _, piece in wider],
        )

    def _widened(self, span_s: tuple[float, float]) -> tuple[float, float]:
        return span_s[0] - self._context_s, span_s[1] + self._context_s

    def _overlapping(self, span_s: tuple[float, float], channel: int) -> list[tuple[int, Floats]]:
        """The pieces of a span, each with the number of its first sample."""
        start, end = (round(time_s * self._rate_hz) for time_s in span_s)
        return [
            (max(first, start), block[max(0, start - first) : end - first, channel - 1])
            for first, block in self._blocks
            if first < end and first + len(block) > start
        ]
