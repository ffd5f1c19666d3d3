"""Stand-in background for an example that was cut close around its sound.

Sounds are compared by how far they rise above each band's usual level. In a close cut the usual
level is the sound itself, so it would vanish.
"""

import numpy as np

from harken.arrays import Floats
from harken.audio.resample import without_offset

_FRAMES_PER_CUT = 12
_MIN_FRAME_SAMPLES, _MAX_FRAME_SAMPLES = 16, 1024
_N_FREQUENCIES = 64
_NEIGHBOURHOOD = 0.05  # of all bins, on each side: enough to reach past a tone or a harmonic
_QUIET_QUANTILE = 0.05
_LEAKAGE = (
    0.15  # even the quietest cells hold some of the sound, so the noise is put this far below
)


def noise_like_background(samples: Floats, n_samples: int) -> Floats:
    """Steady noise with the spectrum of the quietest cells of these samples' spectrogram."""
    length = int(np.clip(len(samples) // _FRAMES_PER_CUT, _MIN_FRAME_SAMPLES, _MAX_FRAME_SAMPLES))
    window = np.hanning(length)
    padded = np.pad(without_offset(samples), (0, max(0, length - len(samples))))
    frames = np.lib.stride_tricks.sliding_window_view(padded, length)[:: length // 2]
    power = np.abs(np.fft.rfft(frames * window)) ** 2 / (window @ window)
    n_bins = power.shape[1]
    bins = np.unique(np.linspace(0, n_bins - 1, _N_FREQUENCIES).astype(int))
    # Noise falls steeply at low frequencies, so the neighbourhood is narrower there.
    reaches = np.minimum(int(_NEIGHBOURHOOD * n_bins), bins // 2).clip(min=1)
    quiet = [
        np.quantile(power[:, max(0, at - reach) : at + reach + 1], _QUIET_QUANTILE)
        for at, reach in zip(bins, reaches, strict=True)
    ]
    # The power of noise in a cell is exponentially distributed, which gives its mean.
    mean_power = _LEAKAGE * np.array(quiet) / -np.log1p(-_QUIET_QUANTILE)
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(n_samples))
    log_power = np.interp(np.linspace(0, n_bins - 1, len(white)), bins, np.log(mean_power + 1e-30))
    return np.fft.irfft(white * np.exp(log_power / 2), n_samples).astype(np.float32)
