"""Every setting of the front end and the segmenter follows from a band and a time scale."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from scipy.fft import next_fast_len

from harken.clusters.calls import CallSettings, smoothed_ratios
from harken.clusters.segmenter import SegmenterSettings, smoothed
from harken.clusters.spectrogram import BandPowers
from harken.features import Frames, FrontEndSettings, band_edges_hz, signal_frames

N_BANDS = 48
_TRIAL_BANDS_PER_OCTAVE = 6
_MAX_TRIAL_FRAME_SAMPLES = 1 << 16  # longer ones would pass the front end's limit of memory
_CALIBRATION_FRAMES = 2000
_LONGEST_CLICK_S = 0.15
_ULTRASOUND_HZ = 18_000
_LONGEST_CALL_S = 0.15
# All but a few bats call in this band, so a model also hears species that its audio lacked.
_CALL_BAND_HZ = (14_000, 140_000)
_CALL_FRAME_S, _CALL_STEP_S = 1 / 750, 1 / 2000
_CALL_ECHO_S, _CALL_ONSET_S = 0.05, 0.008
# In standard deviations of what steady noise gives a band.
_CALL_EDGE, _CALL_PEAK = 2.5, 6.0
# Frames of this length suit a songbird's syllable of that length. For other units they grow as the
# 2/3 power of the unit's length.
_SYLLABLE_FRAME_S, _SYLLABLE_S = 0.011, 0.06


@dataclass(frozen=True, slots=True)
class Scale:
    """Where the sounds lie, and how long a typical one lasts."""

    unit_s: float
    low_hz: float
    high_hz: float
    median_hz: float = 0.0  # of the sounds' amplitude; 0 if it was not measured

    @property
    def is_echolocation(self) -> bool:
        return self.median_hz >= _ULTRASOUND_HZ and self.unit_s <= _LONGEST_CALL_S


def front_end_for(scale: Scale, *, source_rate_hz: int) -> FrontEndSettings:
    """Frames of 11 ms for a 60 ms syllable, and of 90 ms for a whale's unit of 1.4 s."""
    rate_hz = source_rate_hz
    while rate_hz % 2 == 0 and rate_hz / 2 >= 2.1 * scale.high_hz:
        rate_hz //= 2
    # Sounds that are low for their length need longer frames to tell the bands apart.
    resolving_s = min(N_BANDS / scale.high_hz, scale.unit_s / 4)
    frame_s = max(_SYLLABLE_FRAME_S * (scale.unit_s / _SYLLABLE_S) ** (2 / 3), resolving_s)
    frame = next_fast_len(max(16, round(frame_s * rate_hz)), real=True)
    step = max(1, min(round(scale.unit_s / 30 * rate_hz), frame // 3))
    timing = _timing(scale.unit_s, rate_hz=rate_hz, frame=frame, step=step)
    low_hz = max(scale.low_hz, min(round(2 * rate_hz / frame, 1), scale.high_hz / 4))
    return _with_bands(timing, low_hz=low_hz, high_hz=scale.high_hz)


def trial_front_end(unit_s: float, *, rate_hz: int) -> FrontEndSettings:
    """A front end for finding the scale: frames of an eighth of a unit, and bands by octave."""
    while unit_s / 8 * rate_hz > _MAX_TRIAL_FRAME_SAMPLES:
        rate_hz //= 2
    frame = next_fast_len(max(32, round(unit_s / 8 * rate_hz)), real=True)
    low_hz, high_hz = 2 * rate_hz / frame, rate_hz / 2
    return FrontEndSettings(
        **_timing(unit_s, rate_hz=rate_hz, frame=frame, step=frame // 2),  # type: ignore[arg-type]
        fft_samples=2 * frame,
        band_scale="octave",
        n_bands=round(_TRIAL_BANDS_PER_OCTAVE * math.log2(high_hz / low_hz)),
        low_hz=low_hz,
        high_hz=high_hz,
    )


def segmenter_for(unit_s: float, front_end: FrontEndSettings) -> SegmenterSettings:
    """Lengths in proportion to a typical unit, and thresholds that noise does not reach."""
    # The floor must still be catching up with a lasting change when this has passed.
    floor_lag_frames = (1 - front_end.floor_quantile) * front_end.floor_hops * front_end.hop_frames
    longest_frames = max(8, round(floor_lag_frames - 1.5 * front_end.hop_frames))
    unit_frames = min(unit_s * front_end.frame_rate_hz, longest_frames)
    smooth_frames = max(round(unit_frames / 40), int(unit_frames >= 6))
    noise_db, spread_db = _noise_level_db(front_end, smooth_frames)
    click_frames = _LONGEST_CLICK_S * front_end.frame_rate_hz
    # Real backgrounds wander more over seconds than white noise does.
    margin_db = min(max(3.0, 6 + math.log2(unit_s)), 6.0)
    return SegmenterSettings(
        smooth_frames=smooth_frames,
        reach_frames=max(1, round(unit_frames / 2)),
        gap_frames=round(unit_frames / 20),
        shortest_frames=max(3 + smooth_frames, round(min(unit_frames / 5, click_frames))),
        longest_frames=longest_frames,
        edge_db=round(noise_db + max(margin_db / 2, 2.5 * spread_db), 2),
        peak_db=round(noise_db + max(margin_db, 7 * spread_db), 2),
        range_db=30.0,
        valley_db=12.0,
    )


def call_front_end(*, source_rate_hz: int) -> FrontEndSettings:
    """Frames short enough for a sweep of 2 ms, whatever the length of the calls."""
    rate_hz, (low_hz, high_hz) = source_rate_hz, _CALL_BAND_HZ
    frame = next_fast_len(round(_CALL_FRAME_S * rate_hz), real=True)
    timing = _timing(0, rate_hz=rate_hz, frame=frame, step=round(_CALL_STEP_S * rate_hz))
    return _with_bands(timing, low_hz=low_hz, high_hz=min(high_hz, rate_hz / 2))


def call_settings(front_end: FrontEndSettings) -> CallSettings:
    """Thresholds for each band, since noise is less steady in the narrow ones."""
    frames, spectrogram = _noise_frames(front_end, 2 * _CALIBRATION_FRAMES), BandPowers(front_end)
    spectrogram.push(frames)
    # The cube root of a power is nearly normal (Wilson and Hilferty).
    roots = np.cbrt(smoothed_ratios(spectrogram.latest_ratios(len(frames)))[1:-1], dtype=float)
    edge_db, peak_db = (
        tuple((30 * np.log10(roots.mean(axis=0) + each * roots.std(axis=0))).round(2).tolist())
        for each in (_CALL_EDGE, _CALL_PEAK)
    )
    bands_per_octave = front_end.n_bands / math.log2(front_end.high_hz / front_end.low_hz)
    return CallSettings(
        edge_db=edge_db,
        peak_db=peak_db,
        rise_db=36.0,
        fall_db=20.0,
        echo_frames=front_end.seconds_to_frames(_CALL_ECHO_S),
        onset_db=8.0,
        onset_frames=front_end.seconds_to_frames(_CALL_ONSET_S),
        slope_bands=round(bands_per_octave / 4),  # the steepest sweeps fall an octave in 2 ms
        shortest_frames=5,
        longest_frames=front_end.seconds_to_frames(_LONGEST_CALL_S),
    )


def _with_bands(timing: dict[str, Any], *, low_hz: float, high_hz: float) -> FrontEndSettings:
    settings = FrontEndSettings(**timing, low_hz=low_hz, high_hz=high_hz, n_bands=N_BANDS)
    # Padding puts a bin under even the narrowest band.
    n_bins = math.ceil(settings.rate_hz / (1.8 * np.diff(band_edges_hz(settings)).min()))
    n_fft = next_fast_len(max(settings.frame_samples, n_bins), real=True)
    return msgspec.structs.replace(settings, fft_samples=n_fft)


def _timing(unit_s: float, *, rate_hz: int, frame: int, step: int) -> dict[str, int]:
    return {
        "rate_hz": rate_hz,
        "frame_samples": frame,
        "step_samples": step,
        "hop_frames": max(1, round(rate_hz / step)),
        # Long enough that a bout of song does not become the floor.
        "floor_hops": round(min(max(12, 25 * unit_s), 60)),
    }


def _noise_frames(front_end: FrontEndSettings, n_frames: int) -> Frames:
    n_samples = n_frames * front_end.step_samples + front_end.frame_samples
    noise = np.random.default_rng(0).normal(0, 0.01, n_samples).astype(np.float32)
    return signal_frames(noise, front_end, rate_hz=front_end.rate_hz)


def _noise_level_db(front_end: FrontEndSettings, smooth_frames: int) -> tuple[float, float]:
    """The mean and the standard deviation of the level that this front end gives steady noise."""
    n_frames = min(_CALIBRATION_FRAMES, 60 * front_end.hop_frames) + 2 * smooth_frames
    frames = _noise_frames(front_end, n_frames)
    levels_db = 10 * np.log10(smoothed(BandPowers(front_end).push(frames), smooth_frames))
    return float(levels_db.mean()), float(levels_db.std())
