"""Choosing a rate, a band and a window from the audio, for any taxon."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from harken.arrays import Doubles
from harken_offline.datasets.audio import clip_samples
from harken_offline.datasets.records import Clip

MAX_PROFILED_CLIPS = 200
_BANDS_PER_OCTAVE = 3
_LOWEST_HZ = 10.0
_MIN_BAND_RATIO = 8.0  # the band spans three octaves or more
_BAND_MARGIN = 1.25  # it is widened by about a third of an octave at each end
_MOST_SOUND_LOST = 0.2  # the share of the activity that may lie above the chosen rate's band


@dataclass(frozen=True, slots=True)
class AudioProfile:
    """The rate, band and time scale of some audio. The band lies below half of `rate_hz`."""

    rate_hz: int
    low_hz: float
    high_hz: float
    sound_s: float | None  # the median event, when sounds are timed
    clip_s: float  # the median clip


def profile_audio(clips: Sequence[Clip]) -> AudioProfile:
    """Uses no labels. The band is that of the events' boxes, or else where the level varies."""
    rate_hz = _rate_hz(clips)
    events = [event for clip in clips for event in clip.events]
    boxes_hz = np.array(
        [(e.low_hz, e.high_hz) for e in events if e.low_hz is not None and e.high_hz is not None]
    )
    if len(boxes_hz) > len(events) / 2:
        low_hz, high_hz = np.quantile(boxes_hz[:, 0], 0.02), np.quantile(boxes_hz[:, 1], 0.98)
    else:
        low_hz, high_hz = _active_band_hz(clips, rate_hz)
    high_hz = min(max(_BAND_MARGIN * float(high_hz), _LOWEST_HZ * _MIN_BAND_RATIO), rate_hz / 2)
    low_hz = min(max(float(low_hz) / _BAND_MARGIN, _LOWEST_HZ), high_hz / _MIN_BAND_RATIO)
    lengths_s = [event.end_s - event.start_s for event in events if event.end_s > event.start_s]
    return AudioProfile(
        rate_hz=rate_hz,
        low_hz=round(low_hz),
        high_hz=int(high_hz),
        sound_s=float(np.median(lengths_s)) if lengths_s else None,
        clip_s=float(np.median([clip.duration_s for clip in clips])),
    )


def common_rate_hz(rates_hz: Iterable[int], *, share: float = 0.9) -> int:
    """A rate that this share of the recordings reach.

    A model that heard above the slower recorders' band could tell sounds apart by their recorder.
    """
    return int(np.quantile(list(rates_hz), round(1 - share, 6), method="lower"))


def _rate_hz(clips: Sequence[Clip]) -> int:
    """A rate that nine clips in ten reach, or the median if too much sound lies above that."""
    rates_hz = [clip.rate_hz for clip in clips]
    common_hz, median_hz = common_rate_hz(rates_hz), common_rate_hz(rates_hz, share=0.5)
    if median_hz == common_hz:
        return common_hz
    edges_hz, activity = _band_activity(clips, median_hz)
    lost = activity[edges_hz[:-1] > common_hz / 2].sum()
    return median_hz if lost > _MOST_SOUND_LOST * activity.sum() else common_hz


def _band_activity(clips: Sequence[Clip], rate_hz: int) -> tuple[Doubles, Doubles]:
    """The edges of narrow bands, and how much stands out in each."""
    n_edges = max(2, int(_BANDS_PER_OCTAVE * np.log2(rate_hz / 2 / _LOWEST_HZ)) + 1)
    edges_hz = np.geomspace(_LOWEST_HZ, rate_hz / 2, n_edges)
    chosen = clips[:: -(-len(clips) // MAX_PROFILED_CLIPS)]
    return edges_hz, np.sum([_activity(clip, edges_hz) for clip in chosen], axis=0)


def _active_band_hz(clips: Sequence[Clip], rate_hz: int) -> tuple[float, float]:
    edges_hz, activity = _band_activity(clips, rate_hz)
    if not activity.any():
        return edges_hz[0], edges_hz[-1]
    first, last = np.searchsorted(np.cumsum(activity) / activity.sum(), [0.02, 0.99])
    return edges_hz[first], edges_hz[last + 1]


def _activity(clip: Clip, edges_hz: Doubles) -> Doubles:
    """Each band's share of what rises above the clip's background."""
    samples = clip_samples(clip)
    # Frames of about 30 ms, and longer at low rates, where the animals are slower too.
    n_fft = 1 << max(9, round(np.log2(0.03 * clip.rate_hz)))
    frames = samples[: len(samples) // n_fft * n_fft].reshape(-1, n_fft)
    if len(frames) < 4:
        return np.zeros(len(edges_hz) - 1)
    power = np.abs(np.fft.rfft(frames * np.hanning(n_fft).astype(np.float32))) ** 2
    band_of_bin = np.digitize(np.fft.rfftfreq(n_fft, 1 / clip.rate_hz), edges_hz) - 1
    in_band = (band_of_bin[:, None] == np.arange(len(edges_hz) - 1)).astype(np.float32)
    bands = power @ in_band
    # Bands that hold next to nothing, as above a codec's cut-off, vary wildly in decibels.
    level_db = 10 * np.log10(bands + 1e-6 * bands.max() + 1e-30)
    quiet_db, loud_db = np.quantile(level_db, [0.3, 0.98], axis=0)
    # Noise alone varies more in a band of few bins, and wind more still.
    noise_db = 6 + 16 / np.sqrt(np.maximum(in_band.sum(axis=0), 1))
    rise = np.maximum(loud_db - quiet_db - noise_db, 0) ** 2
    return rise / (rise.sum() + 10)  # in dB squared; a clip where little rises counts for little
