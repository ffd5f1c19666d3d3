"""Recordings in which rising sweeps lie among falling ones, at known times."""

import numpy as np
import soundfile

SWEEP_S = 0.3


def sweep(rate_hz, from_hz, to_hz, duration_s=SWEEP_S):
    hz = np.linspace(from_hz, to_hz, round(duration_s * rate_hz))
    return np.sin(2 * np.pi * hz.cumsum() / rate_hz) * np.hanning(len(hz)) ** 0.25


def scene(rising_s, falling_s=(), *, length_s, rate_hz=22_050, scale=1.0, seed=0):
    """`scale` makes the sweeps so many times higher and shorter."""
    samples = np.random.default_rng(seed).normal(0, 0.01, round(length_s * rate_hz))
    for times_s, band_hz in ((rising_s, (2000, 4000)), (falling_s, (4000, 2000))):
        sound = 0.05 * sweep(rate_hz, *(scale * each for each in band_hz), SWEEP_S / scale)
        for time_s in times_s:
            samples[round(time_s * rate_hz) :][: len(sound)] += sound
    return samples.astype(np.float32)


def write_scene(path, *times_s, rate_hz=22_050, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, scene(*times_s, rate_hz=rate_hz, **options), rate_hz)
    return path


def starts_s(hits):
    return sorted(round(each["start_s"], 1) for each in hits)
