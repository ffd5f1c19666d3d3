"""Find the band and the time scale of the sounds in some excerpts of the audio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from harken.arrays import Doubles, Floats
from harken.clusters.description import slice_powers
from harken.clusters.segmenter import Segmenter, Span
from harken.clusters.spectrogram import BandPowers
from harken.features import Frames, FrontEndSettings, band_edges_hz, signal_frames
from harken_offline.discovery.scale import Scale, segmenter_for, trial_front_end
from harken_offline.discovery.tracks import SpanS, Track, spans_in_frames, tracks_rate_hz

_TOTAL_S = 240.0
_EXCERPT_S = 30.0
_MAX_EXCERPTS = 48
_LONGEST_TRIAL_S = 2.0
_DEFAULT_UNIT_S = 0.125
# The finest time scale wins whose units cover this share of the time that the best scale's cover.
# A coarser one would take whole songs for units, and a finer one finds only clicks.
_ENOUGH_COVER = 0.3
# Only clear sounds set the scale: faint ones are mostly fluctuations of the background.
_STRICTER_DB = 5.0
_CLEAR_OVER_FLOOR = 8.0
_BAND_TAIL = 0.02
_MIN_BAND_RATIO = 8.0


@dataclass(frozen=True, slots=True)
class _TrialAudio:
    samples: Floats
    rate_hz: int
    spans_s: list[SpanS] | None

    def frames(self, front_end: FrontEndSettings) -> Frames:
        return signal_frames(self.samples, front_end, rate_hz=self.rate_hz)


def find_scale(tracks: Sequence[Track], *, front_end: FrontEndSettings | None = None) -> Scale:
    """Given boundaries set the time scale. With a `front_end`, the band is its own."""
    given_s = [end - start for track in tracks for start, end in track.spans_s or () if end > start]
    rate_hz = tracks_rate_hz(tracks)
    if given_s and front_end:
        return Scale(float(np.median(given_s)), front_end.low_hz, front_end.high_hz)
    excerpts = _excerpts(tracks, rate_hz, unit_s=float(np.median(given_s)) if given_s else None)
    unit_s = float(np.median(given_s)) if given_s else _unit_s(excerpts, rate_hz, front_end)
    if front_end:
        return Scale(unit_s, front_end.low_hz, front_end.high_hz)
    return Scale(unit_s, *_band_hz(excerpts, rate_hz, min(unit_s, _LONGEST_TRIAL_S)))


def _excerpts(tracks: Sequence[Track], rate_hz: int, *, unit_s: float | None) -> list[_TrialAudio]:
    """Evenly spread through the audio, or through the given units."""
    total_s = min(_TOTAL_S * min(1, 48_000 / rate_hz), 1000 * (unit_s or math.inf))
    length_s = min(_EXCERPT_S, total_s / 8)
    places = [
        (track, length_s * index)
        for track in tracks
        for index in (
            range(max(1, round(track.duration_s / length_s)))
            if track.spans_s is None
            else sorted({int(start_s / length_s) for start_s, _ in track.spans_s})
        )
    ]
    mean_s = np.mean([min(length_s, track.duration_s) for track, _ in places])
    n_chosen = min(len(places), _MAX_EXCERPTS, math.ceil(total_s / mean_s))
    excerpts = []
    for index in np.linspace(0, len(places) - 1, n_chosen).round().astype(int):
        track, start_s = places[index]
        spans_s = track.spans_s and [
            (first - start_s, last - start_s)
            for first, last in track.spans_s
            if 0 <= first - start_s < length_s
        ]
        samples = track.samples(start_s, start_s + length_s)
        if len(samples):
            excerpts.append(_TrialAudio(samples, track.rate_hz, spans_s))
    return excerpts


def _cut(frames: Sequence[Frames], front_end: FrontEndSettings, unit_s: float) -> list[list[Span]]:
    settings = segmenter_for(unit_s, front_end)
    settings = msgspec.structs.replace(
        settings,
        edge_db=settings.edge_db + _STRICTER_DB,
        peak_db=settings.peak_db + 2 * _STRICTER_DB,
    )
    segmenters = [Segmenter(settings) for _ in frames]
    return [
        segmenter.push(BandPowers(front_end).push(each)) + segmenter.finish()
        for segmenter, each in zip(segmenters, frames, strict=True)
    ]


def _unit_s(excerpts: Sequence[_TrialAudio], rate_hz: int, fixed: FrontEndSettings | None) -> float:
    """Cut the excerpts at scales an octave apart, and see which finds units of its own size."""
    shortest_s = 4 / fixed.frame_rate_hz if fixed else min(1 / 32, 1500 / rate_hz)
    fixed_frames = [excerpt.frames(fixed) for excerpt in excerpts] if fixed else None
    trials = []
    for trial_s in _LONGEST_TRIAL_S / 2.0 ** np.arange(12, -1, -1):
        if trial_s < min(shortest_s, _LONGEST_TRIAL_S):
            continue
        front_end = fixed or trial_front_end(trial_s, rate_hz=rate_hz)
        frames = fixed_frames or [excerpt.frames(front_end) for excerpt in excerpts]
        lengths = [
            stop - first for each in _cut(frames, front_end, trial_s) for first, stop in each
        ]
        lengths_s = np.sort(lengths) / front_end.frame_rate_hz
        limit_s = 2 * trial_s if trial_s < _LONGEST_TRIAL_S else math.inf
        own_s = lengths_s[(lengths_s > trial_s / 2) & (lengths_s < limit_s)]
        if len(own_s):
            # Half of the sounding time is in units shorter than this.
            typical_s = lengths_s[np.searchsorted(lengths_s.cumsum(), lengths_s.sum() / 2)]
            trials.append((float(trial_s), float(typical_s), float(own_s.sum())))
    if not trials:
        return _DEFAULT_UNIT_S
    best_cover_s = max(cover_s for *_, cover_s in trials)
    good = [trial for trial in trials if trial[2] >= _ENOUGH_COVER * best_cover_s]
    consistent = (typical_s for trial_s, typical_s, _ in good if typical_s < 2 * trial_s)
    return next(consistent, max(good, key=lambda trial: trial[2])[0])


def _band_hz(excerpts: Sequence[_TrialAudio], rate_hz: int, unit_s: float) -> tuple[float, ...]:
    """The band that holds nearly all of the units' amplitude, and its median; units weigh alike."""
    front_end = trial_front_end(unit_s, rate_hz=rate_hz)
    frames = [excerpt.frames(front_end) for excerpt in excerpts]
    spans = [
        spans_in_frames(excerpt.spans_s, front_end)
        for excerpt in excerpts
        if excerpt.spans_s is not None
    ] or _cut(frames, front_end, unit_s)
    edges_hz = band_edges_hz(front_end)
    shares = np.zeros(front_end.n_bands)
    for each, its_spans in zip(frames, spans, strict=True):
        for first, stop in its_spans:
            if first < len(each):
                shares += _amplitude_shares(each, first, stop, edges_hz)
    if not shares.any():
        return round(front_end.low_hz, 1), front_end.high_hz
    quantiles = [_BAND_TAIL, 0.5, 1 - _BAND_TAIL]
    low, median, high = np.searchsorted(shares.cumsum() / shares.sum(), quantiles)
    # Leave room on both sides for sounds that the excerpts did not hold.
    margin = max(1.2, math.sqrt(_MIN_BAND_RATIO * edges_hz[low] / edges_hz[high + 2]))
    high_hz = min(float(edges_hz[high + 2] * margin), rate_hz / 2)
    low_hz = min(float(edges_hz[low] / margin), high_hz / _MIN_BAND_RATIO)
    return round(max(low_hz, front_end.low_hz), 1), math.floor(high_hz), float(edges_hz[median + 1])


def _amplitude_shares(frames: Frames, first: int, stop: int, edges_hz: Doubles) -> Doubles:
    power, floor = slice_powers(np.exp(frames.log_bands[first:stop])), np.exp(frames.floor[first])
    clear = np.maximum(power - _CLEAR_OVER_FLOOR * floor, 0)
    amplitudes = np.sqrt(clear.mean(axis=0) * (edges_hz[2:] - edges_hz[:-2]))
    return amplitudes / max(amplitudes.sum(), 1e-30)
