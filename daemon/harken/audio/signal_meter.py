"""Tell real sound from the constant samples of a dead input. This is the one count of effort."""

import math
from bisect import bisect_left, bisect_right
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

import numpy as np

from harken.arrays import Floats
from harken.audio.files import AudioFile
from harken.audio.resample import finite_samples, mean_power
from harken.errors import AudioError

NO_SIGNAL_AFTER_S = 3.0
# Real sound varies within the first few samples of a second, so the rest need not be looked at.
_FIRST_SAMPLES = 16
_LEVEL_SAMPLES = 8192

Span = tuple[float, float]


class SignalMeter:
    """Follows unbroken audio from `first_sample` on, second by second of its recording.

    A second is heard if the samples of any channel change in it, and so is a pause between such
    seconds that is shorter than `NO_SIGNAL_AFTER_S`.
    """

    def __init__(self, *, rate_hz: int, channels: int, first_sample: int = 0) -> None:
        self._rate_hz = rate_hz
        self._position = first_sample
        self._span_start = self._span_end = first_sample  # the end may lie ahead of the position
        self._last_signal = [first_sample] * channels
        self._latest: Floats = np.zeros((0, channels), np.float32)

    @property
    def constant_s(self) -> list[float]:
        """For how long the samples of each channel have not changed."""
        return [(self._position - each) / self._rate_hz for each in self._last_signal]

    @property
    def level_db(self) -> float | None:
        power = mean_power(finite_samples(self._latest))
        return round(10 * math.log10(power), 1) if power else None

    def dead_channels(self) -> list[int]:
        return [n + 1 for n, each in enumerate(self.constant_s) if each >= NO_SIGNAL_AFTER_S]

    def measure(self, samples: Floats) -> list[Span]:
        """Take the next block, and return the heard spans that it began or extended."""
        rate_hz, first = self._rate_hz, self._position
        self._position += len(samples)
        self._latest = samples[-_LEVEL_SAMPLES:].copy()  # a view would keep the whole block
        spans: dict[int, int] = {}
        for second in range(first - first % rate_hz, self._position, rate_hz):
            end = min(second + rate_hz, self._position)
            if not (varying := _varying_channels(samples[max(0, second - first) : end - first])):
                continue
            for channel in varying:
                self._last_signal[channel] = end
            if second - self._span_end >= NO_SIGNAL_AFTER_S * rate_hz:
                self._span_start = second
            self._span_end = second + rate_hz
            spans[self._span_start] = end
        return [(start / rate_hz, end / rate_hz) for start, end in spans.items()]

    def finish(self) -> list[Span]:
        """The last span, if it reaches to the end but for a short pause."""
        pause_s = (self._position - self._span_end) / self._rate_hz
        if self._span_start == self._span_end or pause_s >= NO_SIGNAL_AFTER_S:
            return []
        return [(self._span_start / self._rate_hz, self._position / self._rate_hz)]


def _varying_channels(samples: Floats) -> list[int]:
    """The channels, counted from 0, whose samples change."""
    firsts = finite_samples(samples[:_FIRST_SAMPLES]).T.tolist()
    return [
        channel
        for channel, values in enumerate(firsts)
        if values and (len(set(values)) > 1 or np.ptp(finite_samples(samples[:, channel])))
    ]


def joined_spans(spans: list[Span]) -> list[Span]:
    """The same time as spans in order that neither overlap nor touch."""
    joined: list[Span] = []
    for start_s, end_s in sorted(spans):
        if joined and start_s <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end_s, joined[-1][1]))
        else:
            joined.append((start_s, end_s))
    return joined


def overlapping_spans(joined_s: list[Span], span_s: Span) -> list[Span]:
    """Those of `joined_s` that overlap a span. They must be in order and apart."""
    start_s, end_s = span_s
    first = bisect_right(joined_s, start_s, key=itemgetter(1))
    return joined_s[first : bisect_left(joined_s, end_s, key=itemgetter(0))]


def no_signal_problem(path: Path, name: str) -> str | None:
    """What is wrong with a file in which nothing was heard."""
    with suppress(AudioError), AudioFile(path) as audio:
        if audio.has_gaps:
            return None  # a triggered recorder that nothing set off
    return f"{name}: the samples never change, so it counts as no listening; is a microphone dead?"
