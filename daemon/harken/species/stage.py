"""The species stage of one channel, whichever kind of species part a model has."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from harken.arrays import Floats
from harken.audio.resample import Resampler
from harken.features import Frames, FrontEndSettings, signal_frames
from harken.species.extended import ExtendedPart
from harken.species.part import SpeciesPart
from harken.species.pooling import WindowPool
from harken.species.waveform import WaveformPart

AnySpecies = SpeciesPart | WaveformPart | ExtendedPart
FramesBySettings = Mapping[FrontEndSettings, Frames]

# A last window with less new audio than this share is nearly all padding, and is left out.
_MIN_LAST_SHARE = 1 / 6


class Scored(NamedTuple):
    """Consecutive windows, with a row of scores and a row of features for each."""

    spans_s: list[tuple[float, float]]
    scores: Floats
    features: Floats


NOTHING = Scored([], np.empty((0, 0), np.float32), np.empty((0, 0), np.float32))


class Stage(Protocol):
    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        """Take the next samples, and the frames that they completed in each front end."""

    def seconds_to_next_window(self) -> float:
        """Infinite for a stage that the front ends wake."""


class Needs(NamedTuple):
    """What a species part asks of the pipeline."""

    front_ends: tuple[FrontEndSettings, ...]
    rate_hz: int
    band_hz: tuple[float, float]
    hop_s: float
    memory_s: float  # how long before its end a window's score can be affected


def needs_of(part: AnySpecies) -> Needs:
    if isinstance(part, ExtendedPart):
        base = needs_of(part.base)
        joined = needs_of(part.joined) if part.joined else base
        memory_s = max(base.memory_s, joined.memory_s + joined.hop_s)
        return base._replace(front_ends=base.front_ends + joined.front_ends, memory_s=memory_s)
    if isinstance(part, WaveformPart):
        hop_s, window_s = part.hop_samples / part.rate_hz, part.window_samples / part.rate_hz
        return Needs((), part.rate_hz, (0, part.high_hz), hop_s, window_s + hop_s)
    settings = part.front_end
    memory_s = (settings.floor_hops + part.window_hops) * settings.hop_s
    memory_s += settings.frames_to_seconds(part.span_frames)
    band_hz = (settings.low_hz, settings.high_hz)
    return Needs((settings,), settings.rate_hz, band_hz, settings.hop_s, memory_s)


def open_stage(part: AnySpecies, *, source_rate_hz: int) -> Stage:
    if isinstance(part, ExtendedPart):
        return _ExtendedStage(part, source_rate_hz)
    if isinstance(part, WaveformPart):
        return _WaveformStage(part, source_rate_hz)
    return _FrameStage(part)


def score_signal(part: AnySpecies, samples: Floats, *, rate_hz: int) -> Scored:
    """Every window of a mono signal in memory, as the daemon would score it."""
    front_ends = set(needs_of(part).front_ends)
    frames = {each: signal_frames(samples, each, rate_hz=rate_hz) for each in front_ends}
    return open_stage(part, source_rate_hz=rate_hz).push(samples, frames, last=True)


def _embedding(part: SpeciesPart | WaveformPart, features: Floats) -> Floats:
    if isinstance(part, SpeciesPart) and part.embedder and len(features):
        return part.embedder(features)
    return features


class _FrameStage:
    def __init__(self, part: SpeciesPart) -> None:
        self._part = part
        self._pool = WindowPool(part)

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        spans_s, features = self._pool.push(frames[self._part.front_end], last=last)
        return Scored(spans_s, self._part.classifier(features), features) if spans_s else NOTHING

    def seconds_to_next_window(self) -> float:
        return np.inf


class _WaveformStage:
    """Windows start at 0 and at each hop after it. The last is padded with silence."""

    def __init__(self, part: WaveformPart, source_rate_hz: int) -> None:
        self._part = part
        self._resampler = Resampler(from_hz=source_rate_hz, to_hz=part.rate_hz)
        self._window = np.zeros(part.window_samples, np.float32)
        self._n_filled = 0
        self._first_sample = 0

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        part, results = self._part, []
        overlap = part.window_samples - part.hop_samples
        samples = self._resampler.push(samples, last=last)
        while len(samples):
            piece, samples = np.split(samples, [part.window_samples - self._n_filled])
            self._window[self._n_filled : self._n_filled + len(piece)] = piece
            self._n_filled += len(piece)
            if self._n_filled == part.window_samples:
                results.append(self._score())
                self._window[:overlap] = self._window[part.hop_samples :]
                self._n_filled, self._first_sample = overlap, self._first_sample + part.hop_samples
        needed = overlap + _MIN_LAST_SHARE * part.hop_samples if self._first_sample else 1
        if last and self._n_filled >= needed:
            self._window[self._n_filled :] = 0
            results.append(self._score())
        if not results:
            return NOTHING
        spans_s, scores, features = zip(*results, strict=True)
        return Scored(list(spans_s), np.array(scores), np.array(features))

    def seconds_to_next_window(self) -> float:
        n_missing = self._part.window_samples - self._n_filled - self._resampler.held_samples()
        return n_missing / self._part.rate_hz

    def _score(self) -> tuple[tuple[float, float], Floats, Floats]:
        start, rate_hz = self._first_sample, self._part.rate_hz
        span_s = (start / rate_hz, (start + self._n_filled) / rate_hz)
        return span_s, *self._part.infer(self._window)


class _ExtendedStage:
    """Each window of the base waits for the joined window that ends nearest to it."""

    def __init__(self, part: ExtendedPart, source_rate_hz: int) -> None:
        self._part = part
        self._columns = part.columns()
        self._base = open_stage(part.base, source_rate_hz=source_rate_hz)
        self._pool = WindowPool(part.joined) if part.joined else None
        self._waiting: deque[tuple[tuple[float, float], Floats, Floats]] = deque()
        self._joined: deque[tuple[float, Floats]] = deque()

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        base = self._base.push(samples, frames, last=last)
        base = base._replace(features=_embedding(self._part.base, base.features))
        base = self._join(base, frames, last=last)
        if not base.spans_s:
            return NOTHING
        scores = self._part.all_scores(base.features, base.scores)
        return base._replace(scores=scores[:, self._columns])

    def seconds_to_next_window(self) -> float:
        return self._base.seconds_to_next_window()

    def _join(self, base: Scored, frames: FramesBySettings, *, last: bool) -> Scored:
        if not (self._pool and self._part.joined):
            return base
        settings = self._part.joined.front_end
        spans_s, pooled = self._pool.push(frames[settings], last=last)
        embeddings = _embedding(self._part.joined, pooled)
        self._joined += zip([end_s for _, end_s in spans_s], embeddings, strict=True)
        self._waiting += zip(*base, strict=True)
        ready = []
        while self._waiting and self._joined:
            span_s, scores, features = self._waiting[0]
            earliest_s = span_s[1] - settings.hop_s / 2
            while len(self._joined) > 1 and self._joined[0][0] < earliest_s:
                self._joined.popleft()
            if self._joined[0][0] < earliest_s and not last:
                break
            self._waiting.popleft()
            ready.append((span_s, scores, np.concatenate([features, self._joined[0][1]])))
        if not ready:
            return NOTHING
        spans, all_scores, all_features = zip(*ready, strict=True)
        return Scored(list(spans), np.array(all_scores), np.array(all_features))
