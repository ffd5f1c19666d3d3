"""Checking a recording, and getting a clip's samples and frames."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.arrays import Floats
from harken.audio.files import AudioFile, span_of
from harken.errors import AudioError
from harken.features import Frames, FrontEndSettings, signal_frames
from harken_offline.datasets.records import Clip


@dataclass(frozen=True, slots=True)
class Probe:
    rate_hz: int
    duration_s: float
    n_channels: int
    loudest_channel: int
    is_silent: bool


def probe(path: Path, *, time_expansion: int | None = None) -> Probe:
    """Decode the whole file, so that damage shows before training. Raises `AudioError`."""
    n_samples = 0
    with AudioFile(path, time_expansion=time_expansion) as audio:
        power = np.zeros(audio.channels)
        for block in audio.blocks():
            n_samples += len(block)
            power += _finite(block).var(axis=0, dtype=np.float64) * len(block)
        audio.log_flaws()
    return Probe(
        rate_hz=audio.rate_hz,
        duration_s=n_samples / audio.rate_hz,
        n_channels=audio.channels,
        loudest_channel=int(power.argmax()),
        is_silent=not power.any(),
    )


def clip_samples(clip: Clip) -> Floats:
    """The clip's mono samples at `clip.rate_hz`, finite, with full scale 1."""
    with AudioFile(clip.path, rate_hz=clip.rate_hz) as audio:
        samples = span_of(audio, clip.start_s, clip.end_s, channel=clip.channel)
        audio.log_flaws()
    if not len(samples):
        raise AudioError(f"{clip.name}: cannot be read from {clip.start_s:.1f} s")
    return _finite(samples)


def clip_frames(clip: Clip, settings: FrontEndSettings) -> Frames:
    """The frames that the daemon computes when it is given the clip as a file."""
    return signal_frames(clip_samples(clip), settings, rate_hz=clip.rate_hz)


def _finite(samples: Floats) -> Floats:
    return np.nan_to_num(samples, nan=0, posinf=0, neginf=0)
