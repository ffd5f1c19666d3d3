"""Windows on which a network is tried as it is imported."""

import numpy as np
import soxr

from harken.arrays import Floats
from harken.audio import soundscape


def probe_windows(n_samples: int, rate_hz: int) -> Floats:
    """Synthetic song, song that ends in digital silence, noise and silence."""
    scenes = soundscape.synthesise()
    songs = [soxr.resample(next(scenes)[:, 0], soundscape.RATE_HZ, rate_hz) for _ in range(3)]
    windows = [np.resize(song[rate_hz:], n_samples) for song in songs]
    windows[-1][n_samples // 2 :] = 0
    windows.append(np.random.default_rng(0).uniform(-1, 1, n_samples).astype(np.float32))
    return np.stack([*windows, np.zeros(n_samples, np.float32)])
