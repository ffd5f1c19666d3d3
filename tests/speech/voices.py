"""Voices and birdsong that the speech detector never heard."""

import numpy as np
import soxr

from harken.audio.files import read_audio
from harken_offline.speech.corpus import READERS

RATE_HZ = 48_000
TALK_S = (15, 30)  # when people talk in `garden_file`


def load(path):
    samples, rate_hz = read_audio(path)
    return soxr.resample(samples[:, 0] - samples[:, 0].mean(), rate_hz, RATE_HZ)


def readers(shared_data):
    return [load(path) for path in READERS.files(shared_data, "test")]


def first_5_s(folder):
    paths = sorted(path for path in folder.iterdir() if path.suffix != ".csv")
    return [load(path)[: 5 * RATE_HZ] for path in paths]


def over(voice, background, *, snr_db=0, at_s=0):
    """The background with the voice in it, at that ratio of their powers."""
    first = round(at_s * RATE_HZ)
    voice = voice[: len(background) - first]
    gain = 10 ** (snr_db / 20) * background.std() / voice.std()
    mixture = background + np.pad(gain * voice, (first, len(background) - first - len(voice)))
    return (mixture / max(1, np.abs(mixture).max())).astype(np.float32)
