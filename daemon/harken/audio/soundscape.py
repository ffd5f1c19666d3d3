"""A synthetic dawn for the demo and the self-check: a few made-up singers over soft noise."""

from collections.abc import Iterator

import numpy as np

from harken.arrays import Doubles, Floats

RATE_HZ = 44_100
SCENE_SAMPLES = 6 * RATE_HZ
# For each singer: the notes of its phrase (start Hz, end Hz, seconds, pause after), and repeats.
_SINGERS = [
    ([(5600, 5400, 0.11, 0.07), (3700, 3600, 0.14, 0.10)], 6),  # a see-saw
    ([(6200, 3900, 0.12, 0.24), (4900, 3400, 0.12, 0.24)], 4),  # falling slurs
    ([(7800, 7300, 0.05, 0.09)], 12),  # a thin trill
    ([(2600, 4300, 0.20, 0.75)], 3),  # a rising whistle
]


def synthesise(seed: int = 0) -> Iterator[Floats]:
    """Yield scenes shaped (samples, 1) for ever, the singers taking turns."""
    random = np.random.default_rng(seed)
    while True:
        for notes, repeats in _SINGERS:
            scene = random.normal(0, 0.001, SCENE_SAMPLES)
            position = int(random.uniform(0.6, 1.2) * RATE_HZ)
            for start_hz, end_hz, duration_s, pause_s in notes * repeats:
                pitch = random.normal(1, 0.01)
                note = _note(start_hz * pitch, end_hz * pitch, duration_s * random.normal(1, 0.04))
                scene[position : position + len(note)] += random.uniform(0.03, 0.05) * note
                position += len(note) + int(pause_s * RATE_HZ)
            yield scene.astype(np.float32)[:, None]


def _note(start_hz: float, end_hz: float, duration_s: float) -> Doubles:
    n_samples = int(duration_s * RATE_HZ)
    phase = 2 * np.pi * np.cumsum(np.geomspace(start_hz, end_hz, n_samples)) / RATE_HZ
    return np.sqrt(np.hanning(n_samples)) * np.sin(phase)
