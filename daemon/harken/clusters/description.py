"""Describe a sound unit by numbers that depend on neither its loudness nor the noise under it.

A description has three parts, side by side:

- the patch: what the unit adds to the noise, in a fixed number of slices of time;
- the magnitude of the patch's two-dimensional spectrum, which keeps slopes and the spacing of
  harmonics but not the pitch;
- the log of the duration.
"""

import functools
from collections.abc import Sequence

import numpy as np

from harken.arrays import Floats

N_SLICES = 8
# The floor is a low quantile of log levels, so the mean power of the noise lies above it.
NOISE_OVER_FLOOR = 2.0
_TIME_RATES = (-3, -2, -1, 0, 1, 2, 3)  # cycles in twice the unit's length
_MAX_RIPPLES = 24  # cycles across the bands
_TINY = 1e-20


def part_sizes(n_bands: int) -> tuple[int, int, int]:
    """The lengths of the three parts of a description."""
    return N_SLICES * n_bands, len(_TIME_RATES) * min(_MAX_RIPPLES, n_bands // 2 + 1), 1


def description_size(n_bands: int) -> int:
    return sum(part_sizes(n_bands))


def slice_powers(power: Floats) -> Floats:
    """The mean band powers in equal slices of a unit's frames."""
    return _slice_weights(len(power)) @ power


def excess_power(slices: Floats, floors: Floats) -> Floats:
    """What units (units, slices, bands) add to the noise, given their floors (units, bands)."""
    return np.maximum(slices - NOISE_OVER_FLOOR * floors[:, None], _TINY)


def describe(excess: Floats, n_frames: Sequence[int]) -> Floats:
    """One row for each unit. Every product is per unit, so batching changes no bit."""
    n_units, _, n_bands = excess.shape
    n_patch = N_SLICES * n_bands
    rows = np.empty((n_units, description_size(n_bands)), np.float32)
    patch = np.sqrt(excess).reshape(n_units, n_patch)
    patch /= np.sqrt(np.vecdot(patch, patch))[:, None]
    over_time, over_bands = _fourier_matrices(n_bands)
    ripples = (patch.reshape(excess.shape) @ over_bands).view(np.complex64)
    rows[:, :n_patch] = patch
    rows[:, n_patch:-1] = np.abs(over_time @ ripples).reshape(n_units, -1)
    rows[:, -1] = np.log(n_frames)
    return rows


@functools.lru_cache(maxsize=256)
def _slice_weights(n_frames: int) -> Floats:
    """Each slice's overlap with each frame, as a share of the slice."""
    edges = np.linspace(0, n_frames, N_SLICES + 1)[:, None]
    starts = np.arange(n_frames)
    overlap = np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)
    return (overlap.clip(min=0) * N_SLICES / n_frames).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _fourier_matrices(n_bands: int) -> tuple[np.ndarray, Floats]:
    """For so few terms, two products beat an FFT. The second holds complex numbers as pairs."""
    ripples = np.arange(part_sizes(n_bands)[1] // len(_TIME_RATES))
    over_time = np.exp(-1j * np.pi * np.outer(_TIME_RATES, np.arange(N_SLICES)) / N_SLICES)
    over_bands = np.exp(-2j * np.pi * np.outer(np.arange(n_bands), ripples) / n_bands)
    over_bands /= np.sqrt(N_SLICES * n_bands)
    return over_time.astype(np.complex64), over_bands.astype(np.complex64).view(np.float32)
