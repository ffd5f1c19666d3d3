"""The time-frequency box of a sound, and how to find the parts of it that were not given."""

from typing import NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.features import FrontEndSettings, signal_frames
from harken.features.mel import band_edges_hz

MAX_SOUND_S = 10.0
_MAX_FOUND_S = 4.0
_FRAME_SAMPLES, _N_BANDS = 1024, 96
_MIN_FRAME_SAMPLES = 128
_FLOOR_QUANTILE = 0.3
# `_NOISE_SPREAD`, `_MAX_FLOOR_RISE` and `_CLEAR_EVENT` are in natural logs of power.
_NOISE_SPREAD = 1.5  # noise alone seldom rises further above its floor
_MAX_FLOOR_RISE = 2.0  # above the neighbouring bands' floors, so that a steady tone still shows
_NEIGHBOURING_BANDS = 12
_CLEAR_EVENT = 4.0  # with something this far above its floor, steady tones are background
# Wind and knocks lie under this share of the sample rate. A band's weight falls in proportion to
# its frequency there, but not below the second value.
_RUMBLE_SHARE, _RUMBLE_WEIGHT = 0.02, 0.15
_EDGE_SHARE = 0.12  # of a sound's peak, where it ends
_PAUSE_CYCLES = 150  # notes closer than this many periods of their pitch are one sound
_BRIDGED_BANDS = 4


class Box(NamedTuple):
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def centre_s(self) -> float:
        return (self.start_s + self.end_s) / 2


def find_box(
    samples: Floats,
    rate_hz: int,
    *,
    span_s: tuple[float, float],
    band_hz: tuple[float | None, float | None],
    is_span_exact: bool,
) -> Box | None:
    """The box of the most prominent sound inside the limits, or None in digital silence.

    A given edge of the band is kept, and so is a span that `is_span_exact`. Samples outside the
    span only show what the background is.
    """
    first, stop = (round(time_s * rate_hz) for time_s in span_s)
    if not len(samples[first:stop]) or not np.ptp(samples[first:stop]):
        return None
    settings = _settings(rate_hz, stop - first)
    levels = signal_frames(np.pad(samples, settings.frame_samples // 2), settings, rate_hz=rate_hz)
    step_s, edges_hz = settings.frames_to_seconds(1), band_edges_hz(settings)
    low_hz, high_hz = band_hz[0] or 0, band_hz[1] or rate_hz / 2
    in_band = (edges_hz[2:] > low_hz) & (edges_hz[:-2] < high_hz)
    weights = (edges_hz[1:-1] / (_RUMBLE_SHARE * rate_hz)).clip(_RUMBLE_WEIGHT, 1)
    everywhere = _prominence(levels.log_bands) * (in_band * weights).astype(np.float32)
    prominence = everywhere[int(span_s[0] / step_s) : int(span_s[1] / step_s) + 1]

    start_s, end_s = span_s
    if not is_span_exact:
        bands = slice(*_run_around_peak(prominence.sum(axis=0), max_gap=_BRIDGED_BANDS))
        pause_s = _PAUSE_CYCLES / edges_hz[1:-1][bands].mean()
        activity = prominence[:, bands].sum(axis=1)
        onset, offset = _run_around_peak(activity, max_gap=round(pause_s / step_s))
        if offset - onset > (longest := round(_MAX_FOUND_S / step_s)):
            onset += int(np.convolve(activity[onset:offset], np.ones(longest), "valid").argmax())
            offset = onset + longest
        prominence = prominence[onset:offset]
        start_s, end_s = start_s + (onset - 1) * step_s, start_s + offset * step_s
    lowest, above = _run_around_peak(prominence.sum(axis=0), max_gap=_BRIDGED_BANDS)
    return Box(
        max(start_s, span_s[0]),
        min(end_s, span_s[1]),
        float(edges_hz[lowest]) if band_hz[0] is None else band_hz[0],
        float(edges_hz[above + 1]) if band_hz[1] is None else band_hz[1],
    )


def _settings(rate_hz: int, n_samples: int) -> FrontEndSettings:
    frame_samples = int(np.clip(n_samples // 4, _MIN_FRAME_SAMPLES, _FRAME_SAMPLES))
    return FrontEndSettings(
        rate_hz=rate_hz,
        frame_samples=frame_samples,
        step_samples=frame_samples // 2,
        fft_samples=_FRAME_SAMPLES,
        hop_frames=256,
        n_bands=_N_BANDS,
        low_hz=2 * rate_hz / frame_samples,
        high_hz=0.49 * rate_hz,
        floor_hops=1,
    )


def _prominence(levels: Floats) -> Floats:
    """How far each cell stands out from the background, squared so that the clearest lead."""
    power = np.exp(levels - levels.max(), dtype=np.float64)
    for _ in range(2):  # along each axis, since one cell of noise alone varies too widely
        power[1:-1] = (power[:-2] + 2 * power[1:-1] + power[2:]) / 4
        power = power.T
    levels = np.log(power).astype(np.float32)
    floor = np.quantile(levels, _FLOOR_QUANTILE, axis=0)
    around = np.lib.stride_tricks.sliding_window_view(
        np.pad(floor, _NEIGHBOURING_BANDS, "edge"), 2 * _NEIGHBOURING_BANDS + 1
    )
    if (levels - floor).max() < _CLEAR_EVENT:
        floor = np.minimum(floor, np.median(around, axis=1) + _MAX_FLOOR_RISE)
    # What a lossy codec or a filter has emptied is no background against which to stand out.
    floor = np.maximum(floor, np.median(floor) - _MAX_FLOOR_RISE)
    excess = levels - floor
    return np.square((excess - _NOISE_SPREAD).clip(min=0)) + 1e-6 * np.exp(excess.clip(max=0))


def _run_around_peak(values: Floats, *, max_gap: int) -> tuple[int, int]:
    """The first and past-the-last index of the strongest run of high values."""
    background = np.quantile(values, 0.1) if len(values) > 2 * max_gap else 0.0
    high = np.flatnonzero(values >= background + _EDGE_SHARE * (values.max() - background))
    runs = np.split(high, np.flatnonzero(np.diff(high) > max_gap + 1) + 1)
    best = max(runs, key=lambda run: values[run].max() * values[run].sum())
    return int(best[0]), int(best[-1]) + 1


def band_share(samples: Floats, rate_hz: int, box: Box, *, within_hz: tuple[float, float]) -> float:
    """The share of all that stands out in the samples, `within_hz`, that lies in the box's band."""
    settings = _settings(rate_hz, round(box.duration_s * rate_hz))
    levels = signal_frames(samples, settings, rate_hz=rate_hz).log_bands
    centres_hz = band_edges_hz(settings)[1:-1]
    by_band = _prominence(levels).sum(axis=0)
    by_band *= (within_hz[0] <= centres_hz) & (centres_hz <= within_hz[1])
    inside = by_band[(box.low_hz <= centres_hz) & (centres_hz <= box.high_hz)]
    return float(inside.sum() / max(by_band.sum(), 1e-12))
