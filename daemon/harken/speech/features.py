"""What the speech detector reads, in training and in the field."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harken.arrays import Floats
from harken.features import FrontEndSettings, signal_frames

# The telephone band carries the words and leaves out most birdsong. The lower bands are
# 35 Hz apart, which resolves a voice's harmonics.
FRONT_END = FrontEndSettings(
    rate_hz=8000,
    frame_samples=320,
    step_samples=128,
    hop_frames=320,
    n_bands=64,
    low_hz=70,
    high_hz=3800,
)
_NEIGHBOUR_FRAMES = 50  # 0.8 s on each side
_RANGE = 13.8  # 60 dB, in natural logs of power


def detector_input(samples: Floats, rate_hz: int) -> Floats:
    """Two log-mel spectrograms that do not depend on the gain, shaped (frames, 2, bands).

    The first is each band less its own recent and coming mean, which removes steady noise and
    the microphone's colour. The second keeps the spectrum's shape.
    """
    levels = signal_frames(samples, FRONT_END, rate_hz=rate_hz).log_bands
    peaks = np.pad(levels.max(axis=1), _NEIGHBOUR_FRAMES, "edge")
    nearby_peaks = sliding_window_view(peaks, 2 * _NEIGHBOUR_FRAMES + 1).max(axis=1)
    # Digital silence and empty bands would otherwise outweigh the sound.
    levels = np.maximum(levels, nearby_peaks[:, None] - _RANGE)
    means = _moving_mean(levels)
    return np.stack([levels - means, levels - means.mean(axis=1, keepdims=True)], axis=1)


def _moving_mean(levels: Floats) -> Floats:
    sums = np.zeros((len(levels) + 1, levels.shape[1]))
    np.cumsum(levels, axis=0, out=sums[1:])
    frames = np.arange(len(levels))
    first = np.maximum(frames - _NEIGHBOUR_FRAMES, 0)
    stop = np.minimum(frames + _NEIGHBOUR_FRAMES + 1, len(levels))
    return ((sums[stop] - sums[first]) / (stop - first)[:, None]).astype(np.float32)
