"""Small synthetic training sets, in which each class chirps at its own pitch."""

from pathlib import Path

import numpy as np
import soundfile

from harken.species import SoundClass
from harken_offline.datasets import Clip, Dataset

PITCHES_HZ = {"low": 700, "middle": 1500, "high": 3000}
QUICK_RECIPE = """
recipe = "paper"
patch_frames = 10
n_patches = 1024
n_trees = 100
n_hidden = 32
n_epochs = 20
"""


def write_sound(path, pitches_hz=(), *, rate_hz=8000, duration_s=2.0, seed=0, noise=0.002):
    random = np.random.default_rng(seed)
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    samples = noise * random.standard_normal(len(time_s))
    for pitch_hz in pitches_hz:
        envelope = np.maximum(np.sin(2 * np.pi * (2 * time_s + random.random())) - 0.5, 0) ** 2
        samples += envelope * np.sin(2 * np.pi * pitch_hz * random.uniform(0.98, 1.02) * time_s)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz)
    return path


def write_class_folders(folder, labels=(*PITCHES_HZ, "noise"), *, n_each=5, seed=0, rates=(8000,)):
    for label in labels:
        for number in range(n_each):
            seed += 1
            pitches_hz = [PITCHES_HZ[label]] if label in PITCHES_HZ else []
            path = folder / label / f"{number}.wav"
            write_sound(path, pitches_hz, seed=seed, rate_hz=rates[number % len(rates)])
    return folder


def soundless_dataset(*label_sets, **columns):
    """Clips whose audio is never opened."""
    clips = tuple(
        Clip(
            Path(f"{row}.wav"),
            f"{row}.wav",
            8000,
            0,
            1,
            labels=tuple(labels),
            columns={title: cells[row] for title, cells in columns.items()},
        )
        for row, labels in enumerate(label_sets)
    )
    labels = sorted({label for clip in clips for label in clip.labels})
    return Dataset(clips, tuple(SoundClass(label=label) for label in labels))
