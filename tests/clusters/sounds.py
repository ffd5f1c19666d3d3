"""A made-up singer with three notes, and a model of it."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from harken_offline.discovery.discover import discover_frames, discover_units
from harken_offline.discovery.fitting import FitSettings
from harken_offline.discovery.tracks import open_tracks

RATE_HZ = 16_000
NOISE = 0.002
# Start and end pitch in Hz, and length in seconds.
NOTES = {"a": (1500, 3000, 0.12), "b": (4500, 2500, 0.08), "c": (2000, 2000, 0.16)}
QUICK = FitSettings(n_sweeps=6, n_runs=1)


def sing(names, *, seed=0, notes=NOTES, spacing_s=0.3):
    """Samples in noise, and (start_s, end_s, name) for each note."""
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, NOISE, round((len(names) * spacing_s + 1.5) * RATE_HZ))
    spans = []
    for index, name in enumerate(names):
        first_hz, last_hz, length_s = np.array(notes[name]) * rng.uniform(0.99, 1.01, 3)
        pitch_hz = np.linspace(first_hz, last_hz, round(length_s * RATE_HZ))
        envelope = rng.uniform(0.05, 0.2) * np.hanning(len(pitch_hz)) ** 0.5
        start = round((1 + index * spacing_s + rng.uniform(0, 0.02)) * RATE_HZ)
        note = envelope * np.sin(2 * np.pi * pitch_hz.cumsum() / RATE_HZ)
        samples[start : start + len(note)] += note
        spans.append((start / RATE_HZ, (start + len(note)) / RATE_HZ, name))
    return samples.astype(np.float32), spans


@cache
def singer_part(*, frames=False):
    with TemporaryDirectory() as folder:
        path = Path(folder, "song.wav")
        soundfile.write(path, sing("abc" * 30)[0], RATE_HZ)
        return (discover_frames if frames else discover_units)(open_tracks([path]), QUICK).part
