"""One hop of samples into band powers. Most of the daemon's time is spent here."""

import functools
import threading

import numpy as np

from harken.arrays import Floats
from harken.features.mel import filterbank
from harken.features.settings import FrontEndSettings

FULL_SCALE = 32768  # samples are put on the 16-bit scale, as in HTK
# A band touches few bins, so several narrow products beat one that is mostly zeros.
_BANDS_PER_PRODUCT = 8


class Spectrum(threading.local):
    """It has no state but its work arrays. A thread's streams share them, to stay in the cache."""

    def __init__(self, settings: FrontEndSettings, band_gain: float) -> None:
        self._settings = settings
        n_fft, n_frame = settings.n_fft, settings.frame_samples
        window = np.hanning(n_frame + 2)[1:-1] if settings.window == "hann" else np.ones(n_frame)
        # NumPy keeps an FFT in float32 only when it normalises, so the window undoes that.
        gain = FULL_SCALE * (np.sqrt(n_fft) if settings.band_scale == "htk" else n_fft)
        self._window = (window * gain).astype(np.float32)
        self._windowed = np.zeros((settings.hop_frames, n_fft), np.float32)
        self._bins = np.empty((settings.hop_frames, n_fft // 2 + 1), np.complex64)

        # Each weight stands twice: for the squares of a bin's real and imaginary parts.
        weights = (band_gain * filterbank(settings)).repeat(2, axis=0).astype(np.float32)
        self._products = []
        for first in range(0, settings.n_bands, _BANDS_PER_PRODUCT):
            bands = slice(first, first + _BANDS_PER_PRODUCT)
            used = np.flatnonzero(weights[:, bands].any(axis=1))
            rows = slice(used[0], used[-1] + 1) if len(used) else slice(0, 0)
            self._products.append((rows, bands, weights[rows, bands].copy()))

    def powers(self, frames: Floats, *, bands_out: Floats, energy_out: Floats | None) -> None:
        """Write the band powers, and the summed power, of at most a hop of `frames`."""
        windowed, bins = self._windowed[: len(frames)], self._bins[: len(frames)]
        np.multiply(frames, self._window, out=windowed[:, : self._settings.frame_samples])
        np.fft.rfft(windowed, norm="forward", out=bins)  # type: ignore[arg-type]
        squares = bins.view(np.float32)
        np.square(squares, out=squares)
        for rows, bands, weights in self._products:
            np.matmul(squares[:, rows], weights, out=bands_out[:, bands])
        if energy_out is not None:
            squares.sum(axis=1, out=energy_out)


@functools.lru_cache(maxsize=8)
def shared_spectrum(settings: FrontEndSettings, band_gain: float) -> Spectrum:
    return Spectrum(settings, band_gain)
