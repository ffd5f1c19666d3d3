"""Match the examples' boxes against a spectrogram whose resolution and band are made for them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import soxr

from harken.arrays import Doubles, Floats, Integers
from harken.audio.resample import without_offset
from harken.features import FrontEndSettings
from harken.features.mel import band_edges_hz
from harken.features.noise_floor import MIN_POWER
from harken.features.spectrum import shared_spectrum
from harken.retrieval.box import Box

# With frames of sqrt(duration / bandwidth), a box has as many cells in time as in frequency.
_FRAME_SCALE = 1.5
_COLUMNS_PER_BOX = 14
_MIN_BANDS, _MAX_BANDS = 8, 32
# The quiet around a sound is part of its pattern. These are shares of the box, on each side.
_TIME_MARGIN, _BAND_MARGIN = 0.25, 0.3
_FLOOR_QUANTILE, _FLOOR_COLUMNS = 0.4, 256
_LEAST_FLOOR = 0.03  # of the median band's, for bands that a filter has emptied
_KNEE = 2.0  # power above the floor counts linearly up to here, and logarithmically beyond
_LEAST_CONTRAST = 0.25  # added to each patch's own, so that mere noise matches nothing well
_PITCH_SHIFTS = 3  # a band down, none, and a band up
_MIN_OVERSAMPLING = 2.5
_FRAMES_AT_ONCE = 128


class PatternSpectrogram(NamedTuple):
    """Levels above each band's floor, with zeros for a patch before and after and a band around."""

    levels: Floats
    column_s: float
    first_s: float  # the time of the middle of the patch that starts at column 0


class Matches(NamedTuple):
    centres_s: Doubles
    correlations: Floats
    patches: Floats


@dataclass(frozen=True)
class Pattern:
    """The shape of a patch: the piece of a spectrogram that holds one sound and its margins."""

    duration_s: float
    low_hz: float
    high_hz: float
    frame_s: float
    n_bands: int
    frames_per_column: int
    n_columns: int

    @classmethod
    def around(cls, boxes: Sequence[Box]) -> Self:
        duration_s = float(np.median([each.duration_s for each in boxes]))
        low_hz, high_hz = min(each.low_hz for each in boxes), max(each.high_hz for each in boxes)
        frame_s = min(_FRAME_SCALE * math.sqrt(duration_s / (high_hz - low_hz)), duration_s)
        margin_hz = _BAND_MARGIN * (high_hz - low_hz)
        low_hz, high_hz = max(low_hz - margin_hz, low_hz / 2), high_hz + margin_hz
        n_bands = int(np.clip((high_hz - low_hz) * frame_s, _MIN_BANDS, _MAX_BANDS))
        n_steps = 2 * duration_s / frame_s
        per_column = max(1, round(n_steps / _COLUMNS_PER_BOX))
        n_columns = max(4, round(n_steps * (1 + 2 * _TIME_MARGIN) / per_column))
        return cls(duration_s, low_hz, high_hz, frame_s, n_bands, per_column, n_columns)

    def spectrogram(self, samples: Floats, rate_hz: int) -> PatternSpectrogram:
        """Bands that the rate cannot hold stay at zero."""
        samples = without_offset(samples)
        if (needed_hz := math.ceil(_MIN_OVERSAMPLING * self.high_hz)) < rate_hz / 4:
            samples, rate_hz = soxr.resample(samples, rate_hz, needed_hz, "LQ"), needed_hz
        step_samples = max(2, round(self.frame_s * rate_hz / 2))
        column_s = self.frames_per_column * step_samples / rate_hz
        first_s = (1 - self.n_columns) / 2 * column_s - column_s / 2 - step_samples / rate_hz / 2
        power = self._band_powers(samples, rate_hz, step_samples)
        levels = np.zeros((len(power) + 2 * self.n_columns, self.n_bands + 2), np.float32)
        if power.size:
            sample = np.sort(power[:: max(1, len(power) // _FLOOR_COLUMNS)], axis=0)
            floor = sample[int(_FLOOR_QUANTILE * len(sample))]
            # Where most of the audio is digital silence, the floor is that of the rest.
            least = max(_LEAST_FLOOR * np.median(floor), 1e-6 * power.mean(), MIN_POWER)
            power /= _KNEE * np.maximum(floor, np.float32(least))
            power[1:-1] = (power[:-2] + 2 * power[1:-1] + power[2:]) / 4
            inside = levels[self.n_columns : -self.n_columns, 1 : power.shape[1] + 1]
            inside[:] = np.log1p(power) - np.float32(math.log1p(1 / _KNEE))
        return PatternSpectrogram(levels, column_s, first_s)

    def patch_at(self, spectrogram: PatternSpectrogram, centre_s: float) -> Floats:
        column = round((centre_s - spectrogram.first_s) / spectrogram.column_s)
        column = int(np.clip(column, 0, len(spectrogram.levels) - self.n_columns))
        return self._patches(spectrogram.levels, np.array([column]), np.array([1]))[0]

    def matches(
        self,
        spectrogram: PatternSpectrogram,
        templates: Floats,
        *,
        span_s: tuple[float, float],
        most: int,
    ) -> Matches:
        """The best places whose middles are in the span, in time order. No two overlap."""
        by_shift = self._correlations(spectrogram.levels, templates)
        best = by_shift.max(axis=0)
        centres_s = spectrogram.first_s + spectrogram.column_s * np.arange(len(best))
        peaks = 1 + np.flatnonzero((best[1:-1] > best[:-2]) & (best[1:-1] >= best[2:]))
        peaks = peaks[best[peaks] > 0]
        reach = math.ceil(self.duration_s / spectrogram.column_s)
        is_taken, chosen = bytearray(len(best) + reach), []
        for peak in peaks[np.argsort(-best[peaks], stable=True)].tolist():
            if not is_taken[peak]:
                first = max(0, peak - reach + 1)
                is_taken[first : peak + reach] = b"\1" * (peak + reach - first)
                if span_s[0] <= centres_s[peak] < span_s[1]:
                    chosen.append(peak)
                if len(chosen) == most:
                    break
        columns = np.array(sorted(chosen), np.int64)
        patches = self._patches(spectrogram.levels, columns, by_shift[:, columns].argmax(axis=0))
        return Matches(centres_s[columns], best[columns], patches)

    def _band_powers(self, samples: Floats, rate_hz: int, step_samples: int) -> Floats:
        """Shaped (columns, bands), without the bands that lie above half the rate."""
        edges_hz = band_edges_hz(self._settings(math.ceil(2 * self.high_hz), 2, self.n_bands))
        n_bands = int((edges_hz[2:] <= rate_hz / 2).sum())
        n_columns = math.ceil(len(samples) / step_samples / self.frames_per_column)
        power = np.empty((n_columns * self.frames_per_column, n_bands), np.float32)
        if power.size:
            settings = self._settings(rate_hz, step_samples, n_bands, edges_hz[n_bands + 1])
            padding = (step_samples, len(power) * step_samples - len(samples))
            frames = np.lib.stride_tricks.sliding_window_view(
                np.pad(samples, padding, "reflect"), 2 * step_samples
            )[::step_samples]
            spectrum = shared_spectrum(settings, 1.0)
            for first in range(0, len(power), _FRAMES_AT_ONCE):
                some = slice(first, first + _FRAMES_AT_ONCE)
                spectrum.powers(frames[some], bands_out=power[some], energy_out=None)
        return sum(
            (power[at :: self.frames_per_column] for at in range(1, self.frames_per_column)),
            start=power[:: self.frames_per_column],
        )

    def _settings(
        self, rate_hz: int, step_samples: int, n_bands: int, high_hz: float | None = None
    ) -> FrontEndSettings:
        # Even the narrowest band must hold a bin, and these lengths make a quick FFT.
        shortest = max(2 * step_samples, rate_hz * self.n_bands / (self.high_hz - self.low_hz))
        lengths = (base << power for power in itertools.count() for base in (4, 5, 6))
        return FrontEndSettings(
            rate_hz=rate_hz,
            frame_samples=2 * step_samples,
            step_samples=step_samples,
            fft_samples=next(length for length in lengths if length >= shortest),
            hop_frames=_FRAMES_AT_ONCE,
            n_bands=n_bands,
            low_hz=self.low_hz,
            high_hz=min(high_hz or self.high_hz, rate_hz / 2),
        )

    def _correlations(self, levels: Floats, templates: Floats) -> Floats:
        """Shaped (pitch shifts, columns): of the patch at each place with the nearest template."""
        n_places, n_cells = len(levels) - self.n_columns + 1, self.n_columns * self.n_bands
        ones = np.ones(self.n_columns, np.float32)
        result = np.full((_PITCH_SHIFTS, n_places), -1, np.float32)
        for shift, best in enumerate(result):
            bands = levels[:, shift : shift + self.n_bands]
            sums = np.convolve(bands @ np.ones(self.n_bands, np.float32), ones, "valid")
            squares = np.convolve(np.einsum("ij,ij->i", bands, bands), ones, "valid")
            lengths = np.sqrt((squares - sums**2 / n_cells).clip(0) + _LEAST_CONTRAST**2 * n_cells)
            for template in templates:
                rows = template.reshape(self.n_columns, -1) @ bands.T
                products = sum(row[lag : lag + n_places] for lag, row in enumerate(rows))
                np.maximum(best, products / lengths / (np.linalg.norm(template) or 1), out=best)
        return result

    def _patches(self, levels: Floats, columns: Integers, shifts: Integers) -> Floats:
        """Centred and scaled, so that the product of two is their correlation."""
        views = np.lib.stride_tricks.sliding_window_view(levels, (self.n_columns, self.n_bands))
        patches = views[columns, shifts].reshape(len(columns), self.n_columns * self.n_bands)
        patches -= patches.mean(axis=1, keepdims=True)
        squares = np.einsum("ij,ij->i", patches, patches)
        return patches / np.sqrt(squares + _LEAST_CONTRAST**2 * patches.shape[1])[:, None]
