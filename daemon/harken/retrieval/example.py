"""An example to search for: its audio, with some of the background around it, and its box."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.audio.files import AudioFile
from harken.audio.flaws import UNKNOWN_LENGTH
from harken.audio.recording import path_text
from harken.audio.resample import without_offset
from harken.errors import HarkenError
from harken.retrieval.answers import HitAnswer
from harken.retrieval.background import noise_like_background
from harken.retrieval.box import MAX_SOUND_S, Box, band_share, find_box

MAX_SPAN_S = 600.0  # in which a sound is looked for
_CONTEXT_S = 10.0
_LEAST_BACKGROUND = 4.0  # times the sound's length; a closer cut gets stand-in background
_MIN_SOUND_S = 0.001
_MIN_CYCLES = 2.0  # a box's duration times its bandwidth
_LEAST_BAND_SHARE = 0.04  # of its frequency


class Limits(NamedTuple):
    """The parts of the sound's box that the user has given. Channels count from 1."""

    start_s: float | None = None
    end_s: float | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    channel: int | None = None


class Example(NamedTuple):
    """`box` counts its seconds from the first of `samples`, which lies at `offset_s`."""

    samples: Floats
    rate_hz: int
    box: Box
    offset_s: float = 0.0
    file: str | None = None
    has_given_band: bool = False  # or else harken found it
    channel: int = 1

    def around(self, margin_s: float) -> "Example":
        """With at most this much audio on either side of the box."""
        box = self.box
        first = max(0, round((box.start_s - margin_s) * self.rate_hz))
        samples = self.samples[first : round((box.end_s + margin_s) * self.rate_hz)]
        return self._with_samples(samples, first)

    def with_background(self) -> "Example":
        """With noise on either side, if it has too little of its own to show the noise floor."""
        background_s = len(self.samples) / self.rate_hz - self.box.duration_s
        if background_s >= min(_LEAST_BACKGROUND * self.box.duration_s, _CONTEXT_S):
            return self
        n_added = 2 * len(self.samples)
        before, after = np.split(noise_like_background(self.samples, 2 * n_added), 2)
        return self._with_samples(np.concatenate([before, self.samples, after]), -n_added)

    def _with_samples(self, samples: Floats, first: int) -> "Example":
        """`first` is where they start among the present ones."""
        box, shift_s = self.box, first / self.rate_hz
        box = box._replace(start_s=box.start_s - shift_s, end_s=box.end_s - shift_s)
        return self._replace(samples=samples, box=box, offset_s=self.offset_s + shift_s)

    def band_share(self, within_hz: tuple[float, float]) -> float:
        return band_share(self.samples, self.rate_hz, self.box, within_hz=within_hz)

    def as_answer(self) -> HitAnswer | None:
        """If its file is among those searched, the example itself is a certain hit."""
        start_s, end_s = (self.offset_s + each for each in self.box[:2])
        return HitAnswer(self.file, start_s, end_s, True, self.channel) if self.file else None

    def describe(self) -> str:
        start_s, end_s, low_hz, high_hz = self.box
        span = f"{self.offset_s + start_s:.3f} to {self.offset_s + end_s:.3f} s"
        return f"{span}, {low_hz:.0f} to {high_hz:.0f} Hz"


def read_example(path: Path, limits: Limits, *, time_expansion: int | None = None) -> Example:
    _check(limits, name=str(path))
    with AudioFile(path, time_expansion=time_expansion) as audio:
        rate_hz, start_s = audio.rate_hz, limits.start_s or 0
        if audio.n_samples < UNKNOWN_LENGTH and start_s * rate_hz >= audio.n_samples > 0:
            raise HarkenError(f"{path}: ends at {audio.n_samples / rate_hz:g} s, before the start")
        end_s = min(limits.end_s or math.inf, start_s + MAX_SPAN_S)
        audio.seek(first := max(0, round((start_s - _CONTEXT_S) * rate_hz)))
        blocks = list(audio.blocks(stop_sample=round((end_s + _CONTEXT_S) * rate_hz)))
    samples = np.concatenate(blocks) if blocks else np.empty((0, 1), np.float32)
    example = example_of(samples, rate_hz, limits, name=str(path), offset_s=first / rate_hz)
    return example._replace(file=path_text(path))


def example_of(
    samples: Floats, rate_hz: int, limits: Limits, *, name: str, offset_s: float = 0.0
) -> Example:
    """`samples` are shaped (samples, channels). With no channel given, the loudest is taken."""
    _check(limits, name=name)
    if (limits.channel or 1) > samples.shape[1]:
        raise HarkenError(f"{name}: has only {samples.shape[1]} channel(s)")
    if (limits.low_hz or 0) >= 0.49 * rate_hz:
        raise HarkenError(f"{name}: {rate_hz} Hz audio holds nothing above {rate_hz / 2:.0f} Hz")
    start_s = (limits.start_s or 0) - offset_s
    end_s = min((limits.end_s or math.inf) - offset_s, len(samples) / rate_hz)
    if end_s - start_s > MAX_SPAN_S:
        raise HarkenError(f"{name}: is over {MAX_SPAN_S:g} s long; give the sound's start and end")
    if end_s - start_s < _MIN_SOUND_S:
        raise HarkenError(f"{name}: holds under {_MIN_SOUND_S:g} s from the start to the end")
    channels = [without_offset(np.ascontiguousarray(each)) for each in samples.T]
    span = slice(round(start_s * rate_hz), round(end_s * rate_hz) + 1)
    channel = limits.channel or 1 + int(np.argmax([each[span].std() for each in channels]))
    mono = channels[channel - 1]
    is_exact = None not in limits[:2] and end_s - start_s <= MAX_SOUND_S
    band_hz = (limits.low_hz, limits.high_hz and min(limits.high_hz, rate_hz / 2))
    box = find_box(mono, rate_hz, span_s=(start_s, end_s), band_hz=band_hz, is_span_exact=is_exact)
    if box is None:
        raise HarkenError(f"{name}: is silent there")
    if box.duration_s <= 0 or box.high_hz <= box.low_hz:
        raise HarkenError(f"{name}: no sound was found there; give its start, end, low and high")
    # So thin a box is finer than any spectrogram, and stands for a tone.
    least_hz = max(_MIN_CYCLES / box.duration_s, _LEAST_BAND_SHARE * box.high_hz)
    if (missing_hz := least_hz - (box.high_hz - box.low_hz)) > 0:
        low_hz = max(0.0, box.low_hz - missing_hz / 2)
        box = box._replace(low_hz=low_hz, high_hz=min(box.high_hz + missing_hz / 2, rate_hz / 2))
    example = Example(mono, rate_hz, box, offset_s, has_given_band=any(band_hz), channel=channel)
    return example.around(_CONTEXT_S)


def _check(limits: Limits, *, name: str) -> None:
    start_s, end_s, low_hz, high_hz, channel = limits
    if not all(0 <= each < 1e9 for each in limits if each is not None) or channel == 0:
        raise HarkenError(f"{name}: times and frequencies count from 0, and channels from 1")
    if end_s is not None and end_s <= (start_s or 0):
        raise HarkenError(f"{name}: the end must come after the start")
    if high_hz is not None and high_hz <= (low_hz or 0):
        raise HarkenError(f"{name}: the high frequency must lie above the low one")
