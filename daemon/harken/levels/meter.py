"""The mean square of one channel in each band, for each minute.

Low bands are narrow and need a long transform, which would be slow at the full rate. So they come
from one transform of the whole minute at about 4 kHz, and the high bands from short frames.
"""

import functools
import math
import threading
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats
from harken.audio.resample import MAX_AMPLITUDE, finite_samples
from harken.levels.bands import EDGES_HZ, n_bands_at

INTERVAL_S = 60
FLOOR_DB = -200.0
_N_LOW_BANDS = 20  # up to 891 Hz
_LOW_RATE_HZ = 4000
_MIN_DECIMATED_S = 0.1  # a shorter span fits in one frame, which then gives every band
_LOW_TAPER_S = 0.25
_MIN_LOW_TRANSFORM = 1 << 15  # a short span is padded, so that the lowest band has several bins
# The decimating filter is flat over the low bands, and keeps aliases 100 dB down.
_TAPS_PER_PHASE, _KAISER_BETA = 12, 10.0
_FRAME_S = 0.2
_TAPERS_PER_FRAME = 12
_FRAMES_PER_CHUNK = 16  # NumPy plans each call anew, so calls must not be small


class Measurement(NamedTuple):
    """dB relative to full scale. NaN stands for digital silence."""

    start_s: float
    end_s: float
    broadband_db: float
    bands_db: Doubles


class LevelMeter:
    """Follows unbroken samples from `first_sample` on, and cuts at each minute of the recording.

    Each minute is measured from its own samples alone, in chunks that do not depend on block size.
    Minutes that lie wholly outside `wanted_s` are passed over.
    """

    def __init__(
        self, rate_hz: int, *, first_sample: int = 0, wanted_s: tuple[float, float] = (0, math.inf)
    ) -> None:
        self._wanted_s = wanted_s
        self._rate_hz = rate_hz
        self._n_bands = n_bands_at(rate_hz)
        self._frame = 1 << max(5, round(math.log2(_FRAME_S * rate_hz)))
        self._taper = self._frame // _TAPERS_PER_FRAME
        self._hop = self._frame - self._taper
        self._filter = _decimating_filter(max(1, rate_hz // _LOW_RATE_HZ))
        # Two tapers past a chunk, so that what is left at the end has room for both of its own.
        self._held = np.empty(_FRAMES_PER_CHUNK * self._hop + 2 * self._taper, np.float32)
        self._start = self._position = first_sample
        self._begin()

    def push(self, samples: Floats) -> list[Measurement]:
        """Returns the minutes that these samples complete."""
        done, interval = [], INTERVAL_S * self._rate_hz
        while len(samples):
            minute, n_past = divmod(self._position, interval)
            start_s, left = minute * INTERVAL_S, interval - n_past
            if not self._wanted_s[0] - INTERVAL_S < start_s < self._wanted_s[1]:
                self._start = self._position = self._position + len(samples[:left])
                samples = samples[left:]
                continue
            room = min(len(self._held) - self._n_held, left)
            piece, samples = samples[:room], samples[room:]
            target = self._held[self._n_held : self._n_held + len(piece)]
            np.subtract(piece, self._offset or np.float32(0), out=target)
            self._n_held += len(piece)
            self._position += len(piece)
            if self._position % interval == 0:
                done += self.finish()
            elif self._n_held == len(self._held):
                self._measure_frames()
        return done

    def finish(self) -> list[Measurement]:
        """Measure what has come since the last whole minute, if anything has."""
        if not (n_samples := self._position - self._start):
            return []
        rate_hz, n_low = self._rate_hz, min(_N_LOW_BANDS, self._n_bands)
        if n_samples < _MIN_DECIMATED_S * rate_hz:
            n_low = 0
        self._measure_frames()
        rest = self._held[: self._n_held]
        low, low_rate_hz = np.concatenate(self._low), rate_hz / self._filter.shape[1]
        bands = np.concatenate(
            [
                _low_mean_squares(low, low_rate_hz, EDGES_HZ[: n_low + 1]),
                self._high_mean_squares(rest, EDGES_HZ[n_low : self._n_bands + 1]),
            ]
        )
        variance = self._sum_of_squares / n_samples - (self._sum / n_samples) ** 2
        levels_db = 10 * np.log10(np.maximum([variance, *bands], 10 ** (FLOOR_DB / 10)))
        if variance <= 0:
            levels_db[:] = np.nan
        span_s = (self._start / rate_hz, self._position / rate_hz)
        self._begin()
        return [Measurement(*span_s, float(levels_db[0]), levels_db[1:])]

    def _begin(self) -> None:
        self._start = self._position
        self._n_held = self._n_taken_in = self._n_decimated = 0
        self._offset: np.float32 | None = None
        self._sum = self._sum_of_squares = 0.0
        self._low: list[Floats] = []
        self._frame_powers = np.zeros(2 * (self._frame // 2 + 1), np.float32)
        self._n_frames = 0

    def _take_in(self) -> Floats:
        """Add the new samples to the sums and to the decimated signal. Returns all held samples."""
        new = self._held[self._n_taken_in : self._n_held]
        if self._offset is None:  # a recorder's DC offset would drown quiet sound in float32
            self._offset = np.float32(finite_samples(new).mean(dtype=np.float64))
            new -= self._offset
        if not (squares := np.vdot(new, new)) <= MAX_AMPLITUDE**2:  # which NaN fails too
            new[:] = finite_samples(new)
            squares = np.vdot(new, new)
        self._sum += float(np.einsum("i->", new))
        self._sum_of_squares += float(squares)
        self._low.append(_decimate(self._held[self._n_decimated : self._n_held], self._filter))
        self._n_decimated += len(self._low[-1]) * self._filter.shape[1]
        return self._held[: self._n_held]

    def _measure_frames(self) -> None:
        """Take as many as leave two tapers' worth of samples, and keep those for what follows."""
        held = self._take_in()
        if (n_frames := (len(held) - 2 * self._taper) // self._hop) <= 0:
            return
        window = _window(self._frame, self._taper)
        # Alternate frames do not overlap, so they can be tapered where they lie, with no copy.
        for first in range(min(2, n_frames)):
            n_rows = (n_frames - first + 1) // 2
            frames = _rows(held[first * self._hop :], n_rows, self._frame, step=2 * self._hop)
            slopes = (slice(self._taper), slice(-self._taper, None))
            untapered = [frames[:, slope].copy() for slope in slopes]
            for slope in slopes:
                frames[:, slope] *= window[slope]
            bins = _bins(self._frame, threading.get_ident())[:n_rows]
            # NumPy keeps a transform in float32 only when it normalises.
            np.fft.rfft(frames, norm="forward", out=bins)
            for slope, samples in zip(slopes, untapered, strict=True):
                frames[:, slope] = samples
            parts = bins.view(np.float32)
            self._frame_powers += np.einsum("ij,ij->j", parts, parts)
        self._n_frames += n_frames
        n_done = n_frames * self._hop
        self._n_held = self._n_taken_in = len(held) - n_done
        self._n_decimated -= n_done  # the filter is shorter than the tapers that stay
        held[: self._n_held] = held[n_done:]

    def _high_mean_squares(self, rest: Floats, edges_hz: Doubles) -> Doubles:
        powers = self._frame_powers[::2] + self._frame_powers[1::2]
        energies = _band_energies(powers, self._rate_hz, edges_hz)
        own, weight = _span_energies(rest, self._taper, self._frame, self._rate_hz, edges_hz)
        return (energies + own) / (self._n_frames * self._hop + weight)


def _low_mean_squares(low: Floats, rate_hz: float, edges_hz: Doubles) -> Doubles:
    if len(edges_hz) < 2:
        return np.empty(0)
    taper = round(_LOW_TAPER_S * rate_hz)
    energies, weight = _span_energies(
        low - low.mean(), taper, _MIN_LOW_TRANSFORM, rate_hz, edges_hz
    )
    return energies / weight


def _span_energies(
    samples: Floats, taper: int, min_transform: int, rate_hz: float, edges_hz: Doubles
) -> tuple[Doubles, float]:
    """The band energies of one tapered span, and how many samples' weight its window has."""
    taper = min(taper, len(samples) // 2)
    padded = np.zeros(max(min_transform, 1 << (len(samples) - 1).bit_length()), np.float32)
    np.multiply(samples, _window(len(samples), taper), out=padded[: len(samples)])
    return _band_energies(_powers(padded), rate_hz, edges_hz), len(samples) - taper


def _powers(samples: Floats) -> np.ndarray:
    """Of a normalised transform whose length is a power of two.

    NumPy vectorises only across transforms, so one long transform is made of many short ones:
    the four-step method of Bailey (1990).
    """
    rows = samples.reshape(1 << len(samples).bit_length() // 2, -1)
    columns = np.fft.rfft(rows, axis=0, norm="forward")
    columns *= _twiddles(*rows.shape)
    bins = np.fft.fft(columns, norm="forward", out=columns)
    # Bin k is at [k % n_rows, k // n_rows]. The rows that rfft leaves out mirror the others.
    powers, n_kept = bins.real**2 + bins.imag**2, rows.shape[1] // 2 + 1
    whole = np.concatenate([powers[:, :n_kept], powers[-2:0:-1, ::-1][:, :n_kept]])
    return whole.T.ravel()[: len(samples) // 2 + 1]


@functools.lru_cache(maxsize=4)
def _twiddles(n_rows: int, n_columns: int) -> np.ndarray:
    turns = np.outer(np.arange(n_rows // 2 + 1), np.arange(n_columns)) / (n_rows * n_columns)
    return np.exp(-2j * np.pi * turns).astype(np.complex64)


def _band_energies(powers: np.ndarray, rate_hz: float, edges_hz: Doubles) -> Doubles:
    """By Parseval's theorem, from a normalised transform. A bin on an edge is shared out."""
    n_transform = 2 * (len(powers) - 1)
    positions = edges_hz * n_transform / rate_hz + 0.5
    edge_bins = np.minimum(positions.astype(int), len(powers) - 1)
    below_edges = powers[edge_bins] * (positions - edge_bins)
    whole_bins = np.add.reduceat(powers[: edge_bins[-1] + 1], edge_bins, dtype=np.float64)[:-1]
    whole_bins[np.diff(edge_bins) == 0] = 0  # where reduceat gives a bin, not an empty sum
    return 2 * n_transform * (whole_bins + np.diff(below_edges))


@functools.lru_cache(maxsize=8)
def _window(length: int, taper: int) -> Floats:
    """Flat, with Vorbis's slopes: where frames overlap by a slope, their squares sum to 1.

    So every sample counts alike, and a click has the same level wherever it falls.
    """
    slope = np.sin(np.pi / 2 * np.sin(np.pi / 2 * (np.arange(taper) + 0.5) / max(1, taper)) ** 2)
    return np.concatenate([slope, np.ones(length - 2 * taper), slope[::-1]], dtype=np.float32)


@functools.lru_cache(maxsize=8)
def _decimating_filter(factor: int) -> Floats:
    """A low-pass filter, shaped (taps for each phase, factor)."""
    if factor == 1:
        return np.ones((1, 1), np.float32)
    n_taps = _TAPS_PER_PHASE * factor
    taps = np.sinc((np.arange(n_taps) - (n_taps - 1) / 2) / factor)
    taps *= np.kaiser(n_taps, _KAISER_BETA)
    return (taps / taps.sum()).astype(np.float32).reshape(-1, factor)


def _decimate(samples: Floats, taps: Floats) -> Floats:
    """Only the outputs for which the whole filter has samples."""
    n_rows, factor = taps.shape
    n_out = max(0, len(samples) // factor - n_rows + 1)
    if not n_out:
        return np.empty(0, np.float32)
    products = taps @ samples[: len(samples) // factor * factor].reshape(-1, factor).T
    # Output i is the sum over k of products[k, i + k].
    shifted = _rows(products, n_rows, n_out, step=products.shape[1] + 1)
    return shifted.sum(axis=0)


def _rows(values: Floats, n_rows: int, length: int, *, step: int) -> Floats:
    """A view whose rows start `step` values apart. It is made far quicker than by `as_strided`."""
    strides = (step * values.itemsize, values.itemsize)
    return np.ndarray((n_rows, length), values.dtype, values, strides=strides)


@functools.lru_cache(maxsize=4)
def _bins(frame: int, _thread: int) -> np.ndarray:
    """A buffer for half of a chunk's spectra. A thread's meters share it, to stay in the cache."""
    return np.empty((_FRAMES_PER_CHUNK // 2, frame // 2 + 1), np.complex64)
